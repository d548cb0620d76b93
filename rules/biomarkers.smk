from srsflow.model.settings import ModelSettings

BIOMARKER_SPLIT_KEYS = ("seed", "method", "scale", "normalisation", "selection", "test_share")


ruleorder: prepare_biomarkers > prepare_table
ruleorder: train_biomarkers > train


rule prepare_biomarkers:
    """Read the feature table, find its design, run quality control, and hold out the test samples."""
    input:
        table=get_input_files("table"),
        labels=get_input_files("labels"),
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/prepare_biomarkers.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param(
            "prepare_biomarkers",
            ColumnSettings,
            *BIOMARKER_SPLIT_KEYS,
            "labels",
            "positive",
            "adjust_for",
            "batch",
            "run_order",
            "quality_control",
            "source",
            "stand_in",
        ),
    script:
        "../scripts/prepare_biomarkers.py"


rule tune_biomarkers:
    """Score every model of the grids by cross-validation, within each split's training samples."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
    output:
        **declare_tables("tuning"),
    log:
        "results/{analysis}/logs/tune_biomarkers.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 5
    resources:
        **request_resources(memory_mb=800, runtime_minutes=60),
    params:
        job=build_job_param(
            "tune_biomarkers", *BIOMARKER_SPLIT_KEYS, "repeats", "folds", "repeat_folds", "grids"
        ),
    script:
        "../scripts/tune_biomarkers.py"


rule train_biomarkers:
    """Fit and save the model that is explained, with its selection, its scaling and SWIF(r) for reliability."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        tuning="results/{analysis}/tables/tuning.tsv",
    output:
        models=directory("results/{analysis}/models"),
    log:
        "results/{analysis}/logs/train_biomarkers.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: limit_threads(4)
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30),
    params:
        job=build_job_param("train_biomarkers", *BIOMARKER_SPLIT_KEYS, ModelSettings, "explain"),
    script:
        "../scripts/train_biomarkers.py"


rule evaluate_biomarkers:
    """Fit each split's models, score them on its test samples, and explain them."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
        tuning="results/{analysis}/tables/tuning.tsv",
    output:
        **declare_tables(
            "study", "selection", "hyperparameters", "metrics", "performance", "repeats", "curves"
        ),
        **declare_tables("additivity", "importance", "correlations", "ranks", "stability"),
        **declare_tables("confusion", "errors", "confounding"),
        samples="results/{analysis}/tables/samples.tsv",
        sample_key="results/{analysis}/tables/sample_key.tsv",
        shap="results/{analysis}/tables/shap.tsv",
    log:
        "results/{analysis}/logs/evaluate_biomarkers.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=30),
    params:
        job=build_job_param(
            "evaluate_biomarkers",
            *BIOMARKER_SPLIT_KEYS,
            "repeats",
            "explain",
            private_outputs=("samples", "sample_key", "shap"),
        ),
    script:
        "../scripts/evaluate_biomarkers.py"


rule plot_biomarkers:
    """Plot Figs 3 to 7, S1 and S2 of the SHAP paper, the models' scores and the rank stability."""
    input:
        data="results/{analysis}/data.parquet",
        tables=rules.evaluate_biomarkers.output,
    output:
        **declare_figures("volcano", "performance", "importance", "stability"),
        **declare_figures("shap_summary", "dependence", "clustering", "one_sample", "errors", private=True),
    log:
        "results/{analysis}/logs/plot_biomarkers.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=700, runtime_minutes=10),
    params:
        job=build_job_param("plot_biomarkers", "method", "selection", "alpha", "dependence"),
    script:
        "../scripts/plot_biomarkers.py"


rule evaluate_design:
    """Describe the fitted model and the corrections, and the size and added value of the panel."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        tuning="results/{analysis}/tables/tuning.tsv",
    output:
        **{
            f"{stem}_table": path
            for stem, path in declare_tables("design", "panel_size", "added_value").items()
        },
        **declare_figures("pca", private=True),
        **declare_figures("panel_size"),
        pca_table="results/{analysis}/tables/pca.tsv",
    log:
        "results/{analysis}/logs/evaluate_design.log",
    wildcard_constraints:
        analysis=match_kinds("biomarkers"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param(
            "evaluate_design", *BIOMARKER_SPLIT_KEYS, "repeats", private_outputs=("pca_table",)
        ),
    script:
        "../scripts/evaluate_design.py"


publish_outputs("biomarkers", rules.evaluate_design, condition=lambda settings: settings.method == "design")
publish_outputs("biomarkers", rules.tune_biomarkers, rules.evaluate_biomarkers, rules.plot_biomarkers)
