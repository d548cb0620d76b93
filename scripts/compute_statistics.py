"""Compute the unstandardised selection statistics of one shard of one VCF."""

from srsflow.popgen.simulation.scenario import resolve_recombination_rate
from srsflow.popgen.statistics.shards import VcfProfile, compute_shard
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
shard, recombination_rate, outputs = (
    int(snakemake.wildcards.shard),
    resolve_recombination_rate(settings),
    snakemake.output,
)
vcf_profile, output_paths = (
    VcfProfile.read_json(snakemake.input.vcf_profile),
    [outputs.sites, outputs.windows, outputs.summary],
)
compute_shard(
    snakemake.input.vcf, shard, settings, vcf_profile, recombination_rate, output_paths, snakemake.threads
)
