"""Assign rows to each fit and set, as the analysis's kind defines."""

from srsflow.evaluation.leakage import validate_split
from srsflow.kinds.common.interface import load_kind
from srsflow.tables.dataset import Dataset
from srsflow.tables.write import write_table
from srsflow.utils.seeds import derive_seed
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
data = Dataset.read_parquet(snakemake.input.data)
split = load_kind(settings.kind).split_dataset(data, settings, derive_seed(settings.seed, "split"))
validate_split(data, split)
write_table(split, snakemake.output.split)
