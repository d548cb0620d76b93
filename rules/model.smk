rule split:
    """Assign each model's training and evaluation rows, and check for leakage between them."""
    input:
        data="results/{analysis}/data.parquet",
    output:
        split="results/{analysis}/split.parquet",
    log:
        "results/{analysis}/logs/split.log",
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=10),
    params:
        job=build_job_param("split", "seed", hash_kind_module=True),
    script:
        "../scripts/split.py"


rule train:
    """Fit each model of the split."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
    output:
        models=directory("results/{analysis}/models"),
    log:
        "results/{analysis}/logs/train.log",
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: limit_threads(8)
    resources:
        **request_resources(memory_mb=800, runtime_minutes=30),
    params:
        job=build_job_param(
            "train",
            "seed",
            "max_components",
            "formula",
            "priors",
            "alpha",
            "max_error",
            hash_kind_module=True,
        ),
    script:
        "../scripts/train.py"


rule score:
    """Score each model's held-out rows."""
    input:
        data="results/{analysis}/data.parquet",
        split="results/{analysis}/split.parquet",
        models="results/{analysis}/models",
    output:
        scores="results/{analysis}/scores.parquet",
    log:
        "results/{analysis}/logs/score.log",
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    threads: limit_threads(4)
    resources:
        **request_resources(memory_mb=800, runtime_minutes=10),
    params:
        job=build_job_param("score", hash_kind_module=True),
    script:
        "../scripts/score.py"
