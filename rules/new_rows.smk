ANALYSES_WITH_NEW_ROWS = [name for name, settings in ANALYSES.items() if getattr(settings, "apply_to", None)]


rule apply_model:
    """Score the user's new rows with the analysis's final model."""
    input:
        models="results/{analysis}/models",
        new_tables=get_input_files("apply_to"),
    output:
        prediction_counts="results/{analysis}/tables/applied.tsv",
        score_directory=directory("results/{analysis}/tables/scored"),
    log:
        "results/{analysis}/logs/apply_model.log",
    wildcard_constraints:
        analysis=match_names(ANALYSES_WITH_NEW_ROWS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, mb_per_input_mb=0, runtime_minutes=30),
    params:
        job=build_job_param(
            "apply_model",
            "calibrate",
            "min_sensitivity",
            hash_kind_module=True,
            private_outputs=("prediction_counts",),
        ),
    script:
        "../scripts/apply_model.py"


rule evaluate_new_rows:
    """Explain the rows of each file of `apply_to`, test it for shift, and validate on it if it has the label."""
    input:
        data="results/{analysis}/data.parquet",
        models="results/{analysis}/models",
        new_tables=get_input_files("apply_to"),
    output:
        **declare_tables("validation"),
        shift="results/{analysis}/tables/shift.tsv",
        validation_predictions="results/{analysis}/tables/validated.tsv",
        shift_figures=declare_figure_directory("shift"),
        validation_figures=declare_figure_directory("validation"),
        validation_reports=directory("results/{analysis}/validation"),
        explanation_directory=directory("results/{analysis}/tables/explained"),
    log:
        "results/{analysis}/logs/evaluate_new_rows.log",
    wildcard_constraints:
        analysis=match_names(ANALYSES_WITH_NEW_ROWS),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=60),
    params:
        job=build_job_param(
            "evaluate_new_rows",
            "by",
            "positive",
            "min_sensitivity",
            hash_kind_module=True,
            private_outputs=("shift", "validation_predictions"),
        ),
    script:
        "../scripts/evaluate_new_rows.py"


publish_outputs(
    None,
    rules.apply_model,
    rules.evaluate_new_rows,
    condition=lambda settings: getattr(settings, "apply_to", None),
)
