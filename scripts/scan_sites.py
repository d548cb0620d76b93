"""Score every site of the VCFs, and write the figures' data."""

from srsflow.kinds.common.training import get_model_path
from srsflow.kinds.selection_scan.kind import FIT_NAME
from srsflow.kinds.selection_scan.sites.prediction import scan_sites
from srsflow.model.serialization import load_model
from srsflow.popgen.statistics.scale import Scale
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

start_job(snakemake)
model, scale = (
    load_model(get_model_path(snakemake.input.models, FIT_NAME)),
    Scale.read_json(snakemake.input.scale),
)
scan_result = scan_sites(snakemake.input.statistics, model, scale, snakemake.output.sites, snakemake.threads)
write_table(scan_result.counts, snakemake.output.counts)
write_table(scan_result.plot_data, snakemake.output.points)
