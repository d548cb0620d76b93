rule evaluate_unknown_class:
    """Compare the SRS and reliability with other novelty detectors, on every split."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
        scores="results/{analysis}/scores.parquet",
    output:
        **declare_tables("auc", "auc_splits", "auc_missing", "flagged", "srs_tests", "sample_sizes"),
        points="results/{analysis}/points.parquet",
        curves="results/{analysis}/curves.parquet",
        auc_parquet="results/{analysis}/areas.parquet",
    log:
        "results/{analysis}/logs/evaluate_unknown_class.log",
    wildcard_constraints:
        analysis=match_kinds("unknown_class"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=60),
    params:
        job=build_job_param("evaluate_unknown_class", "seed", "unknown", "repeats", "max_attributes"),
    script:
        "../scripts/evaluate_unknown_class.py"


rule plot_attributes:
    """Plot Fig 2A and S1 Fig."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
    output:
        **declare_figures("attributes", "attribute_pairs", private=True),
    log:
        "results/{analysis}/logs/plot_attributes.log",
    wildcard_constraints:
        analysis=match_kinds("unknown_class"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param("plot_attributes"),
    script:
        "../scripts/plot_attributes.py"


rule plot_unknown_class:
    """Plot Fig 2B, Fig 2C and S2-S5 Figs."""
    input:
        data="results/{analysis}/data.parquet",
        points="results/{analysis}/points.parquet",
        curves="results/{analysis}/curves.parquet",
        auc_parquet="results/{analysis}/areas.parquet",
        auc_missing="results/{analysis}/tables/auc_missing.tsv",
    output:
        **declare_figures("scores", "plane", "all_classes", private=True),
        **declare_figures("auc", "auc_missing"),
        detectors=declare_figure_directory("detectors", private=True),
    log:
        "results/{analysis}/logs/plot_unknown_class.log",
    wildcard_constraints:
        analysis=match_kinds("unknown_class"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param("plot_unknown_class", "alpha", "plane"),
    script:
        "../scripts/plot_unknown_class.py"


publish_outputs(
    "unknown_class", rules.evaluate_unknown_class, rules.plot_unknown_class, rules.plot_attributes
)
