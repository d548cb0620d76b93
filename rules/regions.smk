# The regions of a `selection_scan`. Simulations are stored in the directory of their neutral model. The checkpoint
# selects the model, so a VCF that is compatible with an earlier model reuses its simulations.


include: "regions_common.smk"


rule pack_genotypes:
    """Bit-pack one VCF's genotypes, so that the VCF is parsed only once."""
    input:
        vcf=lambda wildcards: local(SCANS[wildcards.analysis].vcfs[int(wildcards.vcf)]),
        samples=get_input_files("samples"),
        mask=get_input_files("mask"),
        vcf_dependencies=lambda wildcards: VCF_DEPENDENCIES[wildcards.analysis],
    output:
        genotypes="results/{analysis}/regions/genotypes/{vcf}.bits",
        contigs="results/{analysis}/regions/genotypes/{vcf}.json",
    log:
        "results/{analysis}/logs/pack_genotypes/{vcf}.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
        vcf=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=2000, runtime_minutes=60, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "pack_genotypes",
            *(
                "samples",
                "ancestral",
                "mask",
                "region",
                "unphased",
                "inbred",
                "missing_as_ref",
                *DEMOGRAPHY_KEYS,
            ),
            private_outputs=["genotypes", "contigs"],
        ),
    script:
        "../scripts/pack_genotypes.py"


rule clean_genotypes:
    """Leave out relatives and outliers among the samples, and inversions and duplications along the genome."""
    input:
        genotypes=get_packed_paths("bits"),
        contigs=get_packed_paths("json"),
        mask=get_input_files("mask"),
        maps=get_input_files("map"),
    output:
        **declare_tables("artifacts"),
        genotypes=f"{CLEANED_PREFIX}.bits",
        contigs=f"{CLEANED_PREFIX}.json",
        excluded_samples="results/{analysis}/tables/excluded_samples.tsv",
    log:
        "results/{analysis}/logs/clean_genotypes.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=2000, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "clean_genotypes",
            *("keep_all_samples", "keep_artifacts", "vcfs", "sites", "populations", *GENOME_KEYS),
            private_outputs=["genotypes", "contigs", "excluded_samples"],
        ),
    script:
        "../scripts/clean_genotypes.py"


checkpoint fit_neutral_model:
    """Fit a neutral model to the genome, or reuse a compatible one, and test its goodness of fit."""
    input:
        genotypes=[f"{CLEANED_PREFIX}.bits"],
        contigs=[f"{CLEANED_PREFIX}.json"],
        mask=get_input_files("mask"),
        maps=get_input_files("map"),
        demography=get_input_files("demography"),
        genes=get_input_files("genes"),
    output:
        fit="results/{analysis}/regions/fit.json",
        neutral_demography="results/{analysis}/neutral_model.yaml",
    log:
        "results/{analysis}/logs/fit_neutral_model.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=2000, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "fit_neutral_model",
            *("seed", "vcfs", "sites", "scan_window", "mutation_rate", "recombination_rate", "genes"),
            *(*GENOME_KEYS, *DEMOGRAPHY_KEYS),
        ),
    script:
        "../scripts/fit_neutral_model.py"


rule simulate_regions:
    """Simulate a batch of regions with and without selection, with the VCF's data properties."""
    input:
        neutral_model=f"{MODEL_DIRECTORY}/neutral.npz",
    output:
        replicates=temp(f"{MODEL_DIRECTORY}/replicates/{{first}}-{{stop}}.npz"),
    log:
        "results/{analysis}/logs/simulate_regions/{model}.{first}-{stop}.log",
    wildcard_constraints:
        first=r"\d+",
        stop=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param("simulate_regions", "seed"),
    script:
        "../scripts/simulate_regions.py"


rule train_detectors:
    """Train the detectors, and evaluate them on held-out replicates."""
    input:
        replicates=lambda wildcards: [
            f"{MODEL_DIRECTORY}/replicates/{batch}.npz"
            for batch in format_batch_ranges(
                SCANS[wildcards.analysis].sweep_replicates, REPLICATE_BATCH_SIZE
            )
        ],
    output:
        detectors=f"{MODEL_DIRECTORY}/detectors.npz",
        held_out=f"{MODEL_DIRECTORY}/held_out.parquet",
    log:
        "results/{analysis}/logs/train_detectors/{model}.log",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30, mb_per_input_mb=3),
    params:
        job=build_job_param("train_detectors", "seed", "sweep_replicates"),
    script:
        "../scripts/train_detectors.py"


