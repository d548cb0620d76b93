"""Plot the genome-wide evidence, the top regions, the power and the neutral model."""

import pandas as pd

from srsflow.figures.style import save_plots
from srsflow.kinds.selection_scan.kind import format_vcf_credit
from srsflow.kinds.selection_scan.regions.figures import build_region_plots
from srsflow.kinds.selection_scan.summary import ScanSummary
from srsflow.popgen.io.genes import read_genes
from srsflow.workflow.job import start_job

settings, inputs = start_job(snakemake), snakemake.input
regions, windows, curves = (
    pd.read_parquet(path) for path in (inputs.ranked_regions, inputs.windows, inputs.curves)
)
summary = ScanSummary.from_table(pd.read_table(inputs.summary, dtype=str, keep_default_na=False))
genes = read_genes(settings.genes) if settings.genes else None
plots = build_region_plots(windows, regions, genes, pd.read_table(inputs.power), curves, summary)
save_plots(plots, snakemake.output, format_vcf_credit(settings))
