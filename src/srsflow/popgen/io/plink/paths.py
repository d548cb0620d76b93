"""The files of a PLINK fileset, which share a stem."""

from pathlib import Path

# For each genotype suffix: the suffixes of the variant table and of the sample table, in order of preference.
METADATA_SUFFIXES = {
    ".bed": ((".bim",), (".fam",)),
    ".pgen": ((".pvar", ".pvar.zst", ".bim"), (".psam", ".fam")),
}


def is_plink_path(path: Path) -> bool:
    """Return whether `path` is named as a PLINK 1 or PLINK 2 genotype file."""
    return path.suffix in METADATA_SUFFIXES


def find_metadata_paths(path: Path) -> list[Path]:
    """Return the variant table and the sample table of the genotype file `path`, which need not exist."""
    return [
        next(filter(Path.exists, map(path.with_suffix, suffixes)), path.with_suffix(suffixes[0]))
        for suffixes in METADATA_SUFFIXES[path.suffix]
    ]
