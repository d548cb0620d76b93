"""Merge the shards' site tables and record status counts."""

from srsflow.popgen.statistics.output import write_status_counts
from srsflow.popgen.statistics.shards import merge_shards, merge_status_counts
from srsflow.popgen.statistics.status_counts import report_status_counts
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
status_counts = merge_status_counts(snakemake.input.summaries, settings)
report_status_counts(status_counts, ", ".join(settings.vcfs))
merge_shards(snakemake.input.sites, snakemake.output.sites)
write_status_counts(status_counts, snakemake.output.account)
