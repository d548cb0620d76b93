from srsflow.tables.settings import ColumnSettings


rule download_file:
    """Download a public file that is missing from the downloads directory."""
    input:
        # Download an index after its VCF: an index that is older than its VCF counts as stale.
        lambda wildcards: (
            [resolve_resource(f"resources/downloads/{wildcards.file.removesuffix('.tbi')}")]
            if wildcards.file.endswith(".tbi")
            else []
        ),
    output:
        resolve_resource("resources/downloads/{file}"),
    log:
        "results/logs/download_file/{file}.log",
    wildcard_constraints:
        file=match_names(CONFIG.find_missing_downloads()),
    retries: 2
    localrule: True  # a cluster's nodes are often offline
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=300, runtime_minutes=60),
    params:
        job=build_job_param("download_file"),
    script:
        "../scripts/download_file.py"


rule prepare_table:
    """Read and validate a labelled table."""
    input:
        table=get_input_files("table"),
    output:
        data="results/{analysis}/data.parquet",
    log:
        "results/{analysis}/logs/prepare_table.log",
    wildcard_constraints:
        analysis=match_names(name for name in ANALYSES if getattr(ANALYSES[name], "table", None)),
    group:
        "analysis"
    conda:
        "../envs/srsflow.yaml"
    resources:
        **request_resources(memory_mb=500, runtime_minutes=10),
    params:
        job=build_job_param("prepare_table", ColumnSettings, "source", "stand_in"),
    script:
        "../scripts/prepare_table.py"
