"""Write the held-out simulations of a scan that does not classify sites, as the report's Dataset."""

import pandas as pd

from srsflow.kinds.selection_scan.kind import build_region_dataset
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
build_region_dataset(pd.read_parquet(*snakemake.input.held_out), settings).write_parquet(
    snakemake.output.data
)
