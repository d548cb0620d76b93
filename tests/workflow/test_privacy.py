"""Plant recognisable names and values in the inputs, and search all shareable outputs for them."""

import base64
import io
import json
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from srsflow.cli import main
from srsflow.model.serialization import load_model
from srsflow.workflow.config import load_config

pytestmark = pytest.mark.slow

ROW_COUNT = 160
ATTRIBUTES = ["a", "b", "c"]
NAME_MARKER = "Quixote"  # in every person's name, the singleton level and the name of a one-row file
TRAINING_OUTLIER, NEW_OUTLIER, NEGATIVE_VALUE, ONLY_OBSERVED_VALUE = (
    7654321.987,
    4321987.654,
    -8642.97,
    975318.642,
)
PLANTED_VALUES = np.array([TRAINING_OUTLIER, NEW_OUTLIER, NEGATIVE_VALUE, ONLY_OBSERVED_VALUE])
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")

COMMON_SETTINGS = {"table": "patients.csv", "label": "status", "max_components": 2}
APPLY_TO = ["cohort.csv", f"Dulcinea {NAME_MARKER}.csv"]
ANALYSES = {
    "classify": {"folds": 2, "apply_to": APPLY_TO, "ignore": ["sex"]},
    "biomarkers": {
        "folds": 2,
        "repeats": 2,
        "repeat_folds": 0,
        "scale": "linear",
        "apply_to": APPLY_TO[1:],
        "grids": {name: {"n_estimators": [10]} for name in ("random_forest", "gradient_boosting", "xgboost")},
    },
    "unknown_class": {"repeats": 1, "unknown": ["case"], "attributes": ["a", "b"]},
    "missingness": {"folds": 2, "attributes": ATTRIBUTES, "noise_sd": [1]},
    "cohort_shift": {"cohort": "sex", "matched": "F", "mismatched": "M", "attributes": ["a", "b"]},
}
COMMANDS = [
    "train patients.csv --label status --max-components 2 -o commands/model.json",
    "shift commands/model.json patients.csv cohort.csv -o commands/shift.tsv",
    "calibrate commands/model.json -o commands/diagram.tsv",
    "explain commands/model.json cohort.csv -o commands/why.tsv --plot commands/row.png --row 1",
]


