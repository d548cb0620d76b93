import csv
import gzip
import io
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.tables.formats import delimited
from srsflow.tables.read import read_table, stream_table

CLEAN = "id,area,depth,site\n007,15.26,-0.5,café\n008,NA,1200,b\n009,3,2.25,c\n"
NUMBERS = [[15.26, -0.5], [np.nan, 1200], [3, 2.25]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def map_lines(transform_line, text=CLEAN):
    return "".join(transform_line(number, line) + "\n" for number, line in enumerate(text.splitlines()))


FILE_VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "quoted decimal commas": map_lines(lambda _, line: '"' + line.replace(";", '","') + '"', EUROPEAN),
    "thousands": EUROPEAN.replace("1200", "1.200,0"),
    "spaced thousands": EUROPEAN.replace("1200", "1\xa0200"),
    "aligned": map_lines(lambda _, line: "".join(f"{cell:>9}" for cell in line.split(","))),
    "doubled tab": CLEAN.replace(",", "\t").replace("\t3", "\t\t3"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gzipped": gzip.compress(CLEAN.encode(), mtime=0),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n008", "\n\n  \n,,,\n008") + ",,,\n\n",
    "empty columns": map_lines(lambda _, line: "," + line.replace(",", ",,", 1) + ",,"),
    "title": "Seeds, measured in 2021\n\n" + CLEAN,
    "padded title": "Seeds,,,\nExported:,2021,,\n,,,\n" + CLEAN,
    "title of three words": "My wheat seeds\n" + CLEAN.replace(",", " "),
    "units": CLEAN.replace("\n", "\n,mm²,10^-3 m,\n", 1),
    "further headers": CLEAN.replace("\n", "\nRecord,Area,Depth,Site\n\n,mm²,,\n", 1),
    "Stata": CLEAN.replace("NA", ".a"),
    "SPSS": EUROPEAN.replace("NA", "#NULL!"),
    "SAS": EUROPEAN.replace("NA", "."),
    "comment": "# one, two, three, four, five, six\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "stray spaces": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace(",b", ', "b"'),
    "capitals": CLEAN.replace("area", "AREA"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "separators after the header": CLEAN.replace("site", "site,,"),
    "separators after the rows": map_lines(lambda number, line: line + "," * bool(number)),
    "separator after one row": CLEAN.replace(",b", ",b,"),
    "pandas index": map_lines(lambda number, line: f"{number - 1 if number else ''},{line}"),
    "R row names": map_lines(lambda number, line: f'"{number}" ' * bool(number) + line.replace(",", " ")),
}


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        path = tmp_path / "table.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


def assert_expected_cells(table):
    np.testing.assert_array_equal(table.numbers(["area", "depth"]), NUMBERS)
    assert list(table.get_strings("id")) == ["007", "008", "009"]
    assert list(table.get_strings("site")) == ["café", "b", "c"]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_table_returns_same_table_for_each_file_variant(write_file, variant):
    assert_expected_cells(read_table(write_file(FILE_VARIANTS[variant])))


def test_read_table_reads_parquet(tmp_path):
    pd.read_csv(io.StringIO(CLEAN), dtype={"id": str, "site": "category"}).to_parquet(tmp_path / "t.parquet")
    assert_expected_cells(read_table(tmp_path / "t.parquet"))


def test_read_table_selects_and_reads_workbook_sheet(tmp_path, caplog):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data")
    rows = [["id", "area", "depth", "site"], ["007", 15.26, -0.5, "café"], [], ["008", "#N/A", 1200, "b"]]
    for row in [["Seeds"], [], *rows, ["009", 3, "2.25", "c"]]:
        sheet.append([None, *row])
    for row in [["x", "y"], [1, "#DIV/0!"]]:
        (book["Other"] if "Other" in book else book.create_sheet("Other")).append(row)
    book.save(path := tmp_path / "t.xlsx")

    assert_expected_cells(table := read_table(path))
    assert list(table.row_numbers) == [4, 6, 7]
    assert "reading sheet 'Data', not 'Other'" in caplog.text
    assert read_table(path, sheet="other").get_strings("y").tolist() == ["#DIV/0!"]
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(path, sheet="Date")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("sep=,", "is empty"),
        ("1,2\n3,4\n", "row 1: expected a header"),
        ("x,y,x\n1,2,3\n", "'x' is repeated, as columns 1 and 3"),
        ("xx,y\n1,2\n", "no column 'x'. Did you mean 'xx'"),
        ("Title\n\nx,y\n1,2\n\nabc,3\n", "row 6, column 'x': 'abc' is not a number"),
        ("x,y\nabc,a\n1,a\n2,b\n3,b\n", "row 2, column 'x': 'abc' is not a number"),
        ('x,y\n1,"a\nb"\n2%,c\n', "row 3, column 'x'"),
        ("x,y\n1,2\n-inf,3\n", "row 3, column 'x': '-inf' is infinite"),
        ("x,y\n1e999,2\n", "is infinite"),
        ("x,y,z\n1,2,3\n1,2\n4,5,6\n", "row 3 has 2 cells, but the header has 3"),
        ("x,y\n1,2\n1,2,3\n4,5\n", "row 3 has 3 cells, but the header has 2"),
        ("id,x\na,1,5\nb,2,5\n", "row 2 has 3 cells"),
        ("x\n1,5\n2,5\n", "row 2: expected a header"),
        ('x,y\n1,"a\n2,b\n3,c\n', "row 2: a cell starts with a quotation mark"),
        ('x,y\n1,a\n3,"c\n', "row 3: a cell starts with a quotation mark"),
        ("x\ty\n1,234\t1\n12\t2\n", "'1,234' is ambiguous"),
        ("x;y\n1.234;0,5\n12;2\n", "'1.234' is ambiguous"),
        ("x;y\n1.5;1\n2,5;2\n", "both decimal points and decimal commas"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "corrupt or truncated"),
        (b"PK\x03\x04 no workbook", "cannot be read as a workbook"),
        (bytes(range(256)) * 9, "is not a table"),
        (CLEAN.encode("utf-16-le"), "is not a table"),
    ],
)
def test_invalid_input_error_names_cause_and_location(write_file, content, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read_table(write_file(content)).numbers(["x"])


@pytest.mark.parametrize("declared_dimension", [b"A1:XFD1048576", b"A1:B2"])
def test_oversized_xlsx_sheet_is_rejected_before_loading(tmp_path, declared_dimension):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Far")):
        for row in (["x", "y"], [1, 2]):
            sheet.append(row)
    book["Far"]["XFD1048576"] = " "
    book.active["ZZ100000"].number_format = "0.00"  # a formatted empty cell is ignored
    book.save(buffer := io.BytesIO())
    with ZipFile(buffer) as source, ZipFile(path := tmp_path / "t.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"A1:XFD1048576", declared_dimension))
    assert read_table(path).numbers(["y"]).tolist() == [[2]]
    with pytest.raises(InputError, match="sheet 'Far' reaches to cell XFD1048576"):
        read_table(path, sheet="Far")


def test_oversized_ods_sheet_is_rejected(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    empty_rows = '<table:table-row table:number-rows-repeated="99998"><table:table-cell/></table:table-row>'
    last_row = (
        f'<table:table-row><table:table-cell table:number-columns-repeated="701"/>{cell}</table:table-row>'
    )
    with ZipFile(path := tmp_path / "t.ods", "w") as book:
        rows = f"<table:table-row>{cell}</table:table-row>{empty_rows}{last_row}"
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    with pytest.raises(InputError, match="sheet 'Data' reaches to cell ZZ100000"):
        read_table(path)


def test_numbers_applies_user_missing_tokens(write_file):
    table = read_table(write_file("x,y\n-998,a\n-998.0,a\nnan,a\n NA ,a\n,a\n-9,a\n"))
    np.testing.assert_array_equal(table.numbers(["x"]).ravel(), [np.nan] * 5 + [-9])
    assert np.isnan(table.numbers(["x"], missing=["-9"])).all()
    values = table.numbers(["x"], missing=["-9", "not -998"]).ravel()
    np.testing.assert_array_equal(values, [-998, -998] + [np.nan] * 4)


def test_names_that_differ_in_case_are_two_columns(write_file):
    assert read_table(write_file("P,p\n1,2\n")).numbers(["p", "P"]).tolist() == [[2, 1]]


def test_read_table_accepts_numeric_names_and_single_column(write_file):
    assert read_table(write_file("id,101.5,102.5\na,1,2\n")).columns == ["id", "101.5", "102.5"]
    assert read_table(write_file("x\n1.5\n2\n")).numbers(["x"]).tolist() == [[1.5], [2]]


@pytest.mark.parametrize("title", ["", "My map\n\n"])
def test_read_table_without_header_numbers_columns(write_file, title):
    table = read_table(write_file(title + "1 . 0 0\n1 . 0.5 900\n1 . 0.7 950\n"), header=False)
    assert table.numbers(["3", "4"]).tolist() == [[0, 0], [0.5, 900], [0.7, 950]]


def test_row_is_retained_if_only_selected_columns_are_empty(write_file):
    assert read_table(write_file("x,y\n,a\n,\n1,b\n"), columns=["X"]).row_numbers.tolist() == [2, 4]


def test_chunks_share_decimal_mark(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 64)
    monkeypatch.setattr(delimited, "BLOCK_SIZE_PER_COLUMN", 1)
    chunks = [
        chunk.numbers(["x"]) for chunk in stream_table(write_file("x\ty\n0,5\ta\n" + "1,250\ta\n" * 200))
    ]
    assert len(chunks) > 5
    assert np.concatenate(chunks).sum() == 0.5 + 250


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_round_trip(write_file, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 700)
    monkeypatch.setattr(delimited, "BLOCK_SIZE_PER_COLUMN", 1)
    rng = np.random.default_rng(seed)
    tokens = ["", "1", "-2.5", "007", "a,b", "x" * 70, 'say "a"', "two\nlines", "é"]
    weights = np.array([300, 300, 100, 100, 20, 5, 1, 1, 1])
    rows = rng.choice(tokens, (150, 40), p=weights / weights.sum())
    rows[rng.integers(150, size=2)] = ""
    text = io.StringIO()
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    writer = csv.writer(text, quoting=quoting, lineterminator=["\n", "\r\n"][seed // 2 % 2])
    writer.writerows([[f"c{index}" for index in range(40)], *rows])
    selected_indices = rng.permutation([0, 39, *rng.choice(range(1, 39), 7, replace=False)][seed % 3 :])

    table = read_table(write_file(text.getvalue()), columns=[f"c{index}" for index in selected_indices])
    non_empty_mask = (rows != "").any(axis=1)
    assert table.cells.to_pandas().to_numpy().tolist() == rows[non_empty_mask][:, selected_indices].tolist()
    assert table.row_numbers.tolist() == (np.flatnonzero(non_empty_mask) + 2).tolist()


def test_read_table_selects_columns_and_validates_full_rows(write_file):
    rows = np.random.default_rng(0).choice(["", "1", "-2.5", "é"], (30, 40))
    rows[:, 7] = "id"
    text = "".join(",".join(row) + "\n" for row in [[f"c{index}" for index in range(40)], *rows])
    table = read_table(write_file(text), columns=["c7", "c39", "c0"])
    assert table.cells.to_pandas().to_numpy().tolist() == rows[:, [7, 39, 0]].tolist()
    with pytest.raises(InputError, match="row 32 has 39 cells"):
        read_table(write_file(text + "1," * 38 + "1\n" + "1," * 40 + "1\n"), columns=["c7"])


COMMENTS = [
    "# Exported: 2021-03-02",
    "# Source: X",
    "#Source: X",
    "#Exported 2021-03-02",
    "# made by A, B, C, D",
    "#",
]


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
@pytest.mark.parametrize("column_count", [2, 3, 4])
@pytest.mark.parametrize("comment", COMMENTS)
def test_headerless_table_skips_comment_lines(write_file, separator, column_count, comment):
    rows = [[f"s{index}", "A", "0.5", "900"][:column_count] for index in range(3)]
    first, second, third = map(separator.join, rows)
    lines = [comment, comment, first, comment, second, third, comment]
    table = read_table(write_file("\n".join(lines)), header=False)
    assert table.cells.to_pandas().to_numpy().tolist() == rows
    assert table.row_numbers.tolist() == [3, 5, 6]
    assert table.comment_count == 4


@pytest.mark.parametrize("header", ["#chr pos cM", "#chr,pos,cM", "# chr\tpos\tcM"])
def test_headerless_table_retains_commented_column_names(write_file, header):
    separator = header[-3]
    body = "1 100 0.1\n#chr pos cM\n1 200 0.2\n".replace(" ", separator)
    table = read_table(write_file(f"# Source: X\n{header}\n# Build: 38\n{body}"), header=False)
    assert table.get_strings("2").tolist() == ["pos", "100", "200"]


def test_headerless_workbook_skips_comment_rows(tmp_path):
    rows = [["# Exported:", "2021-03-02"], ["s1", "A"], ["# Source:", "X"], ["s2", "B"]]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    assert read_table(tmp_path / "t.xlsx", header=False).get_strings("1").tolist() == ["s1", "s2"]


def test_headerless_file_of_only_comments_is_rejected(write_file):
    with pytest.raises(InputError, match="has only comment lines"):
        read_table(write_file("# Source: X\n# Build: 38\n"), header=False)
