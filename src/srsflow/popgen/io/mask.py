"""The accessible bases of a genome, from a BED file."""

import logging

import numpy as np
import pyarrow.compute as pc

from srsflow.popgen.io.bed import group_rows_by_contig, read_bed
from srsflow.popgen.io.region import normalise_contig_name
from srsflow.tables.read import Table
from srsflow.utils.files import StrPath

EMPTY_INTERVALS = np.zeros((2, 1), np.int64)
# The states of GATK's CallableLoci, and those that mosdepth's documentation gives to --quantize.
COVERAGE_STATES = {"CALLABLE", "NO_COVERAGE", "LOW_COVERAGE", "HIGH_COVERAGE", "EXCESSIVE_COVERAGE"}
COVERAGE_STATES |= {"POOR_MAPPING_QUALITY", "REF_N"}

log = logging.getLogger(__name__)


class AccessibilityMask:
    """The union of the 0-based, half-open intervals of the BED file `path`, which may overlap or be unsorted."""

    def __init__(self, path: StrPath) -> None:
        table, start, end = read_bed(path)
        if len(table.columns) > 3:
            end = np.where(_find_uncallable_rows(table), start, end)
        self.intervals_by_contig = {
            key: merge_intervals(start[rows], end[rows])
            for key, rows in group_rows_by_contig(table, table.columns[0]).items()
        }

    def get_intervals(self, contig: str) -> np.ndarray:
        """Return the sorted, disjoint starts and ends on `contig`, of shape (2, intervals)."""
        return self.intervals_by_contig.get(normalise_contig_name(contig), EMPTY_INTERVALS)

    def count_bases_up_to(self, contig: str, position: np.ndarray) -> np.ndarray:
        """Count the accessible bases of `contig` from 1 to each `position`, inclusive."""
        return count_interval_bases(self.get_intervals(contig), position)

    def is_accessible(self, contig: str, position: np.ndarray) -> np.ndarray:
        """Return whether each 1-based `position` of `contig` is in an interval."""
        start, end = self.get_intervals(contig)
        started_count = np.searchsorted(start, position)
        return (started_count > 0) & (position <= end[started_count - 1])


def _find_uncallable_rows(table: Table) -> np.ndarray:
    """GATK's CallableLoci and mosdepth list the entire genome, with each interval's state in column 4."""
    states = table.get_arrow_strings(table.columns[3])
    if COVERAGE_STATES.isdisjoint(states.unique().to_pylist()):
        return np.zeros(len(table), bool)
    excluded_mask = pc.not_equal(states, "CALLABLE").to_numpy()
    log.info(
        "Only the intervals that %s names CALLABLE are accessible: %d of %d have another state.",
        table.path,
        excluded_mask.sum(),
        len(table),
    )
    return excluded_mask


def count_interval_bases(intervals: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Count the bases from 1 to each `position`, inclusive, in `intervals`, which are as from `merge_intervals`."""
    start, end = intervals
    started_count = np.searchsorted(start, position)
    cumulative_length = np.append(0, np.cumsum(end - start))[started_count]
    return cumulative_length - np.maximum(np.append(0, end)[started_count] - position, 0)


def merge_intervals(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the union of the half-open intervals from `start` to `end`, sorted, of shape (2, intervals)."""
    order = np.argsort(start)
    start, end = start[order], end[order]
    max_end = np.maximum.accumulate(end)
    starts_interval = np.append(True, start[1:] > max_end[:-1])
    return np.array([start[starts_interval], max_end[np.append(starts_interval[1:], True)]], np.int64)