def make_patients(row_count, seed):
    """Return a table in which each `resident` has four visits, two of each `status`."""
    rng, indices = np.random.default_rng(seed), np.arange(row_count)
    case_mask = indices % 2 == 1
    values = 2 ** rng.normal(7 + case_mask[:, np.newaxis], 0.5, (row_count, len(ATTRIBUTES)))
    return pd.DataFrame(values, columns=ATTRIBUTES).assign(
        id=[f"{NAME_MARKER}-{seed}-{index}" for index in indices],
        resident=[f"Given{chr(97 + index // 8)} {NAME_MARKER}{'ab'[index // 2 % 2]}" for index in indices],
        status=np.where(case_mask, "case", "control"),
        sex=np.where(indices // 2 % 2, "F", "M"),
        diet=[f"{NAME_MARKER} diet", *rng.choice(["mixed", "vegan"], row_count - 1)],
    )


@pytest.fixture(scope="module")
def run_directory(srsflow, tmp_path_factory):
    directory = tmp_path_factory.mktemp("privacy")
    patients, cohort = make_patients(ROW_COUNT, seed=1), make_patients(30, seed=2)
    patients.loc[2, "a"], patients.loc[5, "c"] = TRAINING_OUTLIER, NEGATIVE_VALUE
    cohort.loc[0, "a"] = NEW_OUTLIER
    patients.to_csv(directory / "patients.csv", index=False)
    cohort.assign(b=pd.Series({3: ONLY_OBSERVED_VALUE})).to_csv(directory / APPLY_TO[0], index=False)
    cohort[:1].to_csv(directory / APPLY_TO[1], index=False)
    analyses = {
        f"my_{kind}": {"kind": kind} | COMMON_SETTINGS | kind_settings
        for kind, kind_settings in ANALYSES.items()
    }
    (directory / "config.yaml").write_text(json.dumps({"run": list(analyses), "analyses": analyses}))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        srsflow(directory, "run", "--configfile", "config.yaml", "--cores", 1)
        for command in COMMANDS:
            result = CliRunner().invoke(main, command.split())
            assert result.exit_code == 0, result.output
            (directory / "commands" / f"{command.split()[0]}.txt").write_text(result.stdout)
    return directory


def extract_pdf_text(path):
    """Return the strings of the PDF's text operators, which matplotlib writes as UTF-16, one per line."""
    streams = re.findall(rb"stream\n(x.*?)\nendstream", path.read_bytes(), re.DOTALL)
    content = b"".join(zlib.decompressobj().decompress(stream) for stream in streams)
    lines = []
    for text_object in re.findall(rb"\bBT\b(.*?)\bET\b", content, re.DOTALL):
        strings = re.findall(rb"\(((?:\\.|[^\\)])*)\)", text_object, re.DOTALL)
        lines.append(re.sub(rb"\\(.)", rb"\1", b"".join(strings)).decode("utf-16-be", "replace"))
    return "\n".join(lines).replace("\N{MINUS SIGN}", "-")


def extract_text(path):
    match path.suffix:
        case ".pdf":
            return extract_pdf_text(path)
        case ".png":  # the PDF of the same stem has the text that is drawn
            with Image.open(path) as image:
                return "\n".join(image.text.values())
        case ".parquet":
            return pd.read_parquet(path).to_csv()
        case _:
            return re.sub(r'base64,[^"]*', "", path.read_text(encoding="utf-8"))


def is_shareable(path, directory):
    """Return whether the file and its parents have the permissions of any new file and directory."""
    file_mode, directory_mode = ((directory / name).stat().st_mode for name in ("config.yaml", "results"))
    parents = [parent for parent in path.parents if directory in parent.parents]
    return path.stat().st_mode == file_mode and all(
        parent.stat().st_mode == directory_mode for parent in parents
    )


@pytest.fixture(scope="module")
def shareable_texts(run_directory):
    paths = [*run_directory.glob("results/**/*"), *run_directory.glob("commands/*")]
    if not (run_directory / "config.yaml").stat().st_mode & 0o044:
        pytest.skip("the umask makes every file private")
    return {
        str(path.relative_to(run_directory)): extract_text(path)
        for path in paths
        if is_shareable(path, run_directory)
    }


@pytest.fixture(scope="module")
def row_values(run_directory):
    """Every input value, and the held-out scores of single rows that are not 0 or 1 to within rounding."""
    inputs = [pd.read_csv(run_directory / name)[ATTRIBUTES] for name in ("patients.csv", APPLY_TO[0])]
    predictions = pd.read_table(run_directory / "results/my_classify/tables/predictions.tsv")
    probabilities = predictions[["P(case)", "P(control)"]]
    scores = [predictions[["SRS"]], probabilities[(probabilities - 0.5).abs() < 0.499]]
    values = np.concatenate([table.to_numpy().ravel() for table in inputs + scores])
    return values[~np.isnan(values)]


def find_leaks(text, row_values):
    """Return the planted names in `text`, and its numbers that are a row's value or near a planted one."""
    tokens = set(NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)))
    numbers = np.array(list(map(float, tokens)))[:, np.newaxis]
    exact_mask = np.isclose(numbers, row_values, rtol=1e-10, atol=0).any(axis=1)
    approximate_mask = np.isclose(numbers, PLANTED_VALUES, rtol=0.002, atol=0).any(axis=1)
    rounded = tokens & {token for value in row_values if len(token := f"{value:.6g}".lstrip("-0.")) > 6}
    return [*re.findall(rf"\S*{NAME_MARKER}\S*", text), *numbers[exact_mask | approximate_mask, 0], *rounded]


def test_shareable_outputs_contain_no_planted_name_or_value(shareable_texts, row_values):
    leaks = {name: find_leaks(f"{name}\n{text}", row_values) for name, text in shareable_texts.items()}
    assert {name: matches for name, matches in leaks.items() if matches} == {}


