"""Write the simulated sites as a Dataset and as a TSV file, and the scale for the VCFs' statistics."""

import pandas as pd

from srsflow.kinds.selection_scan.kind import build_site_dataset, build_training_site_table
from srsflow.popgen.statistics.scale import Scale
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
training, vcf_size = (
    Scale.pool_scales(map(Scale.read_json, snakemake.input[scale_name]))
    for scale_name in ("train", "vcf_size")
)
sites = pd.concat(map(pd.read_parquet, snakemake.input.sites), ignore_index=True)
data = build_site_dataset(sites, training, vcf_size, settings)
data.write_parquet(snakemake.output.data)
write_table(build_training_site_table(data), snakemake.output.training_sites)
(vcf_size if vcf_size.sums else training).write_json(snakemake.output.scale)
