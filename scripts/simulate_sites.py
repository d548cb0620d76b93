"""Write one batch's unstandardised simulated sites, and its partial sums for the neutral scales."""

from srsflow.kinds.selection_scan.sites.simulation import simulate_batch
from srsflow.popgen.statistics.shards import VcfProfile
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
vcf_profile = (
    VcfProfile.read_json(*snakemake.input.vcf_profile) if snakemake.input.vcf_profile else VcfProfile()
)
replicate_indices = range(int(snakemake.wildcards.first), int(snakemake.wildcards.stop))
sites, scales = simulate_batch(settings, vcf_profile, replicate_indices)
write_table(sites, snakemake.output.sites)
for scale_name, scale in scales.items():
    scale.write_json(snakemake.output[scale_name])
