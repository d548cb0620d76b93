"""Write the HTML report and its text summary."""

from pathlib import Path

from srsflow.kinds.common.interface import load_kind
from srsflow.report.headlines import format_headlines
from srsflow.report.page import describe_analysis, render_report
from srsflow.report.results import collect_results
from srsflow.tables.results import read_result_table
from srsflow.utils.files import write_atomically
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
run = collect_results(settings.analyses, snakemake.input.results)
analyses = [describe_analysis(results, load_kind(results.settings.kind)) for results in run]
claims = read_result_table(Path(snakemake.input.claims))
with write_atomically(snakemake.output.page) as temporary_path:
    temporary_path.write_text(render_report(analyses, claims, settings.seed), encoding="utf-8")
with write_atomically(snakemake.output.summary) as temporary_path:
    temporary_path.write_text(format_headlines(analyses), encoding="utf-8")
