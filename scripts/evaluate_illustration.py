"""Write the Gaussians' parameters, each point's scores, and the scores by region."""

import pandas as pd

from srsflow.kinds.illustration.evaluate import join_point_scores, summarise_regions
from srsflow.kinds.illustration.kind import build_gaussian_table
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

parameters = build_gaussian_table(start_job(snakemake))
points = join_point_scores(
    Dataset.read_parquet(snakemake.input.data), pd.read_parquet(snakemake.input.scores)
)
write_table(parameters, snakemake.output.gaussians)
write_table(points, snakemake.output.points)
write_table(summarise_regions(points, parameters), snakemake.output.regions)
