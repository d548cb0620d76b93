"""Write the status of each claim of the run's analyses."""

from pathlib import Path

from srsflow.report.claim import read_claims
from srsflow.report.claim_evaluation import evaluate_claims
from srsflow.report.results import collect_results
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

run = collect_results(start_job(snakemake).analyses, snakemake.input.results)
claim_sets = {path.stem: read_claims(path) for path in map(Path, snakemake.input.claims)}
write_table(evaluate_claims(claim_sets, run), snakemake.output.claims)
