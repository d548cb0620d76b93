"""Write the user's feature table as a Dataset, with the main split and its selected features."""

from pathlib import Path

from srsflow.kinds.biomarkers.kind import add_main_split
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = add_main_split(read_features(Path(snakemake.input.table), settings), settings)
data.add_attribution(settings.source, settings.stand_in).write_parquet(snakemake.output.data)
