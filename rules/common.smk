# The validated config, and the helpers that rules are written with. See docs/architecture.md.

import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from srsflow.errors import InputError
from srsflow.kinds.common.settings import KIND_NAMES
from srsflow.utils.source_hash import compute_source_hash, find_module_file
from srsflow.workflow import snakemake_internals
from srsflow.workflow.config import load_config, select_rule_settings
from srsflow.utils.yaml_file import validate_config_file
from srsflow.workflow.console import ConsoleFilter
from srsflow.workflow.inputs import compute_content_hash, find_producing_analysis, add_apptainer_binds
from srsflow.workflow.job import collect_job_errors
from srsflow.workflow.locks import acquire_run_lock, record_lock_owner
from srsflow.utils.resources import WORKFLOW_ROOT, resolve_config_path
from srsflow.workflow.fork_server import run_script
from srsflow.workflow.termination import cancel_slurm_jobs, install_stop_handler, stop_requested

RUN_OPTIONS = snakemake_internals.get_run_options(workflow)

try:
    # As a module, the config files are the outer workflow's, whose rules may create the input files.
    IS_STANDALONE = Path(workflow.basedir).resolve() == WORKFLOW_ROOT
    for config_file in RUN_OPTIONS.config_files if IS_STANDALONE else []:
        validate_config_file(config_file)
    CONFIG = load_config(config, check_files=IS_STANDALONE)
except InputError as error:
    sys.exit(f"Error: {error}")

if RUN_OPTIONS.is_main_process:  # every cluster job parses the config again
    for warning in CONFIG.warnings:
        logger.warning(warning)

if IS_STANDALONE and RUN_OPTIONS.is_main_process:
    RUN_LOCK = acquire_run_lock()
    install_stop_handler()
    snakemake_internals.log_group_error_messages()
    if not (RUN_OPTIONS.is_dry_run or RUN_OPTIONS.is_verbose):
        snakemake_internals.add_console_filter(ConsoleFilter())

# The rules use no path variables, and the name of a user's file may contain <text>.
snakemake_internals.disable_path_variables(workflow)

START_TIME = time.time()
ANALYSES = CONFIG.analyses
USER_INPUT_PATHS = {
    file for files in CONFIG.files.values() for file in files if not find_producing_analysis(file, ANALYSES)
}
PUBLISHED_PATHS = {name: [f"results/{name}/data.parquet"] for name in CONFIG.run}


def configure_container():
    """With `--sdm apptainer`, bind the inputs and return the image. Otherwise return None."""
    if not RUN_OPTIONS.uses_apptainer:
        return None
    if "://" not in CONFIG.container and not Path(CONFIG.container).exists():
        sys.exit(f"Error: there is no image {CONFIG.container}. Run `make container`, or set `container`.")
    if CONFIG.find_missing_downloads():
        Path(CONFIG.downloads).mkdir(parents=True, exist_ok=True)
    input_paths = [path for paths in CONFIG.files.values() for path in paths]
    bind_paths = [WORKFLOW_ROOT, CONFIG.downloads, "results", *input_paths]
    try:
        snakemake_internals.update_apptainer_arguments(
            workflow, lambda arguments: add_apptainer_binds(arguments, bind_paths)
        )
    except InputError as error:
        sys.exit(f"Error: {error}")
    return CONFIG.container


def match_names(names):
    """Return a wildcard constraint that matches exactly `names`, and nothing if `names` is empty."""
    return "|".join(map(re.escape, names)) or "(?!)"


def match_kinds(*kinds):
    """Return the constraint on `analysis` that restricts a rule to the analyses of `kinds`."""
    return match_names(name for name in ANALYSES if ANALYSES[name].kind in kinds)


def resolve_resource(path):
    """Return the input for `path`: packaged data under resources/, or a public file under resources/downloads/."""
    return local(resolve_config_path(path, CONFIG.downloads))


def get_input_files(key):
    """Return an input function that gives the path or paths in the analysis's setting `key`."""

    def convert_to_input(path):  # `local` exempts the path from a module's prefix
        return path if find_producing_analysis(path, ANALYSES) else local(path)

    def get_input_paths(wildcards):
        value = getattr(ANALYSES[wildcards.analysis], key) or []
        return convert_to_input(value) if isinstance(value, str) else list(map(convert_to_input, value))

    return get_input_paths


def compute_input_hashes(inputs):
    """Return the hashes of the user's and packaged files in `inputs`. Modification times suffice for results."""
    return [
        compute_content_hash(path)
        for path in inputs
        if path in USER_INPUT_PATHS or "results" not in Path(path).parts
    ]


