import signal
import subprocess
import sys

import pytest

from srsflow.errors import InputError
from srsflow.utils.files import mark_output_private, protect_inputs, write_atomically


def test_write_atomically_preserves_old_file_after_failure(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("old")
    with pytest.raises(RuntimeError), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_rejects_symlink_to_input(tmp_path):
    (tmp_path / "in.tsv").write_text("data")
    (link := tmp_path / "link.tsv").symlink_to("in.tsv")
    with (
        protect_inputs([tmp_path / "in.tsv"]),
        pytest.raises(InputError, match="is an input"),
        write_atomically(link),
    ):
        pass
    assert (tmp_path / "in.tsv").read_text() == "data"


def test_write_atomically_restricts_private_file_before_writing(tmp_path):
    mark_output_private(tmp_path / "people.tsv")
    with write_atomically(tmp_path / "people.tsv") as temporary_path:
        assert temporary_path.stat().st_mode & 0o777 == 0o600
        temporary_path.write_text("rows")
    assert (tmp_path / "people.tsv").stat().st_mode & 0o777 == 0o600


WRITER_PROGRAM = """
import select, sys
from srsflow.utils.files import write_atomically
from srsflow.utils.process import set_up_process
set_up_process()
with write_atomically("out.tsv") as temporary_path:
    temporary_path.write_text("half")
    print(flush=True)
    # Poll: Python defers the handler of a signal that arrives just before a blocking read until that read returns.
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
"""


@pytest.mark.parametrize(("signal_number", "expected_file_count"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_partial_files_are_removed_on_sigterm_or_rerun(tmp_path, signal_number, expected_file_count):
    command = [sys.executable, "-c", WRITER_PROGRAM]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.send_signal(signal_number)
        assert writer.wait() != 0
    assert len(list(tmp_path.iterdir())) == expected_file_count
    subprocess.run(command, cwd=tmp_path, input="", check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out.tsv"]