rule simulate_null:
    """Scan a batch of neutral simulations."""
    input:
        neutral_model=f"{MODEL_DIRECTORY}/neutral.npz",
        detectors=f"{MODEL_DIRECTORY}/detectors.npz",
    output:
        peaks=f"{MODEL_DIRECTORY}/null/{{first}}-{{stop}}.npz",
    log:
        "results/{analysis}/logs/simulate_null/{model}.{first}-{stop}.log",
    wildcard_constraints:
        first=r"\d+",
        stop=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param("simulate_null", "seed"),
    script:
        "../scripts/simulate_null.py"


rule find_peaks:
    """Scan one shard of the contigs."""
    input:
        genotypes=[f"{CLEANED_PREFIX}.bits"],
        contigs=[f"{CLEANED_PREFIX}.json"],
        mask=get_input_files("mask"),
        maps=get_input_files("map"),
        genes=get_input_files("genes"),
        neutral_model=f"{MODEL_DIRECTORY}/neutral.npz",
        detectors=f"{MODEL_DIRECTORY}/detectors.npz",
    output:
        peaks=f"{MODEL_DIRECTORY}/genome/{{shard}}of{{shard_count}}.peaks.parquet",
        windows=f"{MODEL_DIRECTORY}/genome/{{shard}}of{{shard_count}}.windows.parquet",
    log:
        "results/{analysis}/logs/find_peaks/{model}.{shard}of{shard_count}.log",
    wildcard_constraints:
        shard=r"\d+",
        shard_count=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=2000, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param("find_peaks", *GENOME_KEYS),
    script:
        "../scripts/find_peaks.py"


rule rank_regions:
    """Compute the peaks' p-values, q-values and reliability, and estimate the power."""
    input:
        fit="results/{analysis}/regions/fit.json",
        neutral_model=get_model_files("neutral.npz"),
        held_out=get_model_files("held_out.parquet"),
        null=get_model_files("null/{null}.npz"),
        peaks=get_model_files("genome/{shard}.peaks.parquet"),
        windows=get_model_files("genome/{shard}.windows.parquet"),
        genotypes=[f"{CLEANED_PREFIX}.bits"],
        contigs=[f"{CLEANED_PREFIX}.json"],
        mask=get_input_files("mask"),
        maps=get_input_files("map"),
        artifacts="results/{analysis}/tables/artifacts.tsv",
        excluded_samples="results/{analysis}/tables/excluded_samples.tsv",
        genes=get_input_files("genes"),
        points=lambda wildcards: (
            ["results/{analysis}/scan/points.parquet"] if SCANS[wildcards.analysis].classifies_sites else []
        ),
    output:
        **declare_tables("candidates", "regions", "power", "model_fit", "scan_summary", "scanned_records"),
        bed="results/{analysis}/tables/candidates.bed",
        ranked_regions="results/{analysis}/regions/regions.parquet",
        windows="results/{analysis}/regions/windows.parquet",
        curves="results/{analysis}/regions/curves.parquet",
    log:
        "results/{analysis}/logs/rank_regions.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=10, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "rank_regions",
            "seed",
            "fdr",
            "alpha",
            "genes",
            "outgroups",
            "sweep_replicates",
            "keep_artifacts",
            *GENOME_KEYS,
        ),
    script:
        "../scripts/rank_regions.py"


rule plot_regions:
    """Plot the genome-wide evidence, the top regions, the power and the neutral model."""
    input:
        ranked_regions="results/{analysis}/regions/regions.parquet",
        windows="results/{analysis}/regions/windows.parquet",
        curves="results/{analysis}/regions/curves.parquet",
        power="results/{analysis}/tables/power.tsv",
        summary="results/{analysis}/tables/scan_summary.tsv",
        genes=get_input_files("genes"),
    output:
        **declare_figures("manhattan", "top_regions", "power", "neutral_model"),
    log:
        "results/{analysis}/logs/plot_regions.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=10, mb_per_input_mb=0),
    params:
        job=build_job_param("plot_regions", "genes", "source", "stand_in", "vcfs"),
    script:
        "../scripts/plot_regions.py"


rule prepare_region_dataset:
    """Build the Dataset that the report describes, for a scan that does not classify sites."""
    input:
        held_out=get_model_files("held_out.parquet"),
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/prepare_region_dataset.log",
    wildcard_constraints:
        analysis=match_names(name for name in SCANS_WITH_VCFS if not SCANS[name].classifies_sites),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=5, mb_per_input_mb=0),
    params:
        job=build_job_param("prepare_region_dataset", "source", "stand_in", "vcfs"),
    script:
        "../scripts/prepare_region_dataset.py"


publish_outputs(
    "selection_scan",
    rules.clean_genotypes,
    rules.rank_regions,
    rules.plot_regions,
    condition=lambda settings: settings.vcfs,
)