def build_job_param(script, *keys, hash_kind_module=False, private_outputs=()):
    """Return the `job` param of `script`: its settings, and hashes of its code and inputs. A change reruns it.

    `keys` are the names, or classes such as TableSettings, of the settings that the script reads. It gets no others.
    `hash_kind_module` adds the `kind` module of the analysis to the code hash.
    `private_outputs` names the outputs that have one row per subject, besides Parquet files and the figures' tables.
    """

    # Snakemake does not track a param function that has an explicit `input` argument.
    def compute_param(wildcards, **arguments):
        name = wildcards.get("analysis")
        settings = select_rule_settings(ANALYSES[name], script, keys) if name else None
        kind_files = [find_module_file(f"srsflow.kinds.{settings.kind}.kind")] if hash_kind_module else []
        return {
            "settings": settings,
            "code": compute_source_hash(WORKFLOW_ROOT / "scripts" / f"{script}.py", *kind_files),
            "inputs": compute_input_hashes(arguments["input"]),
            "private_outputs": private_outputs,
        }

    return compute_param


def build_summary_job_param(script):
    """Return the `job` param of `script`, which summarises all analyses of the run."""
    analyses = {name: ANALYSES[name] for name in CONFIG.run}
    kind_files = {find_module_file(f"srsflow.kinds.{settings.kind}.kind") for settings in analyses.values()}
    return lambda wildcards, **arguments: {
        "settings": SimpleNamespace(analyses=analyses, seed=CONFIG.seed),
        "code": compute_source_hash(WORKFLOW_ROOT / "scripts" / f"{script}.py", *kind_files),
        "inputs": compute_input_hashes(arguments["input"]),
        "private_outputs": (),
    }


def request_resources(memory_mb, runtime_minutes, mb_per_input_mb=20):
    """Return the cluster resources `mem_mb` and `runtime`. Both double with each retry.

    The memory is `memory_mb` plus `mb_per_input_mb` for each megabyte of input, and the runtime is `runtime_minutes`.
    """

    def compute_memory_mb(wildcards, input, attempt):
        # Later steps of a group have no input yet; the group gets the maximum over its steps.
        input_bytes = sum(Path(path).stat().st_size for path in input if Path(path).exists())
        return int(memory_mb + mb_per_input_mb * input_bytes / 1e6) * 2 ** (attempt - 1)

    return {
        "mem_mb": compute_memory_mb,
        "runtime": lambda wildcards, attempt: runtime_minutes * 2 ** (attempt - 1),
    }


def limit_threads(max_threads):
    """Return a `threads` function: one per 100 kB of `input.data`, up to `max_threads`. More would be idle."""

    def compute_thread_count(wildcards, input):
        data = Path(input.data)
        return min(max_threads, 1 + data.stat().st_size // 100_000) if data.exists() else max_threads

    return compute_thread_count


def add_report_labels(path, subcategory, name, **options):
    """Return the output `path`, marked for Snakemake's report under `subcategory` with the label `name`."""
    label = {"name": name.replace("_", " ")}
    return report(path, category="{analysis}", subcategory=subcategory, labels=label, **options)


def declare_tables(*stems):
    """Return the outputs tables/<stem>.tsv, keyed by `stems`. Snakemake's report embeds them."""
    return {
        stem: add_report_labels(f"results/{{analysis}}/tables/{stem}.tsv", "Tables", stem) for stem in stems
    }


def declare_figures(*stems, private=False):
    """Return the outputs figures/<stem>.png, keyed by `stems`, with the PDF and TSV that `save_plot` writes.

    Set `private` for a private `Plot`, to keep it out of Snakemake's report.
    """
    outputs = {}
    for stem in stems:
        base = f"results/{{analysis}}/figures/{stem}"
        outputs[stem] = f"{base}.png" if private else add_report_labels(f"{base}.png", "Figures", stem)
        outputs |= {f"{stem}_{suffix}": f"{base}.{suffix}" for suffix in ("pdf", "tsv")}
    return outputs


def declare_figure_directory(name, private=False):
    """Return the output directory figures/<name>, for figures whose number depends on the data.

    `private` is as for `declare_figures`.
    """
    output_directory = directory(f"results/{{analysis}}/figures/{name}")
    if private:
        return output_directory
    return add_report_labels(output_directory, "Figures", name + " {stem}", patterns=["{stem}.png"])


def publish_outputs(kind, *rules, condition=lambda settings: True):
    """Add the outputs of `rules` to the run and its report.

    Applies to each analysis of `kind`, or of any kind if None, for which `condition(settings)` is true.
    """
    for name in CONFIG.run:
        if kind in (None, ANALYSES[name].kind) and condition(ANALYSES[name]):
            paths = [path for rule in rules for path in rule.output]
            # These paths already have a module's prefix.
            PUBLISHED_PATHS[name] += [local(str(path).replace("{analysis}", name)) for path in paths]


def get_published_paths():
    """Return the paths that `publish_outputs` has registered."""
    return [path for paths in PUBLISHED_PATHS.values() for path in paths]
