"""The HTML report: one self-contained page, without external resources or scripts."""

import base64
import io
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from srsflow.figures.style import PRIVATE_CHUNK
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.kinds.common.training import get_model_path
from srsflow.report.claim_evaluation import CLAIM_STATUSES, format_number
from srsflow.report.results import AnalysisResults
from srsflow.tables.table import MIN_DISCLOSED_COUNT

REPORTED_PACKAGES = (
    *("srsflow", "snakemake", "numpy", "scipy", "numba", "pandas", "pyarrow", "scikit-learn", "matplotlib"),
    *("msprime", "tskit", "pyslim", "shap", "xgboost", "xgboost-cpu"),
)
MAX_TABLE_ROWS = 300


def embed_figure(png_path: Path, public_data: bool) -> dict[str, Any]:
    """Return the figure at `png_path` as base64 WebP, which is small enough to email, with its `save_plot` metadata.

    The title of a private figure may state a row's prediction, so only its `path` is returned unless `public_data`.
    """
    buffer = io.BytesIO()
    with Image.open(png_path) as image:
        if PRIVATE_CHUNK in image.info and not public_data:
            return {"path": png_path, "webp": None}
        image.convert("RGB").save(buffer, "WEBP", quality=85, method=0)
        return {
            "title": image.info["Title"],
            "caption": image.info["Description"],
            "attribution": image.info["Source"],
            "size": image.size,
            "webp": base64.b64encode(buffer.getvalue()).decode(),
            "path": png_path,
        }


def describe_analysis(results: AnalysisResults, kind: AnalysisKind) -> dict[str, Any]:
    """Return the template context for the `results` of one analysis.

    Only the tables that `kind` captions are included: the others may have one row per participant.
    """
    tables = {stem: table for stem in kind.table_captions if (table := results.read_table(stem)) is not None}
    tables, aliases = _anonymise_small_files(tables)
    figure_directories = [
        path for path in results.output_paths if path.parent.name == "figures" and path.is_dir()
    ]
    data, settings = results.data, asdict(results.settings)
    if aliases:
        settings["apply_to"] = [aliases.get(Path(file).name, file) for file in settings["apply_to"]]
    private_figures: list[Path] = []

    def embed_public_figures(paths: Sequence[Path]) -> list[dict[str, Any]]:
        entries = [
            embed_figure(path, results.settings.public_data) for path in paths if path.suffix == ".png"
        ]
        private_figures.extend(entry["path"] for entry in entries if not entry["webp"])
        return [entry for entry in entries if entry["webp"]]

    figures = embed_public_figures(results.output_paths)
    headline = kind.build_headline(tables)
    overview_figure = next(
        (figure for figure in figures if headline and figure["path"].stem == "overview"), None
    )
    figures_by_directory = {
        path.name: embed_public_figures(sorted(path.iterdir())) for path in figure_directories
    }
    return {
        "name": results.name,
        "directory": results.dataset_path.parent,
        "question": results.settings.__doc__,
        "summary": kind.build_summary(tables),
        "headline": headline,
        "overview_figure": overview_figure,
        "methods": kind.describe_methods(tables),
        "model": get_model_path(f"{results.name}/models", kind.final_fit_name)
        if "apply_to" in settings
        else None,
        "data": data,
        "class_sizes": data.frame[data.label].value_counts().reindex(data.classes).dropna().astype(int),
        "notes": list(map(_remove_row_reference, data.notes)),
        "figures": [figure for figure in figures if figure is not overview_figure],
        "figures_by_directory": figures_by_directory,
        "private_figures": private_figures,
        "tables": [(stem, kind.table_captions[stem], table) for stem, table in tables.items()],
        "settings": {key: value for key, value in settings.items() if value not in (None, [], {})},
    }


def _anonymise_small_files(tables: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Replace the names of small scored files, which are often a patient's, by their row number in applied.tsv."""
    if (applied := tables.get("applied")) is None:
        return tables, {}
    small_files = applied[applied["rows"] < MIN_DISCLOSED_COUNT]
    aliases = {
        name: f"file {row + 1} of applied.tsv"
        for row, name in zip(small_files.index, small_files["file"], strict=True)
    }
    # Where two files have the same name, validated.tsv has the stem of the output instead.
    stems = {
        Path(path).stem: aliases[name]
        for path, name in zip(small_files["scores"], small_files["file"], strict=True)
    }
    replacements = {
        "file": stems | aliases,
        "scores": dict.fromkeys(small_files["scores"], "see applied.tsv"),
    }
    # The status counts of such a file would disclose the statuses of single rows.
    status_columns = applied.columns.difference(["file", "scores", "rows"])
    applied = applied.assign(
        **{
            name: applied[name].astype("Int64").mask(applied["rows"] < MIN_DISCLOSED_COUNT)
            for name in status_columns
        }
    )
    tables = {stem: table.replace(replacements) for stem, table in (tables | {"applied": applied}).items()}
    if "shift" in tables and "finding" in tables["shift"]:  # the reason may quote the file's path
        small_mask = tables["shift"]["file"].isin(aliases.values())
        tables["shift"].loc[small_mask, "finding"] = f"Not tested: it has under {MIN_DISCLOSED_COUNT} rows."
    return tables, aliases


def _remove_row_reference(note: str) -> str:
    """Remove the clause with which a reader's note identifies the first affected row, by name, value or number."""
    return re.sub(r", first .*", ".", note, flags=re.DOTALL)


def format_setting(value: Any) -> str:
    """Format `value` as inline YAML. Paths are reduced to the file name, because the report is shared."""
    if isinstance(value, Mapping):
        pairs = [f"{key}: {format_setting(item)}" for key, item in value.items() if item is not None]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_setting, value))}]"
    if isinstance(value, str):
        return Path(value).name if Path(value).is_absolute() or os.path.isfile(value) else value  # noqa: PTH113
    return "null" if value is None else str(value).lower()


def get_software_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed REPORTED_PACKAGES, by name."""
    distributions = {name: next(iter(metadata.distributions(name=name)), None) for name in REPORTED_PACKAGES}
    return {"Python": platform.python_version()} | {
        name: distribution.version for name, distribution in distributions.items() if distribution
    }


def render_template(name: str, **context: Any) -> str:
    """Return the HTML of the template file `name` in this package, with the variables `context`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": format_number, "setting": format_setting}
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return environment.get_template(name).render(max_table_rows=MAX_TABLE_ROWS, style=style, **context)


def render_report(analyses: Sequence[Mapping[str, Any]], claims: pd.DataFrame, seed: int) -> str:
    """Return the HTML for `analyses` (from `describe_analysis`), `claims` (from `evaluate_claims`) and the `seed`."""
    return render_template(
        "page.html",
        analyses=analyses,
        claims=claims.astype(object).fillna("").to_dict("records"),
        statuses=CLAIM_STATUSES,
        seed=seed,
        software=get_software_versions(),
    )
