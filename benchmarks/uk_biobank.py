"""Reading a generated UK Biobank export, timed against pandas reading the same columns.

python benchmarks/uk_biobank.py [rows]      # needs 5 GB in the temporary directory
"""

import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Usage, measure_cpu_seconds

from srsflow.kinds.cohort_shift.datasets.uk_biobank import MEASUREMENT_FIELDS, read_uk_biobank

COLUMN_COUNT, DISTINCT_ROW_COUNT = 2000, 2000


def write_export(path: Path, row_count: int, quote: str) -> list[str]:
    """Write an export whose unused cells are 60% empty, and return the columns that are needed."""
    rng = np.random.default_rng(0)

    def sample_measurements(observed_fraction: float) -> np.ndarray:
        values = rng.normal(42, 9, DISTINCT_ROW_COUNT).round(rng.integers(1, 4)).astype(str)
        return np.where(rng.random(DISTINCT_ROW_COUNT) < observed_fraction, values, "")

    required_columns = {
        f"{field}-0.0": sample_measurements(0.95)
        for fields in MEASUREMENT_FIELDS.values()
        for field in fields
    }
    required_columns |= {
        f"{field}-0.1": sample_measurements(0.02 if field < 100 else 0.95) for field in (93, 94, 4079, 4080)
    }
    required_columns |= {
        f"{field}-0.0": sample_measurements(0.02) for field in (93, 94)
    }  # manual readings are rare
    required_columns["31-0.0"] = rng.choice(["0", "1"], DISTINCT_ROW_COUNT)
    required_columns["21000-0.0"] = rng.choice(
        ["1001", "4002", "3001"], DISTINCT_ROW_COUNT, p=[0.9, 0.05, 0.05]
    )
    unused = {
        f"{100_000 + n}-0.0": sample_measurements(rng.random() ** 1.5)
        for n in range(COLUMN_COUNT - len(required_columns) - 1)
    }
    columns = required_columns | unused
    names = rng.permutation(list(columns))
    separator = f"{quote},{quote}"
    row_texts = [separator.join(cells) for cells in zip(*(columns[name] for name in names), strict=True)]
    with path.open("w") as file:
        file.write(f"{quote}{separator.join(['eid', *names])}{quote}\n")
        for row in range(row_count):
            file.write(f"{quote}{1_000_000 + row}{separator}{row_texts[row % DISTINCT_ROW_COUNT]}{quote}\n")
    return ["eid", *required_columns]


def measure_usage(function: Callable[[], object]) -> Usage:
    return Usage(measure_cpu_seconds(function), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(row_count: int) -> None:
    print("| Export | GB | srsflow, s | srsflow, MB | pandas, s | pandas, MB | Ratio |\n" + "|---" * 7 + "|")
    # A new process for each call, so that each includes its start-up cost, such as loading compiled kernels.
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        path = Path(directory, "export.csv")
        for name, quote in (("Table Exporter (no quotes)", ""), ("ukbconv csv (every cell quoted)", '"')):
            required_columns = pool.submit(write_export, path, row_count, quote).result()
            calls = partial(read_uk_biobank, path), partial(pd.read_csv, path, usecols=required_columns)
            runs = [[pool.submit(measure_usage, call).result() for call in calls] for _ in range(3)]
            srsflow_usage, pandas_usage = map(min, zip(*runs, strict=True))
            print(
                f"| {name} | {path.stat().st_size / 1e9:.1f} | {srsflow_usage.cpu_seconds:.1f} | "
                f"{srsflow_usage.peak_mb:.0f} "
                f"| {pandas_usage.cpu_seconds:.1f} | {pandas_usage.peak_mb:.0f} | "
                f"{pandas_usage.cpu_seconds / srsflow_usage.cpu_seconds:.1f} |"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
