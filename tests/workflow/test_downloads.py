import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import pytest

from srsflow.errors import InputError
from srsflow.workflow.config import load_config
from srsflow.workflow.downloads import download_file, load_download_catalogue
from srsflow.workflow.vcf_dependencies import list_vcf_dependencies

CONTENT = b"1 2 3\n"


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server_url")
    (directory / "plain.txt").write_bytes(CONTENT)
    with zipfile.ZipFile(directory / "all.zip", "w") as archive:
        archive.writestr("other.txt", "other")
        archive.writestr("inner/plain.txt", CONTENT)
    (directory / "page.txt").write_text("\n<!DOCTYPE html><html>Not found</html>")
    (directory / "page.zip").write_text("<html>Sign in</html>")
    (directory / "page.tar").write_text("<html>Sign in</html>")
    (directory / "empty.txt").touch()
    (directory / "notice.xpt").write_text("This service has moved.")
    (directory / "cut.gz").write_bytes(gzip.compress(CONTENT * 100)[:-10])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_is_verified_extracted_or_compressed(server_url, tmp_path):
    download_file(tmp_path / "a.txt", f"{server_url}/plain.txt", hashlib.sha256(CONTENT).hexdigest())
    download_file(tmp_path / "b.txt", f"{server_url}/all.zip", member="inner/plain.txt")
    download_file(tmp_path / "c.txt.gz", f"{server_url}/plain.txt")
    assert (tmp_path / "a.txt").read_bytes() == (tmp_path / "b.txt").read_bytes() == CONTENT
    assert gzip.decompress((tmp_path / "c.txt.gz").read_bytes()) == CONTENT
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("name", "sha256", "cause"), [("gone", None, "404"), ("plain.txt", "0" * 64, "SHA256")]
)
def test_failed_download_reports_cause_and_leaves_no_file(server_url, tmp_path, name, sha256, cause):
    with pytest.raises(InputError, match=f"(?s){cause}.*save it as"):
        download_file(tmp_path / "a.txt", f"{server_url}/{name}", sha256)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "member", "cause"),
    [
        ("page.txt", None, "a web page"),
        ("empty.txt", None, "an empty file"),
        ("notice.xpt", None, "no SAS transport file"),
        ("cut.gz", None, "ended before"),
        ("page.zip", "a.txt", "not a zip file"),
        ("page.tar", "a.txt", "could not be opened"),
        ("all.zip", "absent.txt", "has no absent.txt"),
    ],
)
def test_invalid_content_is_rejected(server_url, tmp_path, name, member, cause):
    with pytest.raises(InputError, match=f"(?s){cause}.*save it as"):
        download_file(tmp_path / "a.gz", f"{server_url}/{name}", member=member)
    assert not list(tmp_path.iterdir())


def test_public_index_is_downloaded_only_with_public_vcf(tmp_path):
    vcf = tmp_path / "1000g" / "chr7.vcf.gz"
    assert list_vcf_dependencies([str(vcf)], "info", str(tmp_path)) == [f"{vcf}.tbi"]
    vcf.parent.mkdir()
    vcf.touch()
    assert list_vcf_dependencies([str(vcf)], "info", str(tmp_path)) == []


def test_existing_file_is_not_a_missing_download(tmp_path):
    present, *missing_names = load_download_catalogue()
    (tmp_path / present).parent.mkdir(parents=True)
    (tmp_path / present).touch()
    assert list(load_config({"downloads": str(tmp_path)}).find_missing_downloads()) == missing_names
