from srsflow.popgen.simulation.settings import EngineSettings, ScenarioSettings
from srsflow.popgen.statistics.settings import StatisticSettings

SCANS = {name: settings for name, settings in ANALYSES.items() if settings.kind == "selection_scan"}
REPLICATE_COUNTS = {name: scan.test_replicates + scan.training_replicates for name, scan in SCANS.items()}
BATCH_PREFIXES = {
    name: [
        f"results/{name}/batches/{first}-{min(first + scan.batch_size, REPLICATE_COUNTS[name])}"
        for first in range(0, REPLICATE_COUNTS[name], scan.batch_size)
    ]
    for name, scan in SCANS.items()
}
SCANS_WITH_VCFS = [name for name, scan in SCANS.items() if scan.vcfs]

if (
    IS_STANDALONE
    and RUN_OPTIONS.is_main_process
    and (SCANS_TO_RUN := [name for name in CONFIG.run if name in SCANS])
):
    from srsflow.kinds.selection_scan.validation import validate_scan_inputs

    for name in SCANS_TO_RUN:
        try:
            validate_scan_inputs(SCANS[name])
        except (InputError, OSError) as error:
            sys.exit(f"Error: config > analyses > {name}: {error}")


include: "regions.smk"


rule simulate_sites:
    """Simulate a batch of replicates of each class, and compute their statistics."""
    input:
        demography=get_input_files("demography"),
        vcf_profile=lambda wildcards: (
            ["results/{analysis}/statistics/sampling.json"] if wildcards.analysis in SCANS_WITH_VCFS else []
        ),
    output:
        sites="results/{analysis}/batches/{first}-{stop}.parquet",
        train="results/{analysis}/batches/{first}-{stop}.train.json",
        vcf_size="results/{analysis}/batches/{first}-{stop}.vcf_size.json",
    log:
        "results/{analysis}/logs/simulate_sites/{first}-{stop}.log",
    wildcard_constraints:
        analysis=match_names(SCANS),
        first=r"\d+",
        stop=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1500, runtime_minutes=60, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "simulate_sites",
            *("seed", "attributes", "test_replicates", "sites_per_replicate"),
            *(EngineSettings, ScenarioSettings, StatisticSettings),
        ),
    script:
        "../scripts/simulate_sites.py"


rule prepare_selection_scan:
    """Join the batches, and standardise them against the neutral training replicates."""
    input:
        sites=lambda wildcards: [f"{batch}.parquet" for batch in BATCH_PREFIXES[wildcards.analysis]],
        train=lambda wildcards: [f"{batch}.train.json" for batch in BATCH_PREFIXES[wildcards.analysis]],
        vcf_size=lambda wildcards: [f"{batch}.vcf_size.json" for batch in BATCH_PREFIXES[wildcards.analysis]],
    output:
        **declare_tables("training_sites"),
        data="results/{analysis}/data.parquet",
        scale="results/{analysis}/scale.json",
    log:
        "results/{analysis}/logs/prepare_selection_scan.log",
    wildcard_constraints:
        analysis=match_names(name for name in SCANS if SCANS[name].classifies_sites),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param(
            "prepare_selection_scan",
            *("attributes", "selection", "training_replicates", "test_replicates"),
            *("source", "stand_in", "demography", "stdpopsim", "populations", "vcfs"),
        ),
    script:
        "../scripts/prepare_selection_scan.py"


rule scan_sites:
    """Score every site of the VCFs."""
    input:
        statistics="results/{analysis}/statistics/sites.parquet",
        scale="results/{analysis}/scale.json",
        models="results/{analysis}/models",
    output:
        **declare_tables("sites"),
        counts="results/{analysis}/scan/counts.parquet",
        points="results/{analysis}/scan/points.parquet",
    log:
        "results/{analysis}/logs/scan_sites.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=1500, runtime_minutes=60, mb_per_input_mb=0),
    params:
        job=build_job_param("scan_sites"),
    script:
        "../scripts/scan_sites.py"


rule evaluate_selection_scan:
    """Test the classifier against frequency alone, and compare simulated with real sites."""
    input:
        data="results/{analysis}/data.parquet",
        scores="results/{analysis}/scores.parquet",
        scan_counts=lambda wildcards: (
            ["results/{analysis}/scan/counts.parquet"] if wildcards.analysis in SCANS_WITH_VCFS else []
        ),
    output:
        **declare_tables("metrics", "calls_by_frequency", "sources", "missing_by_srs"),
        curves="results/{analysis}/curves.parquet",
        counts="results/{analysis}/counts.parquet",
    log:
        "results/{analysis}/logs/evaluate_selection_scan.log",
    wildcard_constraints:
        analysis=match_names(SCANS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param("evaluate_selection_scan", "seed", "priors"),
    script:
        "../scripts/evaluate_selection_scan.py"


rule plot_selection_scan:
    """Plot the classifier's performance, and Fig 4A."""
    input:
        data="results/{analysis}/data.parquet",
        curves="results/{analysis}/curves.parquet",
        counts="results/{analysis}/counts.parquet",
        positive_rates="results/{analysis}/tables/calls_by_frequency.tsv",
    output:
        **declare_figures("performance", "srs_by_source"),
    log:
        "results/{analysis}/logs/plot_selection_scan.log",
    wildcard_constraints:
        analysis=match_names(SCANS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=5),
    params:
        job=build_job_param("plot_selection_scan"),
    script:
        "../scripts/plot_selection_scan.py"


rule plot_genome:
    """Plot the predictions along the scanned regions."""
    input:
        data="results/{analysis}/data.parquet",
        points="results/{analysis}/scan/points.parquet",
    output:
        **declare_figures("genome"),
    log:
        "results/{analysis}/logs/plot_genome.log",
    wildcard_constraints:
        analysis=match_names(SCANS_WITH_VCFS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=5),
    params:
        job=build_job_param("plot_genome"),
    script:
        "../scripts/plot_genome.py"


publish_outputs(
    "selection_scan",
    *(rules.prepare_selection_scan, rules.evaluate_selection_scan, rules.plot_selection_scan),
    condition=lambda settings: settings.classifies_sites,
)
publish_outputs(
    "selection_scan",
    *(rules.scan_sites, rules.plot_genome),
    condition=lambda settings: settings.classifies_sites and settings.vcfs,
)
