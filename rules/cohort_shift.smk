from srsflow.workflow.downloads import load_download_catalogue


ruleorder: prepare_cohort_shift > prepare_table


NHANES_FILES = {
    "extract": [resolve_resource("resources/nhanes/nhanes_2017_2018.tsv")],
    "cdc": [
        resolve_resource(f"resources/downloads/{name}")
        for name in load_download_catalogue()
        if name.startswith("nhanes/")
    ],
    None: [],
}


rule prepare_cohort_shift:
    """Select the two cohorts from a table, a UK Biobank export or NHANES, and drop all identifiers."""
    input:
        participants=lambda wildcards: get_input_files("table")(wildcards)
        or get_input_files("uk_biobank")(wildcards)
        or NHANES_FILES[ANALYSES[wildcards.analysis].nhanes],
        withdrawn=get_input_files("withdrawn"),
        ancestry=get_input_files("ancestry_file"),
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/prepare_cohort_shift.log",
    wildcard_constraints:
        analysis=match_kinds("cohort_shift"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        # Most columns of a multi-gigabyte export are not read.
        **request_resources(memory_mb=2000, runtime_minutes=15, mb_per_input_mb=0.5),
    params:
        job=build_job_param(
            "prepare_cohort_shift",
            *("table", "uk_biobank", "withdrawn", "ancestry_file", "nhanes", "source", "stand_in"),
            ColumnSettings,
            *("cohort", "matched", "mismatched", "only", "complete_only"),
        ),
    script:
        "../scripts/prepare_cohort_shift.py"


rule evaluate_cohort_shift:
    """Compare the test cohorts under both models (S2 and S5 Tables), and bin participants for the figures."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
        scores="results/{analysis}/scores.parquet",
    output:
        **declare_tables(
            "srs_by_cohort", "shift", "performance", "confusion", "attribute_differences", "sample_sizes"
        ),
        binned_tables=directory("results/{analysis}/binned"),
    log:
        "results/{analysis}/logs/evaluate_cohort_shift.log",
    wildcard_constraints:
        analysis=match_kinds("cohort_shift"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param("evaluate_cohort_shift", "seed", "cohort", "plane"),
    script:
        "../scripts/evaluate_cohort_shift.py"


rule plot_cohort_shift:
    """Plot Fig 3A-C, S6-S11 Figs and the shift report."""
    input:
        data="results/{analysis}/data.parquet",
        binned_tables="results/{analysis}/binned",
    output:
        **declare_figures(
            "srs", "confusion", "plane", "shift", "principal_components", "srs_both", "confusion_both"
        ),
    log:
        "results/{analysis}/logs/plot_cohort_shift.log",
    wildcard_constraints:
        analysis=match_kinds("cohort_shift"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=5),
    params:
        job=build_job_param("plot_cohort_shift", "cohort", "table"),
    script:
        "../scripts/plot_cohort_shift.py"


publish_outputs("cohort_shift", rules.evaluate_cohort_shift, rules.plot_cohort_shift)
