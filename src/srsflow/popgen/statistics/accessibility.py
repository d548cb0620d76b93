"""The denominators of pi, thetaW and dxy: the bases of each window at which a SNP would have been counted."""

import numpy as np

from srsflow.popgen.io.mask import AccessibilityMask
from srsflow.popgen.io.sites import SEGMENT_STRIDE, RecordStatus, SiteBlock, iterate_segments


class BaseCounter:
    """Counts the bases within `mask` of the windows whose `first` and `last` coordinates are given.

    Each count has the shape (windows,). A base that several records cover counts once.
    """

    def __init__(
        self, sites: SiteBlock, first: np.ndarray, last: np.ndarray, mask: AccessibilityMask | None
    ) -> None:
        self.sites, self.mask = sites, mask
        self.windows = self._convert_to_intervals(first, last)
        self.usable_mask = sites.is_callable | (sites.alt_base > 0)

    def count_called(self, min_allele_counts: list[int]) -> np.ndarray:
        """Count the bases of usable records with `min_allele_counts` called alleles in the first populations."""
        called = self.sites.called_counts[:, : len(min_allele_counts)]
        return self._count_covered(self.usable_mask & (called >= min_allele_counts).all(1))

    def count_unfiltered(self) -> np.ndarray:
        """Count all bases but those whose only records failed a FILTER or have an undeclared allele."""
        base_count = self.windows[1] - self.windows[0]
        rejected_mask = (
            np.isin(self.sites.status, (RecordStatus.FILTERED, RecordStatus.MULTIALLELIC)) & ~self.usable_mask
        )
        if not rejected_mask.any():
            return base_count
        usable_count = self._count_covered(self.usable_mask)
        return base_count - (self._count_covered(rejected_mask | self.usable_mask) - usable_count)

    def _convert_to_intervals(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Half-open intervals, of shape (2, count), on an axis from which the masked bases are removed."""
        intervals = np.array([first - 1, last])
        if self.mask:
            for contig, rows in iterate_segments(first, self.sites.sample_layout.contigs):
                origin = first[rows.start] // SEGMENT_STRIDE * SEGMENT_STRIDE
                for bounds in intervals:
                    bounds[rows] = origin + self.mask.count_bases_up_to(contig, bounds[rows] - origin)
        return intervals

    def _count_covered(self, row_mask: np.ndarray) -> np.ndarray:
        """Count the bases in the union of the spans of the rows in `row_mask`."""
        intervals = self._convert_to_intervals(*self.sites.span[row_mask].T)
        start, end = intervals[:, np.argsort(intervals[0], kind="stable")]
        end = np.append(-1, np.maximum.accumulate(end))
        start = np.maximum(start, end[:-1])  # the intervals are now disjoint
        started_count = np.searchsorted(start, self.windows)
        cumulative_length = np.append(0, np.cumsum(end[1:] - start))
        covered = cumulative_length[started_count] - np.maximum(end[started_count] - self.windows, 0)
        return covered[1] - covered[0]
