rule plot_model:
    """Plot the BIC curves, marginals and pairs of the analysis's largest model."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
    output:
        **declare_figures("model_bic", "model_marginals", "model_pairs"),
    log:
        "results/{analysis}/logs/plot_model.log",
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param("plot_model"),
    script:
        "../scripts/plot_model.py"


publish_outputs(None, rules.plot_model, condition=lambda settings: settings.requires_training())
