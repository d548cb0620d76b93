"""Write the packed genome without relatives, outliers, inversions and duplications, and the tables that list them."""

from srsflow.kinds.selection_scan.regions.model_selection import open_genome
from srsflow.kinds.selection_scan.validation import validate_linkage
from srsflow.popgen.scan.genome.cleaning import clean_genome
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, outputs = start_job(snakemake), snakemake.output
genome = open_genome(snakemake.input.genotypes, snakemake.input.contigs, settings)
validate_linkage(genome, settings)
result = clean_genome(
    genome, outputs.genotypes, outputs.contigs, settings.keep_all_samples, settings.keep_artifacts
)
write_table(result.exclusions, outputs.excluded_samples)
write_table(result.artifacts, outputs.artifacts)
