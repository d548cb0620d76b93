import gzip
import io

import pytest

from srsflow.utils.compression import GZIP_ERRORS, open_decompressed


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
@pytest.mark.parametrize("content", [b"", b"\x1f", b"a,b\n1,2\n"])
@pytest.mark.parametrize("prefix", [b"", b"skipped"])
def test_open_decompressed_reads_from_current_position(prefix, content, encode):
    stream = io.BytesIO(prefix + encode(content))
    stream.seek(len(prefix))
    assert open_decompressed(stream).read() == content


def test_open_decompressed_raises_gzip_error_on_truncated_stream():
    with pytest.raises(GZIP_ERRORS):
        open_decompressed(io.BytesIO(gzip.compress(b"a,b\n1,2\n")[:-6])).read()
