import ast

from srsflow.utils.resources import WORKFLOW_ROOT
from srsflow.utils.source_hash import PACKAGE_DIRECTORY, collect_source_files, find_module_file


def iterate_parsed_imports(file):
    """Yield the srsflow files that `file` imports, by a reference implementation that uses `ast`."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (
                find_module_file(alias.name) for alias in node.names if alias.name.startswith("srsflow")
            )
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("srsflow"):
            yield from (
                find_module_file(f"{node.module}.{alias.name}") or find_module_file(node.module)
                for alias in node.names
            )


def test_collect_source_files_includes_all_parsed_imports():
    for file in [*WORKFLOW_ROOT.glob("scripts/*.py"), *PACKAGE_DIRECTORY.rglob("*.py")]:
        assert set(iterate_parsed_imports(file)) <= collect_source_files(file), file


def test_collect_source_files_returns_only_transitive_imports_and_templates():
    train, report = (
        collect_source_files(WORKFLOW_ROOT / "scripts" / f"{name}.py") for name in ("train", "write_report")
    )
    assert PACKAGE_DIRECTORY / "model" / "swifr" / "em.py" in train
    assert not any(path.parent.name in ("figures", "report", "popgen") for path in train)
    assert {PACKAGE_DIRECTORY / "report" / "page.html", PACKAGE_DIRECTORY / "report" / "page.css"} <= report
