"""The implicit input files of an analysis that reads VCFs."""

from collections.abc import Sequence
from pathlib import Path

from srsflow.popgen.io.plink.paths import find_metadata_paths, is_plink_path
from srsflow.workflow.downloads import load_download_catalogue


def list_vcf_dependencies(vcfs: Sequence[str], ancestral: str | None, downloads_directory: str) -> list[str]:
    """Return the paths of the indexes or PLINK tables of `vcfs`, and `ancestral` if it names a FASTA file.

    A downloadable index in `downloads_directory` is included only if its VCF is also to be downloaded.
    """
    downloadable_paths = {Path(downloads_directory, name) for name in load_download_catalogue()}
    indexes = [
        str(index)
        for vcf in vcfs
        for index in (Path(f"{vcf}.tbi"), Path(f"{vcf}.csi"))
        if index.exists() or (index in downloadable_paths and not Path(vcf).exists())
    ]
    fasta = [ancestral] if ancestral and ancestral.casefold() not in ("info", "ref", "none") else []
    tables = [str(path) for vcf in map(Path, vcfs) if is_plink_path(vcf) for path in find_metadata_paths(vcf)]
    return indexes + tables + fasta
