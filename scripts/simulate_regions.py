"""Write the tracks of a batch of simulated regions, with and without selection."""

from srsflow.popgen.scan.detection.replicates import simulate_replicates
from srsflow.popgen.scan.serialization import load_neutral_model, save_replicates
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
replicate_indices = range(int(snakemake.wildcards.first), int(snakemake.wildcards.stop))
model = load_neutral_model(snakemake.input.neutral_model).model
save_replicates(simulate_replicates(model, replicate_indices, settings.seed), snakemake.output.replicates)
