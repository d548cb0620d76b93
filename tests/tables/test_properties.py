"""Any file gives a result or an InputError."""

import gzip
import random
from contextlib import suppress

import pytest

from srsflow.errors import InputError
from srsflow.tables.read import read_table
from srsflow.tables.samples import join_label_table, stream_samples
from srsflow.tables.training import read_dataset

TRIAL_COUNT = 150
EDGE_CASE_CELLS = [
    "", " ", "NA", "-999", "999", "9", "0", "1", "<1", "<LOD", ">ULOQ", "<", "<1e999", "1e308", "-1e308", "1e-320",
    "inf", "nan", "1,5", "1.234", "1 000", "²", "٣", "yes", "Y", "a", "A", "y", "id", "patient", "batch", "row ID",
    "x Peak area", "sample name", "srsflow subject", "a (2)", "'=1", '"', "'", "\0", "\r", "01.03.2024", "P1_r2",
    "007", "12345678901234567890", "1_0", "not 1",
]  # fmt: skip


def generate_rows(rng):
    """Return a valid table with some cells replaced by EDGE_CASE_CELLS, sometimes transposed."""
    edge_cases = rng.sample(EDGE_CASE_CELLS, 2)
    cell_generators = [
        lambda row: f"{rng.gauss(5, 2):.2f}",
        lambda row: str(rng.randrange(3)),
        lambda row: str(1000 + 97 * (row // 3) ** 2),
        lambda row: f"P{row // 2}_r{row % 2}",
        lambda row: rng.choice(["yes", "no"]),
        lambda row: rng.choice(edge_cases),
    ]
    columns = rng.choices(cell_generators, k=rng.randint(1, 5))
    rows = [["name", "y", *"abcde"[: len(columns)]]]
    for row in range(rng.choice([0, 1, 2, 5, 14, 40])):
        rows.append([f"s{row}", "uv"[row % 2], *(generate_cell(row) for generate_cell in columns)])
    for _ in range(rng.choice([0, 1, 3, 10])):
        row = rng.choice([rows[0], rng.choice(rows), rng.choice(rows)])
        row[rng.randrange(len(row))] = rng.choice(EDGE_CASE_CELLS)
    return list(zip(*rows, strict=True)) if rng.random() < 0.25 else rows


def write_random_table(rng, path):
    data = "\n".join(map(rng.choice(",,;\t ").join, generate_rows(rng))).encode(
        rng.choice(["utf-8"] * 5 + ["utf-16"])
    )
    if rng.random() < 0.1:
        data = gzip.compress(data)
    if rng.random() < 0.1:
        offset = rng.randrange(len(data))
        data = data[:offset] + rng.randbytes(rng.randrange(3)) + data[offset + rng.choice([1, 1000]) :]
    path.write_bytes(data)
    return path


def run_train(rng, directory):
    options = rng.choice(
        [
            {},
            {},
            {},
            {"categorical": ["a"]},
            {"attributes": ["a"]},
            {"group": "a"},
            {"missing": rng.sample(EDGE_CASE_CELLS, 2)},
        ]
    )
    data = read_dataset(write_random_table(rng, directory / "t"), "y", with_words=True, **options)
    assert data.attributes
    assert data.numeric_matrix.shape == (len(data.labels), len(data.attributes))


def run_score(rng, directory):
    levels = rng.choice([{}, {"a": ["no", "yes"]}, {"a": [0.0, 1.0]}])
    for chunk in stream_samples(write_random_table(rng, directory / "t"), ["a"]):
        assert len(chunk.frame(["a"], levels, codes={"a": ["-999"]}, limits={"a": [0, 9]})) == len(chunk)


def run_join(rng, directory):
    table, _ = join_label_table(
        read_table(write_random_table(rng, directory / "t")),
        read_table(write_random_table(rng, directory / "labels")),
    )
    assert len(table) == table.cells.num_rows >= 3


def test_corrupt_workbook_is_read_or_raises_input_error(cases, tmp_path):
    valid_bytes, rng, rejected_count = (cases / "missing-words/spss.xlsx").read_bytes(), random.Random(0), 0
    for _ in range(TRIAL_COUNT):
        offset = rng.randrange(len(valid_bytes))
        (tmp_path / "t").write_bytes(valid_bytes[:offset] + rng.randbytes(2) + valid_bytes[offset + 2 :])
        try:
            assert len(read_table(tmp_path / "t")) == 60
        except InputError:
            rejected_count += 1
    assert rejected_count


@pytest.mark.slow
@pytest.mark.parametrize("run_operation", [run_train, run_score, run_join])
def test_random_file_is_read_or_raises_input_error(tmp_path, run_operation):
    result_count = 0
    for seed in range(TRIAL_COUNT):
        with suppress(InputError):
            run_operation(random.Random(seed), tmp_path)
            result_count += 1
    assert result_count >= 5  # not every file is rejected
