"""Write the VCFs' sample sizes and the mode in which their statistics are computed."""

from srsflow.popgen.statistics.shards import profile_vcfs
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
profile_vcfs(snakemake.input.vcfs, settings).write_json(snakemake.output.vcf_profile)
