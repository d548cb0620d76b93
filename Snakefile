import sys
from importlib.util import find_spec

from snakemake.utils import min_version

min_version("9.27")

if find_spec("srsflow") is None:
    sys.exit(
        "Error: this workflow needs the srsflow package beside Snakemake. Install it with\n"
        f"  {sys.executable} -m pip install '{workflow.current_basedir}'\n"
        "or run `make` in that directory, which creates a virtual environment."
    )


include: "rules/common.smk"


# This directive applies only to the rules that follow it.
container: configure_container()


# The report shows each analysis's figures in this order.
include: "rules/prepare.smk"
include: "rules/model.smk"


for kind in KIND_NAMES:

    include: f"rules/{kind}.smk"


include: "rules/new_rows.smk"
include: "rules/statistics.smk"
include: "rules/diagnostics.smk"
include: "rules/report.smk"


onstart:
    has_local_jobs = snakemake_internals.has_local_executor(workflow)
    record_lock_owner(has_local_jobs)
    install_stop_handler(has_local_jobs)
    if has_local_jobs:
        snakemake_internals.set_script_runner(run_script)


onsuccess:
    if (findings := Path("results/findings.txt")).exists() and findings.stat().st_mtime >= START_TIME:
        logger.info(f"\n{findings.read_text(encoding='utf-8')}")
        logger.info(f"The report is {Path('results/report.html').resolve()}")


onerror:
    if stop_requested.is_set():
        if job_name := snakemake_internals.get_slurm_job_name(workflow):
            cancel_slurm_jobs(job_name)
        logger.warning("The run was stopped by a signal. Run the same command to resume it.")
    else:
        # Repeat the causes last: Snakemake's messages follow them, and on a cluster they are only in the logs.
        print(*collect_job_errors(START_TIME, Path("results")), sep="\n", file=sys.stderr)


rule all:
    default_target: True
    input:
        "results/report.html",
        "results/claims.tsv",
