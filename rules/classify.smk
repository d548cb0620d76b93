rule compare_models:
    """Tune, fit and score other classifiers on the same folds and test set."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
    output:
        **declare_tables("tuning"),
        comparison="results/{analysis}/comparison.parquet",
    log:
        "results/{analysis}/logs/compare_models.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=60),
    params:
        job=build_job_param("compare_models", "seed", "compare", "classifier", "priors", "max_attributes"),
    script:
        "../scripts/compare_models.py"


rule evaluate_classify:
    """Compute each model's metrics in cross-validation and on the test set."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
        scores="results/{analysis}/scores.parquet",
        comparison=lambda wildcards: (
            ["results/{analysis}/comparison.parquet"] if ANALYSES[wildcards.analysis].compare else []
        ),
    output:
        **declare_tables("metrics", "class_metrics", "summary", "classes", "confusion"),
        **declare_tables(
            "trusted_calls", "reasons", "reliable_calls", "coverage", "attributes", "confounding"
        ),
        predictions="results/{analysis}/tables/predictions.tsv",
        curves="results/{analysis}/curves.parquet",
        confusion_parquet="results/{analysis}/counts.parquet",
        trusted_parquet="results/{analysis}/trusted.parquet",
    log:
        "results/{analysis}/logs/evaluate_classify.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param(
            "evaluate_classify", "seed", "classifier", "max_error", private_outputs=("predictions",)
        ),
    script:
        "../scripts/evaluate_classify.py"


rule validate_classify:
    """Evaluate the classifier by subgroup, on each left-out site, and against a logistic regression."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
        scores="results/{analysis}/scores.parquet",
    output:
        **declare_tables("outcomes", "subgroups", "subgroup_metrics", "net_benefit", "calibration_curve"),
        **declare_tables("cohorts", "baseline", "validation_notes"),
        **declare_figures("overview", "clinical_utility"),
        subgroup_figures=declare_figure_directory("subgroups"),
    log:
        "results/{analysis}/logs/validate_classify.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=60),
    params:
        job=build_job_param(
            "validate_classify",
            *("seed", "by", "positive", "min_sensitivity", "classifier", "max_attributes"),
            *("max_components", "formula", "priors", "alpha", "max_error"),
        ),
    script:
        "../scripts/validate_classify.py"


rule compute_learning_curves:
    """Refit within the folds with fewer rows, components and attributes."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
    output:
        **declare_tables("learning"),
    log:
        "results/{analysis}/logs/compute_learning_curves.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30),
    params:
        job=build_job_param(
            "compute_learning_curves", "seed", "formula", "priors", "max_components", "max_attributes"
        ),
    script:
        "../scripts/compute_learning_curves.py"


rule plot_classify:
    """Plot the metrics, the confusion matrix and the curves."""
    input:
        data="results/{analysis}/data.parquet",
        curves="results/{analysis}/curves.parquet",
        confusion_parquet="results/{analysis}/counts.parquet",
        trusted_parquet="results/{analysis}/trusted.parquet",
        metrics="results/{analysis}/tables/metrics.tsv",
        reliable_calls="results/{analysis}/tables/reliable_calls.tsv",
        coverage="results/{analysis}/tables/coverage.tsv",
        learning="results/{analysis}/tables/learning.tsv",
    output:
        **declare_figures(
            "trusted_calls", "metrics", "confusion", "curves", "reliable_calls", "coverage", "learning"
        ),
    log:
        "results/{analysis}/logs/plot_classify.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param("plot_classify"),
    script:
        "../scripts/plot_classify.py"


rule explain_predictions:
    """Compute Shapley values for each test row's reliability and predicted class."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
    output:
        **declare_figures("explanation_summary"),
        **declare_figures("explanation_row", private=True),
        explanations="results/{analysis}/tables/explanations.tsv",
    log:
        "results/{analysis}/logs/explain_predictions.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=20),
    params:
        job=build_job_param("explain_predictions", private_outputs=("explanations",)),
    script:
        "../scripts/explain_predictions.py"


rule plot_calibration:
    """Plot the final model's reliability diagram, before and after calibration."""
    input:
        data="results/{analysis}/data.parquet",
        models="results/{analysis}/models",
    output:
        figure_directory=declare_figure_directory("calibration"),
    log:
        "results/{analysis}/logs/plot_calibration.log",
    wildcard_constraints:
        analysis=match_kinds("classify"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param("plot_calibration"),
    script:
        "../scripts/plot_calibration.py"


publish_outputs(
    "classify",
    rules.evaluate_classify,
    rules.validate_classify,
    rules.plot_classify,
    rules.explain_predictions,
    rules.plot_calibration,
)
