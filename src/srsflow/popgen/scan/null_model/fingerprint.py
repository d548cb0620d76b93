"""Test whether a genome is similar enough to an earlier one to reuse its neutral model and simulations."""

from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW
from srsflow.popgen.scan.null_model.neutral_model import GenomeLayout
from srsflow.popgen.scan.null_model.window_statistics import MAX_SEGMENT_WINDOWS, WindowStatistics

SPECTRUM_BIN_COUNT = 6
# A model fitted to fewer windows is refitted for a genome over REFIT_LENGTH_RATIO times as long.
SUFFICIENT_WINDOW_COUNT = 10_000
REFIT_LENGTH_RATIO = 4


class GenomeFingerprint(NamedTuple):
    values: np.ndarray
    tolerances: np.ndarray  # allowed differences from a fingerprint without sampling error
    window_count: float

    @classmethod
    def from_statistics(
        cls, statistics: WindowStatistics, layout: GenomeLayout, haplotype_count: int
    ) -> GenomeFingerprint:
        """Summarise a genome's `statistics` and `layout`. `haplotype_count` is the total over all populations."""
        window_count = float(statistics.accessible_fraction.sum())
        sampling_error = window_count**-0.5
        spectrum = statistics.average_retained(statistics.spectrum)
        bins = np.unique(np.geomspace(1, len(spectrum), SPECTRUM_BIN_COUNT, endpoint=False).astype(int))
        lengths = np.diff(layout.contig_bounds) / CELLS_PER_WINDOW
        has_map = layout.map_rate is not None
        groups = [
            (np.log(np.add.reduceat(spectrum, bins) + 0.1), 0.04 + 4 * sampling_error),
            (np.log(statistics.mean_ld[:-1] + 0.01), 0.05 + 5 * sampling_error),
            (statistics.mean_sharing, 0.03 + 4 * sampling_error),
            (np.log(statistics.compute_variogram(statistics.local_ld)[-1:] + 0.01), 0.1 + 7 * sampling_error),
            ([np.bitwise_count(layout.called_bits).sum(axis=1).mean() / haplotype_count], 0.01),
            ([layout.polarised_fraction, layout.accessible_fraction.mean()], 0.05),
            ([np.log(np.average(np.minimum(lengths, MAX_SEGMENT_WINDOWS), weights=lengths))], 0.5),
            ([has_map, np.log(layout.map_rate.mean() + 1e-12) if layout.map_rate is not None else 0], 0.3),
        ]
        tolerances = np.concatenate([np.full(len(values), tolerance) for values, tolerance in groups])
        return cls(np.concatenate([values for values, _ in groups]), tolerances, window_count)

    def is_compatible_with(self, other: GenomeFingerprint) -> bool:
        """Return whether the model fitted to this genome can be reused for the genome with the fingerprint `other`."""
        if self.window_count < min(SUFFICIENT_WINDOW_COUNT, other.window_count / REFIT_LENGTH_RATIO):
            return False
        return bool((np.abs(self.values - other.values) <= np.hypot(self.tolerances, other.tolerances)).all())
