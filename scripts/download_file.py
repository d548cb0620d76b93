"""Download one public file to the downloads directory."""

from srsflow.workflow.downloads import download_file, load_download_catalogue
from srsflow.workflow.job import start_job

start_job(snakemake)
download_file(snakemake.output[0], **load_download_catalogue()[snakemake.wildcards.file])
