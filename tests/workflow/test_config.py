import re
from pathlib import Path

import pytest
import yaml

from srsflow.errors import InputError
from srsflow.kinds.common.interface import load_kind
from srsflow.kinds.common.settings import KIND_NAMES, load_settings_class
from srsflow.report.claim import read_claims
from srsflow.tables.settings import ColumnSettings
from srsflow.utils.resources import WORKFLOW_ROOT, resolve_config_path
from srsflow.utils.yaml_file import read_yaml, validate_config_file
from srsflow.workflow.config import load_config, select_rule_settings
from srsflow.workflow.reference import render_reference, render_schema

CONFIGS = sorted([*WORKFLOW_ROOT.glob("config/*.yaml"), *WORKFLOW_ROOT.glob("config/examples/*.yaml")])
CONFIG_TEMPLATE = "analyses: {mine: {kind: classify, table: patients.csv, label: diagnosis, %s}}"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("patients.csv").touch()


def parse_config(text):
    return load_config(yaml.safe_load(text))


def build_nested_aliases(block):
    levels = [f"x{i}: &a{i} " + block.format(", ".join([f"*a{i - 1}"] * 9)) for i in range(1, 10)]
    return "\n".join(["x0: &a0 {k: 1}", *levels]).encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("analysis: {}", "config: unknown key 'analysis'. Did you mean 'analyses'?"),
        ("run: [weat]", "there is no analysis 'weat'. Did you mean 'wheat'?"),
        ("seed: soon", "config > seed: expected an integer, found 'soon'"),
        ("analyses: [mine]", "config > analyses: expected a block"),
        ("analyses: {mine: classify}", "analyses > mine: expected a block"),
        ("analyses: {mine: {kind: clasify}}", "there is no kind 'clasify'. Did you mean 'classify'?"),
        ("analyses: {mine: {table: patients.csv}}", "mine: the key 'kind' is missing"),
        ("analyses: {mine: {kind: classify, table: patients.csv}}", "the key 'label' is missing. The column"),
        ("analyses: {../up: {kind: classify}}", "the name becomes a directory name"),
        ("analyses: {a b: {kind: classify}}", "the name becomes a directory name"),
        ("analyses: {wheat: {table: patient.csv}}", "no file 'patient.csv'"),
        ("analyses: {wheat: {table: patient.csv}}", "Did you mean 'patients.csv'?"),
        ("analyses: {wheat: {table: '{a}.csv'}}", "braces"),
        ("analyses: {illustration: {line: [{mean: 0, sdd: 1}]}}", "line > item 1: unknown key 'sdd'"),
        (CONFIG_TEMPLATE % "ignor: [id]", "analyses > mine: unknown key 'ignor'. Did you mean 'ignore'?"),
        (CONFIG_TEMPLATE % "formula: Exact", "formula: 'Exact' is not a choice. Did you mean 'exact'?"),
        (CONFIG_TEMPLATE % "alpha: 5", "mine > alpha: 5 should be less than 1"),
        (CONFIG_TEMPLATE % "classes: [yes, no]", "put the word in quotes"),
        (CONFIG_TEMPLATE % "priors: {a: 0.9, b: 0.2}", "mine > priors: The priors must sum to 1"),
        ("analyses: {balancing: {priors: {neutral: 0.9, balansing: 0.1}}}", "Did you mean 'balancing'?"),
        (CONFIG_TEMPLATE % "folds: yes", "folds: expected an integer"),
        (CONFIG_TEMPLATE % "folds: 2.5", "folds: expected an integer, found 2.5"),
        (CONFIG_TEMPLATE % "classes: [a]", "classes: List should have at least 2 items, not 1"),
        (CONFIG_TEMPLATE % "compare: [svm, forest]", "compare > item 2: 'forest' is not a choice"),
        (CONFIG_TEMPLATE % "seed: 3", "'seed' goes at the top level"),
        (
            "analyses: {sacurine: {grids: {xgboost: {subsample: [1, 2]}}}}",
            "subsample > item 2: 2 should be less",
        ),
        (
            "analyses: {balancing: {selection: {sweep: {s: {uniform: [1]}}}}}",
            "sweep > s > uniform: List should",
        ),
        ("analyses: {balancing: {attributes: [ihs]}}", "Did you mean 'iHS'?"),
        ("analyses: {sex_shift: {withdrawn: patients.csv}}", "require 'uk_biobank'"),
        (CONFIG_TEMPLATE % "claims: weat", "there are no claims 'weat'"),
    ],
)
def test_invalid_config_is_rejected_with_location_and_cause(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_config(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"analyses:\n  a:\n    kind: x\n   table: y\n", "my.yaml, line 4: this is not YAML"),
        (b"analyses:\n\ta: 1\n", "my.yaml, line 2: this is not YAML"),
        (b"analyses:\n  a: {}\n  b: {}\n  a: {}\n", "line 4: the key 'a' is also on line 2"),
        (b"analyses: &a\n  mine: *a\n", "my.yaml, line 1: this block contains an alias (*name) of itself"),
        (b"run: &a [*a]\n", "contains an alias (*name) of itself"),
        (build_nested_aliases("[{}]"), "with its aliases (*name) expanded"),
        (build_nested_aliases("{{<<: [{}]}}"), "with its aliases (*name) expanded"),
        pytest.param(b"run: " + b"[" * 900 + b"]" * 900, "nested hundreds deep", id="deep"),
        (b"# nothing\n", "has no 'key: value' lines"),
        ("seed: 1".encode("utf-16"), "not plain UTF-8"),
    ],
)
def test_invalid_yaml_is_rejected_with_line_number(text, message):
    Path("my.yaml").write_bytes(text)
    with pytest.raises(InputError, match=re.escape(message)):
        validate_config_file("my.yaml")


