"""Compute AUCs and error rates on the test replicates, and the SRS and missing attributes by source of sites."""

import pandas as pd

from srsflow.kinds.selection_scan.kind import get_default_priors, join_site_scores
from srsflow.kinds.selection_scan.sites.counts import (
    count_sites,
    merge_counts,
    summarise_by_source,
    summarise_by_srs,
)
from srsflow.kinds.selection_scan.sites.evaluate import compute_positive_rates, compute_roc_tables
from srsflow.kinds.selection_scan.sites.prediction import add_prediction_flags
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
sites = add_prediction_flags(join_site_scores(data, pd.read_parquet(snakemake.input.scores)))
training, test = data.frame.query("set == 'train'"), sites.query("set == 'test'")
metrics, curves = compute_roc_tables(training, test, data.classes, settings.seed)
write_table(metrics, snakemake.output.metrics)
write_table(curves, snakemake.output.curves)
priors = settings.priors or get_default_priors(data.classes)
write_table(compute_positive_rates(test, priors), snakemake.output.calls_by_frequency)
counts = merge_counts(
    count_sites(sites, data.attributes, sites["source"]), *map(pd.read_parquet, snakemake.input.scan_counts)
)
write_table(counts, snakemake.output.counts)
write_table(summarise_by_source(counts), snakemake.output.sources)
write_table(summarise_by_srs(counts), snakemake.output.missing_by_srs)
