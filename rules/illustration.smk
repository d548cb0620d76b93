rule prepare_illustration:
    """Sample training rows from known Gaussians, and generate test points around them."""
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/prepare_illustration.log",
    wildcard_constraints:
        analysis=match_kinds("illustration"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=400, runtime_minutes=5),
    params:
        job=build_job_param(
            "prepare_illustration",
            *("seed", "source", "line", "planes", "training_rows", "test_rows", "line_range", "plane_range"),
        ),
    script:
        "../scripts/prepare_illustration.py"


rule evaluate_illustration:
    """Tabulate the Gaussians, and the scores in each kind of region."""
    input:
        data="results/{analysis}/data.parquet",
        scores="results/{analysis}/scores.parquet",
    output:
        **declare_tables("gaussians", "regions"),
        points="results/{analysis}/points.parquet",
    log:
        "results/{analysis}/logs/evaluate_illustration.log",
    wildcard_constraints:
        analysis=match_kinds("illustration"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=400, runtime_minutes=5),
    params:
        job=build_job_param("evaluate_illustration", "line", "planes"),
    script:
        "../scripts/evaluate_illustration.py"


rule plot_illustration:
    """Plot Fig 1A and 1B."""
    input:
        data="results/{analysis}/data.parquet",
        points="results/{analysis}/points.parquet",
    output:
        **declare_figures("one_attribute", "two_attributes"),
    log:
        "results/{analysis}/logs/plot_illustration.log",
    wildcard_constraints:
        analysis=match_kinds("illustration"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=5),
    params:
        job=build_job_param("plot_illustration"),
    script:
        "../scripts/plot_illustration.py"


publish_outputs("illustration", rules.evaluate_illustration, rules.plot_illustration)
