"""The null distribution of peak evidence under neutrality, and the resulting p-values and q-values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.detection.detector import Detector
from srsflow.popgen.scan.detection.peaks import find_peaks
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel

MAX_NULL_SEGMENT_WINDOWS = 500
# The fit excludes the windows with the strongest background selection, which give the highest neutral peaks. The
# null's tail is too light at the fitted load, so the load is multiplied by this factor.
NULL_LOAD_FACTOR = 2
# The exponential tail is fitted to the highest peaks, up to the smaller of these limits.
MAX_TAIL_PEAK_COUNT, MAX_TAIL_FRACTION = 100, 0.2
# Upper-tail fractions that bound the calibration range: below most sweeps, but informative about the tail.
CALIBRATION_RANK_FRACTIONS = (0.01, 0.15)
ANCHOR_RANK_FRACTION = 0.85  # upper-tail fraction of the fixed point of the rescaling
SCALE_FACTORS = np.arange(1, 3, 0.01)
MAX_RELATIVE_MARGIN = 0.1  # the observed peak count is raised by a standard error, up to this fraction
# Observed peaks allowed above the expected count, so that sampling noise barely affects a small genome's null.
EXCESS_PEAK_TOLERANCE = 2
INFLATION_RANK_FRACTIONS = (0.5, 0.1)  # upper-tail fractions at which an inflated null matches the genome
OUTLIER_FDR = 0.1  # peaks that pass this rate under an inflated null do not inflate it


def simulate_null_peaks(
    model: NeutralModel, detectors: Mapping[str, Detector], window_count: int, seed: int
) -> tuple[dict[str, np.ndarray], float]:
    """Simulate at least `window_count` neutral windows under `model` with `seed`, and apply `detectors`.

    Returns the evidence of all peaks by selection type name, and the accessible length in bp.
    """
    model = replace(model, background_load=NULL_LOAD_FACTOR * model.background_load)
    rng, cell_slices = np.random.default_rng(seed), model.layout.split_into_segments(MAX_NULL_SEGMENT_WINDOWS)
    evidence: dict[str, list[float]] = {selection_type.name: [] for selection_type in SELECTION_TYPES}
    length = 0.0
    while window_count > 0:
        for segment in model.simulate_segments(cell_slices[rng.integers(len(cell_slices))], rng):
            for selection_type in SELECTION_TYPES:
                tracks = selection_type.compute_tracks(segment, model.sample)
                peaks, _ = find_peaks(selection_type, detectors[selection_type.name], tracks)
                evidence[selection_type.name] += [peak.evidence for peak in peaks]
            window_count -= segment.window_count
            length += segment.accessible_fraction.sum() * segment.cell_length
    return {name: np.array(values) for name, values in evidence.items()}, float(length)


class NullDistribution(NamedTuple):
    """The neutral peaks of one selection type, with an exponential upper tail."""

    evidence: np.ndarray  # descending
    length: float  # bp

    @property
    def tail_parameters(self) -> tuple[int, float]:
        """The tail's peak count and scale: the mean excess plus one standard error, to be conservative."""
        count = max(min(MAX_TAIL_PEAK_COUNT, int(MAX_TAIL_FRACTION * len(self.evidence))), 1)
        excess = np.mean(self.evidence[:count] - self.evidence[count])
        return count, float(excess * (1 + count**-0.5) + 1e-6)

    def compute_log_peak_rate(self, evidence: np.ndarray) -> np.ndarray:
        """Return the natural log of the number of neutral peaks per bp with at least `evidence`."""
        count, scale = self.tail_parameters
        body = self.evidence[count:]
        ranks = np.interp(evidence, body[::-1], np.arange(len(self.evidence), count, -1))
        return np.log(ranks / self.length) - np.maximum(evidence - body[0], 0) / scale

    def calibrate_to_genome(
        self,
        observed: np.ndarray,
        footprints: np.ndarray,
        genome_length: float,
        selected: np.ndarray | None = None,
    ) -> NullDistribution:
        """Return the null scaled up until it predicts the genome's count of moderate peaks, which misfit can raise.

        `observed` is the evidence of the peaks in `genome_length` bp, and `footprints` the bp in which each suppresses
        other peaks. The footprints of strong peaks are subtracted from the length. `selected` is the evidence of
        simulated selection. Its ratio of moderate to strong peaks gives the number of the genome's moderate peaks
        that are due to selection, which are not counted.
        """
        ranks = np.multiply(CALIBRATION_RANK_FRACTIONS, len(self.evidence)).astype(int)
        anchor = self.evidence[int(ANCHOR_RANK_FRACTION * len(self.evidence))]
        # The total footprint expected of equally strong neutral peaks.
        neutral_footprint = CALIBRATION_RANK_FRACTIONS[0] * len(observed) * np.median(footprints)
        for scale in SCALE_FACTORS:
            high, low = anchor + scale * (self.evidence[ranks] - anchor)
            available_length = max(
                genome_length - max(footprints[observed > high].sum() - neutral_footprint, 0),
                genome_length / 3,
            )
            expected_count = (ranks[1] - ranks[0]) * available_length / self.length
            observed_count = int(np.count_nonzero((observed > low) & (observed <= high)))
            if selected is not None:
                strong_count = np.count_nonzero(observed > high) - ranks[0] * available_length / self.length
                ratio = np.count_nonzero((selected > low) & (selected <= high)) / (
                    np.sum(selected > high) + 1
                )
                observed_count = max(observed_count - round(max(strong_count, 0) * min(ratio, 1)), 0)
            if (
                observed_count + min(np.sqrt(observed_count), MAX_RELATIVE_MARGIN * observed_count)
                <= expected_count + EXCESS_PEAK_TOLERANCE
            ):
                break
        return NullDistribution(
            np.maximum(anchor + scale * (self.evidence - anchor), self.evidence), self.length
        )

    def inflate_to_genome(self, observed: np.ndarray, genome_length: float) -> NullDistribution:
        """Return the null shifted and scaled up to match the `observed` evidence in `genome_length` bp.

        The quantiles at INFLATION_RANK_FRACTIONS are matched, without the peaks that are significant under the
        result, so that sweeps do not inflate their own null. No value decreases.
        """
        observed, outlier_count = np.sort(observed)[::-1], 0
        while True:
            neutral_length = genome_length * (1 - outlier_count / len(observed))
            null = self._match_quantiles(observed[outlier_count:], neutral_length)
            expected_counts = np.exp(null.compute_log_peak_rate(observed)) * genome_length
            ranks = np.arange(1, len(observed) // 2 + 1)
            significant_count = ranks[expected_counts[: len(ranks)] <= OUTLIER_FDR * ranks].max(initial=0)
            if significant_count <= outlier_count:
                return null
            outlier_count = int(significant_count)

    def _match_quantiles(self, observed: np.ndarray, genome_length: float) -> NullDistribution:
        ranks = np.multiply(INFLATION_RANK_FRACTIONS, len(self.evidence))
        median, high = self.evidence[ranks.astype(int)]
        genome_ranks = ranks * genome_length / self.length
        observed_median, observed_high = np.interp(genome_ranks, np.arange(len(observed)), observed)
        scale = max((observed_high - observed_median) / (high - median + 1e-6), 1) * (
            1 + (genome_ranks[1] + 1) ** -0.5
        )
        inflated = max(observed_median, median) + (self.evidence - median) * scale
        return NullDistribution(np.maximum(inflated, self.evidence), self.length)


class PeakSignificance(NamedTuple):
    """Weighted p-values on one scale: each selection type's neutral peak rate is divided by its `fdr_weight`."""

    nulls: Mapping[str, NullDistribution]

    @property
    def tests_per_bp(self) -> float:
        first = self.nulls[SELECTION_TYPES[0].name]
        return len(first.evidence) / first.length / SELECTION_TYPES[0].fdr_weight

    def compute_scores(self, name: str, evidence: np.ndarray) -> np.ndarray:
        """Return -log10(p) for `evidence` of the selection type `name`; p is the fraction of neutral peaks as high."""
        [weight] = (
            selection_type.fdr_weight for selection_type in SELECTION_TYPES if selection_type.name == name
        )
        return -(
            self.nulls[name].compute_log_peak_rate(evidence) - np.log(weight * self.tests_per_bp)
        ) / np.log(10)


def compute_q_values(p_values: np.ndarray, test_count: float) -> np.ndarray:
    """Return Benjamini-Hochberg q-values for ascending `p_values`; `test_count` is the expected neutral peak count."""
    raw = p_values * np.maximum(test_count / np.arange(1, len(p_values) + 1), 1)
    return np.minimum(np.minimum.accumulate(raw[::-1])[::-1], 1)