def test_load_config_accepts_yaml_merge_aliases():
    Path("my.yaml").write_text(
        "analyses: {a: &a {kind: classify, table: patients.csv, label: x}, b: {<<: *a, folds: 3}}"
    )
    validate_config_file("my.yaml")
    assert load_config(read_yaml(Path("my.yaml"))).analyses["b"].label == "x"


@pytest.mark.parametrize(
    "file",
    [
        "results/mine/tables/scored/new.csv",
        "results/mine/tables/metrics.tsv",
        "results/other/models/new.csv",
        "results/../results/mine/models/new.csv",
        "results/claims.tsv",
    ],
)
@pytest.mark.parametrize("path_style", ["relative", "absolute", "link"])
def test_input_that_the_run_would_delete_is_rejected(file, path_style):
    Path(file).resolve().parent.mkdir(parents=True)
    Path(file).touch()
    Path("link.csv").symlink_to(file)
    input_path = {"relative": file, "absolute": str(Path(file).absolute()), "link": "link.csv"}[path_style]
    entry = {"kind": "classify", "table": "patients.csv", "label": "x"}
    with pytest.raises(InputError, match="which this run clears and writes"):
        load_config({"analyses": {"mine": entry | {"apply_to": [input_path]}, "other": entry}})


def test_result_tables_and_unrelated_files_in_results_are_valid_inputs():
    Path("results").mkdir()
    Path("results/new.csv").touch()
    assert parse_config(
        CONFIG_TEMPLATE % "apply_to: [results/new.csv, results/balancing/tables/training_sites.tsv]"
    ).run


def test_biomarker_selection_setting_does_not_define_classes():
    settings = parse_config("analyses: {sacurine: {priors: {male: 0.4, female: 0.6}}}").analyses["sacurine"]
    assert settings.priors == {"male": 0.4, "female": 0.6}


def test_replacing_the_table_of_a_paper_analysis_restores_the_default_method():
    packaged, replaced = (
        load_config({"analyses": {"sacurine": entry}}, check_files=False).analyses["sacurine"]
        for entry in ({"folds": 3}, {"table": "mine.csv"})
    )
    assert (packaged.method, replaced.method) == ("paper", "design")
    assert replaced.grids == replaced.get_default("grids")
    paper = read_yaml(WORKFLOW_ROOT / "config" / "paper.yaml")
    paper["analyses"]["mtbls404"] |= {"table": "copies/MTBLS404.xlsx"}
    paper["analyses"]["mtbls547"] |= {"table": "mine.xlsx"}
    analyses = load_config(paper, check_files=False).analyses
    assert (analyses["mtbls404"].method, analyses["mtbls404"].claims) == ("paper", "mtbls404")
    assert (analyses["mtbls547"].method, analyses["mtbls547"].claims) == ("design", None)


def test_values_are_coerced_to_declared_types():
    typed = "ignore: id, classes: [0, 1], alpha: 1e-2, priors: {0: 0.5, 1: 0.5}, formula: null"
    settings = parse_config(CONFIG_TEMPLATE % typed).analyses["mine"]
    assert settings.ignore == ["id"]
    assert settings.classes == ["0", "1"] == list(settings.priors)
    assert (settings.alpha, settings.formula, settings.max_components) == (0.01, "exact", 10)


