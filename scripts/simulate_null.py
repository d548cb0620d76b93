"""Write the evidence at the peaks of a batch of simulated neutral sequence."""

from srsflow.popgen.scan.detection.significance import simulate_null_peaks
from srsflow.popgen.scan.serialization import load_detectors, load_neutral_model, save_arrays
from srsflow.utils.seeds import derive_seed
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
first, stop = int(snakemake.wildcards.first), int(snakemake.wildcards.stop)
model, detectors = (
    load_neutral_model(snakemake.input.neutral_model).model,
    load_detectors(snakemake.input.detectors),
)
evidence, length = simulate_null_peaks(
    model, detectors, stop - first, derive_seed(settings.seed, "null", first)
)
save_arrays(evidence | {"length": length}, snakemake.output.peaks)
