"""Byte streams of uncompressed, gzip and BGZF files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from isal import igzip

from srsflow.errors import InputError
from srsflow.utils.compression import GZIP_ERRORS, open_decompressed

BGZF_EOF_MARKER = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
BGZF_HEADER, MAX_BGZF_BLOCK_BYTES = BGZF_EOF_MARKER[:16], 1 << 16  # each block's prefix and maximum size


@contextmanager
def open_bytes(path: Path, offset: int = 0) -> Iterator[IO[bytes]]:
    """Yield the decompressed stream of `path`. For BGZF, start at the first block at or after byte `offset`."""
    if not path.is_file():
        raise InputError(
            f"{path} is not a file. A pipe is not supported, since the input is read more than once."
        )
    with path.open("rb") as file:
        header = file.read(len(BGZF_EOF_MARKER))
        if header[:4] + header[12:14] == BGZF_EOF_MARKER[:4] + b"BC":
            file.seek(-len(header), 2)
            if file.read() != BGZF_EOF_MARKER:
                raise InputError(
                    f"{path} is truncated: it has no bgzip end-of-file marker. Copy or download it again."
                )
        file.seek(0)
        if offset and not seek_block(file, offset):
            file.seek(0, 2)
        try:
            yield open_decompressed(file)
        except GZIP_ERRORS as error:
            raise InputError(f"{path} is corrupt or truncated: {error}") from None


def seek_block(stream: IO[bytes], offset: int) -> bool:
    """Seek `stream` to the first BGZF block at or after byte `offset`. Returns whether there is one."""
    stream.seek(offset)
    header_offset = stream.read(MAX_BGZF_BLOCK_BYTES + len(BGZF_HEADER)).find(BGZF_HEADER)
    stream.seek(offset + max(header_offset, 0))
    return header_offset >= 0


def read_bgzf_tail(path: Path, byte_count: int) -> bytes:
    """Decompress the BGZF blocks that start in the last `byte_count` bytes of `path`. Empty if they are corrupt."""
    with path.open("rb") as file:
        blocks = file.read() if seek_block(file, max(path.stat().st_size - byte_count, 0)) else b""
    with suppress(*GZIP_ERRORS):
        return igzip.decompress(blocks)
    return b""
