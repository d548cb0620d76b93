"""The read depth along a genome, from the INFO/DP of its variants."""

import re
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from srsflow.popgen.io.plink.paths import is_plink_path
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.vcf.file import VcfFile

# CHROM, POS and INFO/DP of a record that has an ALT base.
DEPTH_PATTERN = re.compile(
    rb"\n([^\t\n]+)\t(\d{1,11})\t[^\t]*\t[^\t]*\t[ACGT][^\t]*\t[^\t]*\t[^\t]*\t(?:[^\t]*;)?DP=(\d{1,15})"
)
BIN_RECORD_COUNT = 10
NO_DEPTH_BINS = np.empty((3, 0), np.int64)


def read_depth_bins(path: Path, region: Region) -> dict[str, np.ndarray]:
    """Return for each contig of `region` in `path` its bins of BIN_RECORD_COUNT variants, of shape (3, bins).

    The rows are the first position, the last position and the median depth. Empty if the header declares no INFO/DP.
    """
    if is_plink_path(path) or "##INFO=<ID=DP," not in (file := VcfFile(path)).header:
        return {}
    blocks: dict[str, list[np.ndarray]] = {}
    for text in file.read_text_blocks(region):
        for name, records in groupby(DEPTH_PATTERN.findall(b"\n" + text), itemgetter(0)):
            if region.includes_contig(contig := name.decode(errors="replace")):
                blocks.setdefault(contig, []).append(
                    np.array([(int(row[1]), int(row[2])) for row in records])
                )
        if file.indexed and any(contig_blocks[-1][0, 0] > region.end for contig_blocks in blocks.values()):
            break
    bins = {}
    for contig, contig_blocks in blocks.items():
        rows = np.concatenate(contig_blocks)
        rows = rows[(rows[:, 0] >= region.start) & (rows[:, 0] <= region.end)]
        rows = rows[np.argsort(rows[:, 0])][: len(rows) - len(rows) % BIN_RECORD_COUNT].reshape(
            -1, BIN_RECORD_COUNT, 2
        )
        bins[contig] = np.array([rows[:, 0, 0], rows[:, -1, 0], np.median(rows[..., 1], axis=1)], np.int64)
    return bins