def test_new_analyses_replace_default_run_and_overrides_do_not():
    assert parse_config(CONFIG_TEMPLATE % "").run == ["mine"]
    assert parse_config("analyses: {wheat: {alpha: 0.1}}").run == parse_config("{}").run


def test_provenance_keys_are_dropped_when_data_is_replaced():
    assert parse_config("analyses: {wheat: {alpha: 0.1}}").analyses["wheat"].claims
    assert parse_config("analyses: {sacurine: {apply_to: patients.csv}}").analyses["sacurine"].stand_in
    for entry in ("{table: patients.csv}", "{kind: classify, table: patients.csv, label: x}"):
        settings = parse_config(f"analyses: {{wheat: {entry}}}").analyses["wheat"]
        assert settings.claims is settings.source is None


def test_analysis_seed_depends_only_on_run_seed_and_name():
    default, extended, reseeded = (
        parse_config(text).analyses for text in ("{}", CONFIG_TEMPLATE % "", "seed: 2")
    )
    assert default["wheat"].seed == extended["wheat"].seed != reseeded["wheat"].seed
    assert len({settings.seed for settings in extended.values()}) == len(extended)


def test_select_rule_settings_returns_only_declared_keys():
    settings = parse_config(CONFIG_TEMPLATE % "").analyses["mine"]
    assert vars(selected := select_rule_settings(settings, "score", ["alpha"])) == {
        "kind": "classify",
        "alpha": 0.05,
    }
    assert not hasattr(selected, "formula")  # not even its default
    assert select_rule_settings(settings, "prepare_table", [ColumnSettings]).label == "diagnosis"
    assert select_rule_settings(settings, "split", []).folds == 5


def test_resource_paths_resolve_to_user_package_or_downloads_directory():
    packaged = next(WORKFLOW_ROOT.glob("resources/*/README.md")).relative_to(WORKFLOW_ROOT)
    assert resolve_config_path(str(packaged), "elsewhere") == str(WORKFLOW_ROOT / packaged)
    packaged.parent.mkdir(parents=True)
    packaged.touch()
    assert resolve_config_path(str(packaged), "elsewhere") == str(packaged)
    assert resolve_config_path("resources/downloads/a/b.txt", "elsewhere") == "elsewhere/a/b.txt"


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_packaged_configs_are_valid(path):
    validate_config_file(path)
    assert load_config(read_yaml(path)).run


@pytest.mark.parametrize("kind", KIND_NAMES)
def test_each_kind_has_example_config_rules_docstring_and_tables(kind):
    assert f"kind: {kind}" in (WORKFLOW_ROOT / "config" / "examples" / f"{kind}.yaml").read_text()
    assert f"rules/{kind}.smk" in map(
        str, (path.relative_to(WORKFLOW_ROOT) for path in WORKFLOW_ROOT.glob("rules/*"))
    )
    assert load_settings_class(kind).__doc__.endswith("?")
    assert load_kind(kind).table_captions


def test_every_claim_is_well_formed_and_tested_by_a_packaged_config():
    configs = [load_config(read_yaml(path)) for path in WORKFLOW_ROOT.glob("config/*.yaml")]
    used = {config.analyses[name].claims for config in configs for name in config.run}
    for path in WORKFLOW_ROOT.glob("config/claims/*.yaml"):
        assert all(claim.not_run for claim in read_claims(path)) or path.stem in used, path


def test_config_reference_matches_settings():
    assert (WORKFLOW_ROOT / "config" / "README.md").read_text() == render_reference(), "run `make docs`"
    assert (WORKFLOW_ROOT / "config" / "schema.json").read_text() == render_schema(), "run `make docs`"


def test_the_conda_environment_has_the_pins_of_every_dependency():
    pins = read_yaml(WORKFLOW_ROOT / "envs" / "srsflow.yaml")["dependencies"][-1]["pip"]
    assert set(pins) <= set((WORKFLOW_ROOT / "envs" / "requirements.txt").read_text().splitlines()), (
        "run `make pins`"
    )
    required = re.search(
        r"^dependencies = \[(.*?)^\]", (WORKFLOW_ROOT / "pyproject.toml").read_text(), re.M | re.S
    )[1]
    assert set(re.findall(r'"([\w-]+)', required)) <= {pin.split("==")[0] for pin in pins}, "run `make pins`"
