use rule prepare_table as prepare_missingness with:
    output:
        data="results/{analysis}/table.parquet",
    log:
        "results/{analysis}/logs/prepare_missingness.log",


ruleorder: add_noise > prepare_table


rule add_noise:
    """Select the usable rows, and add noise attributes that are independent of the class."""
    input:
        table="results/{analysis}/table.parquet",
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/add_noise.log",
    wildcard_constraints:
        analysis=match_kinds("missingness"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=10),
    params:
        job=build_job_param("add_noise", "seed", "noise_sd", "max_class_rows"),
    script:
        "../scripts/add_noise.py"


rule evaluate_missingness:
    """Score the test rows again without the noise, and without real attributes."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
    output:
        **declare_tables("effects", "contrasts", "costs"),
        points="results/{analysis}/points.parquet",
        means="results/{analysis}/means.parquet",
        costs_parquet="results/{analysis}/losses.parquet",
    log:
        "results/{analysis}/logs/evaluate_missingness.log",
    wildcard_constraints:
        analysis=match_kinds("missingness"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: 4
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30),
    params:
        job=build_job_param(
            "evaluate_missingness", "seed", "max_components", "noise_sd", "rescaled_sd", "lose"
        ),
    script:
        "../scripts/evaluate_missingness.py"


rule plot_missingness:
    """Plot Fig 4B, with rescaled noise, calibrated reliability and accuracy."""
    input:
        data="results/{analysis}/data.parquet",
        points="results/{analysis}/points.parquet",
        means="results/{analysis}/means.parquet",
        costs_parquet="results/{analysis}/losses.parquet",
    output:
        **declare_figures("removal", private=True),
        **declare_figures("costs"),
    log:
        "results/{analysis}/logs/plot_missingness.log",
    wildcard_constraints:
        analysis=match_kinds("missingness"),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=600, runtime_minutes=10),
    params:
        job=build_job_param("plot_missingness", "noise_sd", "rescaled_sd"),
    script:
        "../scripts/plot_missingness.py"


publish_outputs("missingness", rules.evaluate_missingness, rules.plot_missingness)
