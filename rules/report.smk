rule evaluate_claims:
    """Evaluate the papers' claims against this run's tables."""
    input:
        results=get_published_paths(),
        claims=sorted(WORKFLOW_ROOT.glob("config/claims/*.yaml")),
    output:
        claims=report("results/claims.tsv", category="Summary", labels={"name": "the papers' claims"}),
    log:
        "results/logs/evaluate_claims.log",
    group:
        "summary"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=5),
    params:
        job=build_summary_job_param("evaluate_claims"),
    script:
        "../scripts/evaluate_claims.py"


rule write_report:
    """Render the summaries, figures, tables and claims as one HTML page."""
    input:
        results=get_published_paths(),
        claims="results/claims.tsv",
    output:
        page=report("results/report.html", category="Summary", labels={"name": "report"}),
        summary="results/findings.txt",
    log:
        "results/logs/write_report.log",
    group:
        "summary"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=1000, runtime_minutes=10),
    params:
        job=build_summary_job_param("write_report"),
    script:
        "../scripts/write_report.py"
