from pathlib import Path

import pytest

from srsflow.tables.training import read_dataset


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).with_name("cases")


@pytest.fixture
def read_frame(tmp_path):
    """Return a function that writes a data frame as CSV and reads it for training."""

    def write_and_read(frame, label="y", **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return read_dataset(tmp_path / "t.csv", label, with_words=True, **options)

    return write_and_read
