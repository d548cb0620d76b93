"""Write the ranked regions, the candidates, the power and the scan's diagnostic tables."""

import pandas as pd

from srsflow.kinds.selection_scan.regions.model_selection import (
    NeutralFitReport,
    build_size_table,
    open_genome,
)
from srsflow.kinds.selection_scan.regions.tables import (
    add_detector_check,
    annotate_regions,
    apply_empirical_ranking,
    concatenate_parquet_files,
    create_empty_tables,
    load_null_distributions,
    rank_regions,
    summarise_cleaning,
    write_bed,
)
from srsflow.popgen.scan.genome.cleaning import drop_artifact_peaks
from srsflow.popgen.scan.null_model.goodness_of_fit import FIT_CHECK_COLUMNS
from srsflow.popgen.scan.serialization import load_neutral_model
from srsflow.tables.write import write_table
from srsflow.workflow.job import start_job

settings, inputs, outputs = start_job(snakemake), snakemake.input, snakemake.output
fit_report = NeutralFitReport.read_json(inputs.fit)
region_tables, curves = create_empty_tables(fit_report), pd.DataFrame({"curve": []})
if fit_report.model_directory_name:
    model, held_out_replicates = (
        load_neutral_model(*inputs.neutral_model).model,
        pd.read_parquet(*inputs.held_out),
    )
    artifacts = pd.read_table(inputs.artifacts, dtype={"chrom": str}, keep_default_na=False)
    masked_artifacts = artifacts[:0] if settings.keep_artifacts else artifacts
    windows = concatenate_parquet_files(inputs.windows)
    fit_report = add_detector_check(fit_report, windows)
    region_tables = rank_regions(
        fit_report,
        model,
        load_null_distributions(inputs.null),
        held_out_replicates,
        drop_artifact_peaks(concatenate_parquet_files(inputs.peaks), masked_artifacts),
        windows,
        settings,
    )
    genome = open_genome(inputs.genotypes, inputs.contigs, settings)
    region_tables = apply_empirical_ranking(region_tables, fit_report, genome, windows, masked_artifacts)
    region_tables.summary.update(
        summarise_cleaning(pd.read_table(inputs.excluded_samples), artifacts, settings.keep_artifacts)
    )
    region_tables = annotate_regions(region_tables, settings.genes, next(iter(inputs.points), None))
    curves = pd.concat([build_size_table(model), pd.DataFrame(fit_report.curves)])
write_table(region_tables.regions, outputs.regions)
write_table(region_tables.candidates, outputs.candidates)
write_bed(region_tables.candidates, outputs.bed)
write_table(region_tables.power, outputs.power)
write_table(pd.DataFrame(fit_report.fit_checks, columns=FIT_CHECK_COLUMNS), outputs.model_fit)
write_table(
    pd.DataFrame({"item": list(region_tables.summary), "value": map(str, region_tables.summary.values())}),
    outputs.scan_summary,
)
write_table(
    pd.DataFrame(fit_report.status_counts.items(), columns=["outcome", "count"]), outputs.scanned_records
)
write_table(region_tables.regions, outputs.ranked_regions)
write_table(region_tables.windows, outputs.windows)
write_table(curves, outputs.curves)
