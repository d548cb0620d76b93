"""Write the peaks and the windows of one shard of the contigs."""

from srsflow.kinds.selection_scan.regions.model_selection import open_genome
from srsflow.popgen.io.genes import read_genes
from srsflow.popgen.scan.detection.peak_tables import scan_contigs
from srsflow.popgen.scan.genome.gene_density import add_genes
from srsflow.popgen.scan.serialization import load_detectors, load_neutral_model
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
genome = open_genome(snakemake.input.genotypes, snakemake.input.contigs, settings)
shard, shard_count = int(snakemake.wildcards.shard), int(snakemake.wildcards.shard_count)
contig_slice = slice(
    shard * len(genome.contig_entries) // shard_count, (shard + 1) * len(genome.contig_entries) // shard_count
)
model, detectors = (
    load_neutral_model(snakemake.input.neutral_model).model,
    load_detectors(snakemake.input.detectors),
)
genes = None if model.layout.genic_fraction is None else read_genes(*snakemake.input.genes)
contigs = add_genes(genome.iterate_contigs(contig_slice), genes)
scan_result = scan_contigs(contigs, genome.sample, model.window_length, detectors)
write_table(scan_result.peaks, snakemake.output.peaks)
write_table(scan_result.windows, snakemake.output.windows)