def test_summaries_and_models_are_shareable(shareable_texts):
    expected = {"results/report.html", "results/findings.txt", "commands/model.json", "commands/shift.tsv"}
    expected |= {f"results/my_{kind}/figures/model_marginals.pdf" for kind in ANALYSES}
    expected |= {
        "results/my_classify/models/final/model.json",
        "results/my_biomarkers/models/main/model.json",
    }
    assert expected - set(shareable_texts) == set()


@pytest.mark.parametrize(
    "name",
    [
        "results/my_classify/figures/explanation_row.pdf",
        "results/my_classify/tables/predictions.tsv",
        "results/my_classify/tables/applied.tsv",
        "results/my_biomarkers/tables/samples.tsv",
        "commands/row.pdf",
    ],
)
def test_search_detects_rows_in_private_outputs(run_directory, row_values, name):
    assert find_leaks(extract_text(run_directory / name), row_values)


def test_private_figures_match_the_documented_list(run_directory, shareable_texts, root):
    stems = {
        path.relative_to(run_directory).parts[3].partition(".")[0]
        for path in run_directory.glob("results/*/figures/**/*.p[nd][gf]")
        if str(path.relative_to(run_directory)) not in shareable_texts
    }
    documentation = (root / "docs" / "deployment.md").read_text(encoding="utf-8")
    (row,) = re.findall(r"^\| Figures of single rows:(.*?)\|", documentation, re.MULTILINE)
    assert stems == set(re.findall(r"`(\w+)/?`", row))


def test_report_lists_private_figures_and_embeds_only_shareable_ones(run_directory, shareable_texts):
    # Each validated file has a report of its own, with its own figures.
    page = "".join(path.read_text(encoding="utf-8") for path in run_directory.glob("results/**/report.html"))
    embedded_sizes = [
        Image.open(io.BytesIO(base64.b64decode(data))).size for data in re.findall(r'base64,([^"]*)', page)
    ]
    shareable_pngs = [name for name in shareable_texts if re.fullmatch(r"results/.*\.png", name)]
    assert sorted(embedded_sizes) == sorted(Image.open(run_directory / name).size for name in shareable_pngs)
    assert "my_classify/figures/explanation_row.png" in page
    assert "least typical test row" not in page


def test_histograms_and_calibration_bins_have_at_least_five_rows(run_directory):
    figures = run_directory / "results" / "my_classify" / "figures"
    pairs = pd.read_table(figures / "model_pairs.tsv").query("what == 'data'")
    assert (pairs["share"] * ROW_COUNT / 2).min() > 4.99
    marginals = pd.read_table(figures / "model_marginals.tsv").query(
        "what == 'data' and attribute == 'b' and density > 0"
    )
    bin_width = np.diff(np.unique(marginals["x"])).min()
    merged_densities = marginals.groupby(["class", marginals["density"].round(12)])["density"].sum()
    assert (merged_densities * bin_width * ROW_COUNT / 2).min() > 4.99
    assert pd.read_table(run_directory / "commands" / "diagram.tsv")["rows"].min() >= 5


def test_ensemble_thresholds_lie_on_a_grid_and_leaves_have_at_least_five_rows(run_directory):
    model = load_model(run_directory / "commands" / "model.json")
    trees, columns = (
        model.classifier.trees,
        model.classifier.design.build_design_matrix(model.calibration_set.final_matrix),
    )
    np.testing.assert_array_equal(trees.split_thresholds[trees.split_thresholds < 100] * 32 % 1, 0.5)
    for tree_columns, cuts, (leaf_values,) in zip(
        trees.split_columns, trees.split_thresholds, trees.leaf_values, strict=True
    ):
        leaf_indices = 2 ** np.arange(len(cuts))[::-1] @ (columns[tree_columns] > cuts[:, np.newaxis])
        # The paths through a node that was not split share one leaf value.
        row_counts = pd.Series(leaf_values[leaf_indices]).value_counts()
        assert row_counts.reindex(leaf_values, fill_value=0).min() >= 5


def test_replacing_a_public_table_resets_public_data(run_directory):
    overrides = {"table": str(run_directory / "patients.csv")}
    assert load_config({"run": ["wheat"]}).analyses["wheat"].public_data
    assert not load_config({"run": ["wheat"], "analyses": {"wheat": overrides}}).analyses["wheat"].public_data
