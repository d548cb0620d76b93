import os
from pathlib import Path

import pytest

# Tests run in parallel on small data, where thread pools only cause contention.
os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def outside():
    """The directory with reference values and public data that may not be redistributed."""
    directory = Path(os.environ.get("SRSFLOW_TEST_DATA", ROOT.parent / "shared"))
    if not directory.is_dir():
        pytest.skip("needs the external test data: set SRSFLOW_TEST_DATA to its directory")
    return directory
