"""Bit-pack one VCF's genotypes by contig, and write their index."""

from srsflow.kinds.selection_scan.regions.model_selection import open_vcf
from srsflow.popgen.io.region import Region
from srsflow.popgen.scan.genome.cleaning import MAX_UNCLEANED_HAPLOTYPES
from srsflow.popgen.scan.genome.packing import pack_genotypes
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
reader = open_vcf(snakemake.input.vcf, settings)
regions = [Region.parse_string(text, reader.contig_lengths) for text in settings.region] or [Region()]
pack_genotypes(
    reader, regions, snakemake.output.genotypes, snakemake.output.contigs, MAX_UNCLEANED_HAPLOTYPES
)
