from srsflow.popgen.statistics.settings import StatisticSettings
from srsflow.workflow.vcf_dependencies import list_vcf_dependencies

INPUT_KEYS = ("samples", "target", "outgroups", "ancestral", "mask", StatisticSettings)
VCFS = {name: settings.vcfs for name, settings in ANALYSES.items() if getattr(settings, "vcfs", None)}
VCF_DEPENDENCIES = {
    name: [local(path) for path in list_vcf_dependencies(vcfs, ANALYSES[name].ancestral, CONFIG.downloads)]
    for name, vcfs in VCFS.items()
}
SHARDS = {
    name: [f"{vcf}_{shard}" for vcf in range(len(vcfs)) for shard in range(ANALYSES[name].pieces)]
    for name, vcfs in VCFS.items()
}


rule profile_vcfs:
    """Infer the sample sizes and the statistics' mode from the first records, so that simulation can start early."""
    input:
        vcfs=get_input_files("vcfs"),
        samples=get_input_files("samples"),
        mask=get_input_files("mask"),
        vcf_dependencies=lambda wildcards: VCF_DEPENDENCIES[wildcards.analysis],
    output:
        vcf_profile="results/{analysis}/statistics/sampling.json",
    log:
        "results/{analysis}/logs/profile_vcfs.log",
    wildcard_constraints:
        analysis=match_names(VCFS),
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=20, mb_per_input_mb=0),
    params:
        job=build_job_param("profile_vcfs", *INPUT_KEYS, "region"),
    script:
        "../scripts/profile_vcfs.py"


rule compute_statistics:
    """Compute the selection statistics of one shard of one VCF."""
    input:
        vcf=lambda wildcards: local(VCFS[wildcards.analysis][int(wildcards.vcf)]),
        samples=get_input_files("samples"),
        mask=get_input_files("mask"),
        maps=get_input_files("map"),
        vcf_profile="results/{analysis}/statistics/sampling.json",
        vcf_dependencies=lambda wildcards: VCF_DEPENDENCIES[wildcards.analysis],
    output:
        sites=temp("results/{analysis}/statistics/pieces/{vcf}_{shard}.parquet"),
        windows=temp("results/{analysis}/statistics/pieces/{vcf}_{shard}.windows.parquet"),
        summary=temp("results/{analysis}/statistics/pieces/{vcf}_{shard}.json"),
    log:
        "results/{analysis}/logs/compute_statistics/{vcf}_{shard}.log",
    wildcard_constraints:
        analysis=match_names(VCFS),
        vcf=r"\d+",
        shard=r"\d+",
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=2000, runtime_minutes=60, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "compute_statistics",
            "region",
            "pieces",
            "map",
            "recombination_rate",
            "stdpopsim",
            *INPUT_KEYS,
        ),
    script:
        "../scripts/compute_statistics.py"


rule join_statistics:
    """Merge the unstandardised statistics and the record status counts of all VCFs."""
    input:
        sites=lambda wildcards: expand(
            "results/{{analysis}}/statistics/pieces/{shard}.parquet", shard=SHARDS[wildcards.analysis]
        ),
        summaries=lambda wildcards: expand(
            "results/{{analysis}}/statistics/pieces/{shard}.json", shard=SHARDS[wildcards.analysis]
        ),
    output:
        **declare_tables("account"),
        sites="results/{analysis}/statistics/sites.parquet",
    log:
        "results/{analysis}/logs/join_statistics.log",
    wildcard_constraints:
        analysis=match_names(VCFS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=20, mb_per_input_mb=0),
    params:
        job=build_job_param("join_statistics", "vcfs", "region"),
    script:
        "../scripts/join_statistics.py"


rule join_windows:
    """Merge and plot the window statistics, such as diversity and Tajima's D."""
    input:
        windows=lambda wildcards: expand(
            "results/{{analysis}}/statistics/pieces/{shard}.windows.parquet",
            shard=SHARDS[wildcards.analysis],
        ),
    output:
        **declare_tables("windows"),
        **declare_figures("window_statistics"),
    log:
        "results/{analysis}/logs/join_windows.log",
    wildcard_constraints:
        analysis=match_names(VCFS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1500, runtime_minutes=20, mb_per_input_mb=0),
    params:
        job=build_job_param("join_windows", "source", "stand_in", "vcfs", "target"),
    script:
        "../scripts/join_windows.py"


rule plot_statistics:
    """Plot the statistics along the scanned regions, and EHH decay around one site."""
    input:
        sites="results/{analysis}/statistics/sites.parquet",
        vcf_profile="results/{analysis}/statistics/sampling.json",
        vcfs=get_input_files("vcfs"),
        samples=get_input_files("samples"),
        mask=get_input_files("mask"),
        vcf_dependencies=lambda wildcards: VCF_DEPENDENCIES[wildcards.analysis],
    output:
        **declare_figures("statistics", "ehh_decay"),
    log:
        "results/{analysis}/logs/plot_statistics.log",
    wildcard_constraints:
        analysis=match_names(VCFS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1500, runtime_minutes=30, mb_per_input_mb=0),
    params:
        job=build_job_param(
            "plot_statistics",
            "source",
            "stand_in",
            "ehh_site",
            "vcfs",
            *INPUT_KEYS,
        ),
    script:
        "../scripts/plot_statistics.py"


publish_outputs(
    "selection_scan",
    rules.join_statistics,
    rules.plot_statistics,
    condition=lambda settings: settings.vcfs and settings.classifies_sites,
)
publish_outputs(
    "selection_scan", rules.join_windows, condition=lambda settings: settings.vcfs and settings.windows
)
