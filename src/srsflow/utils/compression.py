"""Detection and decompression of gzip, by content and never by file name."""

from typing import IO

from isal import igzip
from isal.igzip_lib import IsalError

GZIP_MAGIC_NUMBER = b"\x1f\x8b"
# Raised while reading a corrupt or truncated stream.
GZIP_ERRORS: tuple = (EOFError, igzip.BadGzipFile, IsalError)


def open_decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Return a decompressing reader if the seekable `stream` has gzip at its position, and else `stream`."""
    position = stream.tell()
    is_gzip = stream.read(len(GZIP_MAGIC_NUMBER)) == GZIP_MAGIC_NUMBER
    stream.seek(position)
    return igzip.open(stream) if is_gzip else stream
