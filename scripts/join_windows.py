"""Merge the shards' window tables, and plot the result."""

from srsflow.figures.statistics import plot_windows, read_windows
from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan.kind import format_vcf_credit
from srsflow.popgen.statistics.api import ALL_SAMPLES_LABEL
from srsflow.popgen.statistics.shards import merge_shards
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
merge_shards(snakemake.input.windows, snakemake.output.windows, "start")
figure = plot_windows(read_windows(snakemake.output.windows), settings.target or ALL_SAMPLES_LABEL)
save_plot(figure, snakemake.output.window_statistics, format_vcf_credit(settings))
