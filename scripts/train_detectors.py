"""Train a detector for sweeps and one for balancing selection, and evaluate them on the held-out replicates."""

import pandas as pd

from srsflow.popgen.scan.detection.detector import train_detector
from srsflow.popgen.scan.detection.peak_tables import evaluate_replicates
from srsflow.popgen.scan.detection.replicates import split_replicates
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES
from srsflow.popgen.scan.serialization import load_replicates, save_detectors
from srsflow.tables.write import write_table
from srsflow.utils.seeds import derive_seed
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
detectors, evaluations = {}, []
for selection_type in SELECTION_TYPES:
    training, test = split_replicates(load_replicates(snakemake.input.replicates, selection_type))
    detectors[selection_type.name] = train_detector(
        selection_type, training, derive_seed(settings.seed, selection_type.name)
    )
    evaluations.append(evaluate_replicates(selection_type, detectors[selection_type.name], test))
save_detectors(detectors, snakemake.output.detectors)
write_table(pd.concat(evaluations, ignore_index=True), snakemake.output.held_out)
