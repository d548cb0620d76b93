"""The Python names in the Markdown files exist, and the package exports them."""

import ast
import gzip
import inspect
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import msprime
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import srsflow

ROOT = Path(__file__).parents[1]
DEVELOPER_PAGES = {ROOT / "CONTRIBUTING.md", ROOT / "docs/architecture.md"}
USER_PAGES = {ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("config/*.md")} - DEVELOPER_PAGES
IMPORT_PATTERN = re.compile(r"from srsflow[\w.]* import (?:\([^)]*\)|[\w, ]+)")
# Excludes the file names envs/srsflow.yaml and srsflow.sif.
DOTTED_NAME_PATTERN = re.compile(r"(?<![\w/.])srsflow(?!\.sif\b)(?:\.\w+)+")


def extract_names(pages):
    """Return each imported name and each dotted name in `pages`, fully qualified."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    imports = [ast.parse(statement).body[0] for statement in IMPORT_PATTERN.findall(text)]
    imported_names = {f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    return sorted(imported_names | set(DOTTED_NAME_PATTERN.findall(text)))


def run_examples(page, **variables):
    """Execute the Python blocks of docs/`page` with `variables` predefined, and return all variables."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, variables)
    return variables


@pytest.mark.parametrize("name", extract_names(USER_PAGES | DEVELOPER_PAGES))
def test_documented_name_resolves(name):
    assert resolve_name(name) is not None


def test_package_exports_exactly_the_documented_names():
    documented = {name: resolve_name(name) for name in extract_names(USER_PAGES)}
    documented = {name: value for name, value in documented.items() if not inspect.ismodule(value)}
    assert {name.rpartition(".")[2] for name in documented} == set(srsflow.__all__)
    for name, value in documented.items():
        assert getattr(srsflow, name.rpartition(".")[2]) is value


def test_static_imports_match_exports():
    nodes = ast.walk(ast.parse(inspect.getsource(srsflow)))
    static_names = {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname}
    assert static_names == set(srsflow.__all__)


def test_dir_lists_exports():
    assert set(dir(srsflow)) >= set(srsflow.__all__)


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="'unknown_name'"):
        _ = srsflow.unknown_name


def test_importing_package_loads_only_standard_library():
    program = "import sys; before = set(sys.modules); import srsflow; print(*sys.modules.keys() - before)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names] == ["srsflow"]


@pytest.mark.parametrize("estimator", ["ReliableClassifier", "SwifrClassifier"])
def test_documented_methods_accept_documented_keywords(estimator):
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    rows = text.partition("| Method | Returns |")[2].partition("\n\n")[0].splitlines()[2:]
    signatures = [match for row in rows for match in re.findall(r"`(\w+)\((.*?)\)`", row.split("|")[1])]
    assert signatures
    for method, arguments in signatures:
        parameters = inspect.signature(getattr(getattr(srsflow, estimator), method)).parameters
        assert parameters.keys() >= set(re.findall(r"(\w+)=", arguments)), method


def test_classifier_example_runs(monkeypatch):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    subset = X.iloc[::4, :3], y[::4]  # the complete table would take much longer
    monkeypatch.setattr("sklearn.datasets.load_breast_cancer", lambda **_: subset)
    variables = run_examples("python.md")
    for name in ("model", "forest", "paper"):
        assert variables[name].predict(variables["new"]).shape == (len(variables["new"]),)


def test_evaluation_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    run_examples("evaluation.md")
    assert "roc_auc" in capsys.readouterr().out


def test_table_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x", "y"]).round(3)
    table.to_csv("new.csv", index=False)
    table.assign(id=range(40), diagnosis=["ill", "well"] * 20).to_excel("patients.xlsx", index=False)
    variables = run_examples("tables.md")
    np.testing.assert_allclose(variables["new"], table)
    np.testing.assert_allclose(variables["data"].values, table)
    assert list(variables["data"].labels) == ["ill", "well"] * 20
    assert isinstance(variables["data"].notes, list)


def test_statistics_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demography = msprime.Demography.island_model([3000] * 3, 1e-4)
    for population, name in zip(demography.populations, ["AFR", "EUR", "ASI"], strict=True):
        population.name = name
    trees = msprime.sim_ancestry(
        dict.fromkeys(range(3), 6), demography=demography, sequence_length=30_000, random_seed=1
    )
    trees = msprime.sim_mutations(trees, rate=2e-8, random_seed=1)
    header, separator, records = trees.as_vcf().partition("#CHROM")
    header += '##INFO=<ID=AA,Number=1,Type=String,Description="Ancestral allele">\n'
    records = re.sub(r"\t(\w)(\t\S+\t\.\tPASS\t)\.", r"\t\1\2AA=\1", records)  # REF is ancestral
    Path("a.vcf.gz").write_bytes(gzip.compress((header + separator + records).encode()))
    populations = np.repeat(["YRI", "CEU", "CHB"], 6)
    Path("panel.txt").write_text("".join(f"tsk_{index} {name}\n" for index, name in enumerate(populations)))
    Path("a.map").write_text("1 first 0 1\n1 last 0.03 30000\n")
    variables = run_examples("statistics.md", trees=trees)
    assert variables["sites"]["Fst_z"].notna().any()
    for attribute in ("sites", "account", "mode", "haplotypes", "windows"):
        assert hasattr(variables["real"], attribute)
