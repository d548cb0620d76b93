"""Merges the user's config with the default config, and validates it before any job starts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Any

from srsflow.errors import InputError, suggest_name
from srsflow.kinds.common.settings import KIND_NAMES, AnalysisSettings, load_settings_class
from srsflow.model.priors import validate_priors
from srsflow.popgen.statistics.settings import VcfSettings
from srsflow.settings.base import BaseSettings, InputFile, declare_setting, get_nested_types
from srsflow.settings.validation import validate_settings
from srsflow.utils.resources import WORKFLOW_ROOT, resolve_config_path
from srsflow.utils.seeds import derive_seed
from srsflow.utils.yaml_file import read_yaml
from srsflow.workflow.downloads import load_download_catalogue
from srsflow.workflow.inputs import find_producing_analysis, validate_input_paths
from srsflow.workflow.migration import drop_removed_keys
from srsflow.workflow.vcf_dependencies import list_vcf_dependencies

AnalysisEntry = dict[str, Any]  # the unvalidated keys and values of an analysis
# A name becomes a directory name, a wildcard and part of a cluster job's command line.
ANALYSIS_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
# Keys that describe a packaged analysis's data. They are dropped if the user replaces the data.
PROVENANCE_KEYS = ("source", "stand_in", "public_data", "claims")
# Keys that make a packaged analysis follow its paper. They are dropped if the user replaces the `table`.
PAPER_METHOD_KEYS = ("method", "grids", "repeats", "repeat_folds", "dependence")


class TopLevelSettings(BaseSettings):
    """The top level of a config."""

    run: list[str] | None = declare_setting(
        None,
        "The analyses to run. If left out: those that you give a `kind`, or else the default ones.",
        min_length=1,
    )
    analyses: dict[str, AnalysisEntry | None] = declare_setting(
        {}, "The analyses by name. Each writes to `results/<name>/`."
    )
    seed: int = declare_setting(1, "Every random choice derives from this and the analysis's name.")
    downloads: str = declare_setting(
        "resources/downloads",
        "The directory that `resources/downloads/` refers to. Its files are never changed or fetched again, so it "
        "may be shared and read-only.",
    )
    container: str = declare_setting(
        "srsflow.sif", "The image for `--sdm apptainer`. `make container` builds it."
    )


@dataclass(frozen=True)
class WorkflowConfig:
    """A validated config. `run` names the analyses to run."""

    run: list[str]
    # All defined analyses: an analysis in `run` may depend on one that is not.
    analyses: dict[str, AnalysisSettings]
    seed: int
    downloads: str
    container: str
    files: dict[str, list[str]]  # the input paths of each analysis
    warnings: list[str]  # from the migration of an earlier release's config

    def find_missing_downloads(self) -> dict[str, dict[str, str]]:
        """Return the catalogue entries whose files are not in the downloads directory, keyed by relative path."""
        directory = Path(self.downloads)
        return {
            name: origin
            for name, origin in load_download_catalogue().items()
            if not (directory / name).exists()
        }


def load_config(user_config: Mapping[str, Any], check_files: bool = True) -> WorkflowConfig:
    """Return `user_config` merged with the default config. Raise InputError if it is invalid.

    With `check_files`, each input of the analyses to run must exist, be downloadable or be an analysis's result.
    """
    default_config, top_level = (
        read_yaml(WORKFLOW_ROOT / "config" / "config.yaml"),
        validate_settings(TopLevelSettings, user_config, "config"),
    )
    entries = default_config["analyses"] | {
        name: _merge_entry(default_config["analyses"].get(name), _drop_paper_keys(name, entry or {}))
        for name, entry in top_level.analyses.items()
    }
    entries, warnings = drop_removed_keys(entries)
    # Without `run`, the analyses that the user defines replace the packaged ones.
    user_defined_names = [name for name, entry in top_level.analyses.items() if entry and "kind" in entry]
    run = top_level.run or user_defined_names or default_config["run"]
    for name in run:
        if name not in entries:
            raise InputError(f"config > run: there is no analysis '{name}'. {suggest_name(name, entries)}")
    downloads = str(Path(top_level.downloads).expanduser())
    analyses, input_paths = {}, {}
    for name, entry in entries.items():
        settings, files = _parse_entry(name, entry, derive_seed(top_level.seed, name), downloads)
        for file in files:
            if check_files and name in run and not find_producing_analysis(file, entries):
                _validate_input_file(Path(file), Path(downloads), f"config > analyses > {name}")
        if isinstance(settings, VcfSettings) and settings.vcfs:
            files += list_vcf_dependencies(settings.vcfs, settings.ancestral, downloads)
        analyses[name], input_paths[name] = settings, files
    validate_input_paths(input_paths, run)
    return WorkflowConfig(
        list(dict.fromkeys(run)),
        analyses,
        top_level.seed,
        downloads,
        top_level.container,
        input_paths,
        warnings,
    )


def _merge_entry(packaged: AnalysisEntry | None, entry: AnalysisEntry) -> AnalysisEntry:
    """Return `entry` if it has a `kind`, and otherwise `packaged` with the keys of `entry` overridden."""
    if "kind" in entry or packaged is None:
        return entry
    if "method" in packaged and entry.get("table", packaged["table"]) != packaged["table"]:
        packaged = {key: value for key, value in packaged.items() if key not in PAPER_METHOD_KEYS}
    fields = load_settings_class(packaged["kind"]).get_fields()
    changed_fields = [fields[key] for key in entry if key in fields and entry[key] != packaged.get(key)]
    if any(map(_is_data_key, changed_fields)):
        packaged = {key: value for key, value in packaged.items() if key not in PROVENANCE_KEYS}
    return packaged | entry


def _drop_paper_keys(name: str, entry: AnalysisEntry) -> AnalysisEntry:
    """Return `entry` without the method and provenance of the analysis `name` of paper.yaml, if it has another table.

    Snakemake merges paper.yaml with a later config file, so an overridden `table` arrives with the paper's other keys.
    """
    if entry.get("method") != "paper":
        return entry
    paper = read_yaml(WORKFLOW_ROOT / "config" / "paper.yaml")["analyses"].get(name, {})
    if "method" not in paper or Path(str(entry.get("table"))).name == Path(paper["table"]).name:
        return entry
    inherited_keys = [
        key for key in (*PAPER_METHOD_KEYS, *PROVENANCE_KEYS) if entry.get(key) == paper.get(key)
    ]
    return {key: value for key, value in entry.items() if key not in inherited_keys}


def _is_data_key(key: Field) -> bool:
    return key.metadata.get("chooses_data", InputFile in get_nested_types(key.type))


def _parse_entry(
    name: str, entry: AnalysisEntry, seed: int, downloads: str
) -> tuple[AnalysisSettings, list[str]]:
    """Return the validated settings of the analysis `name`, and the paths of its input files."""
    location = f"config > analyses > {name}"
    if not ANALYSIS_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"{location}: the name becomes a directory name, so use up to 64 letters, digits, '_' and '-', "
            "starting with a letter or digit."
        )
    kind = str(entry.get("kind", ""))
    if kind not in KIND_NAMES:
        problem = f"there is no kind '{kind}'" if kind else "the key 'kind' is missing"
        raise InputError(f"{location}: {problem}. {suggest_name(kind, KIND_NAMES)}")
    if "seed" in entry:
        raise InputError(
            f"{location}: 'seed' goes at the top level of the config, and applies to all analyses."
        )
    files: list[str] = []

    def register_file(path: str) -> str:
        files.append(resolve_config_path(path, downloads))
        return files[-1]

    settings = validate_settings(load_settings_class(kind), entry | {"seed": seed}, location, register_file)
    claim_sets = [path.stem for path in (WORKFLOW_ROOT / "config" / "claims").glob("*.yaml")]
    if (claims := settings.claims) and claims not in claim_sets:
        raise InputError(
            f"{location} > claims: there are no claims '{claims}'. {suggest_name(claims, claim_sets)}"
        )
    if priors := settings.priors:
        try:
            if not all(0 < prior < 1 for prior in priors.values()):
                raise InputError(f"each prior must be above 0 and below 1, but priors={priors}.")
            validate_priors(priors, settings.get_configured_classes() or list(priors))
        except InputError as error:
            raise InputError(f"{location} > priors: {error}") from None
    return settings, files


def _validate_input_file(file: Path, downloads: Path, location: str) -> None:
    if re.search("[{}]", str(file)):
        raise InputError(
            f"{location}: Snakemake interprets the braces in '{file}' as a wildcard. Rename the file."
        )
    if file.exists() or (
        file.is_relative_to(downloads) and str(file.relative_to(downloads)) in load_download_catalogue()
    ):
        return
    sibling_names = [path.name for path in file.parent.glob("[!.]*") if path.is_file()]
    hint = suggest_name(file.name, sibling_names) if sibling_names else ""
    base_hint = "" if file.is_absolute() else f" (paths start from {Path.cwd()})"
    raise InputError(f"{location}: there is no file '{file}'{base_hint}. {hint}".strip())


def select_rule_settings(
    settings: AnalysisSettings, rule: str, requested: Iterable[str | type[BaseSettings]]
) -> AnalysisSettings:
    """Return `settings` restricted to the `requested` keys and sections, and the keys that are `read_by` `rule`."""
    keys = {key for item in requested for key in ([item] if isinstance(item, str) else item.get_fields())}
    rule_keys = {key for key, item in settings.get_fields().items() if item.metadata.get("read_by") == rule}
    return settings.select_keys({"kind", *keys, *rule_keys})
