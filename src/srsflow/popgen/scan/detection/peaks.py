"""Peak calling with non-maximum suppression: one peak per selection event, whatever the size of its footprint."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from srsflow.popgen.scan.detection.detector import (
    BAND_EDGES,
    FIRST_SELECTED_OUTPUT,
    LINKED_OUTPUT,
    NEUTRAL_OUTPUT,
    Detector,
)
from srsflow.popgen.scan.detection.selection_types import SelectionType
from srsflow.popgen.scan.genome.tracks import Tracks

SEARCH_RADIUS = 20  # bins on each side of the evidence maximum in which the site is located
# A wide sweep's maximum is arbitrary, so the search also covers the adjoining bins with this fraction of its evidence.
PLATEAU_FRACTION = 0.8
# Weight of the evidence, relative to the centre log odds, in locating the site. It gives 90% interval coverage.
EVIDENCE_WEIGHT = 0.3
INTERVAL_QUANTILES = (0.05, 0.95)
MIN_SECONDARY_LOG_ODDS = 1.0  # centre-versus-flank log odds required of a peak in another's footprint
MIN_SECONDARY_DISTANCE = 40  # bins


class Peak(NamedTuple):
    """A peak, with coordinates in bins from the segment's start."""

    evidence: float  # log odds of selection versus neutrality
    location: float
    start: float
    end: float
    footprint_start: float  # the footprint is the surrounding run of non-neutral bins
    footprint_end: float
    class_index: int
    probability: float  # of that class, among all the outputs
    supporting_bin_count: int  # bins in the interval with evidence > 0
    descriptors: tuple[float, ...]


def find_peaks(
    selection_type: SelectionType, detector: Detector, tracks: Tracks
) -> tuple[list[Peak], np.ndarray]:
    """Apply `detector` to `tracks`. Return the peaks by descending evidence, and the evidence of each bin.

    `selection_type` sets the minimum peak distance, the classes and the descriptors.
    """
    logits = detector.predict_logits(tracks)
    selected = np.logaddexp.reduce(logits[:, FIRST_SELECTED_OUTPUT:], axis=1)
    evidence = uniform_filter1d(selected - logits[:, NEUTRAL_OUTPUT], 3, mode="nearest")
    centre_log_odds = selected - np.logaddexp(logits[:, NEUTRAL_OUTPUT], logits[:, LINKED_OUTPUT])
    non_neutral_mask = (
        uniform_filter1d(
            np.logaddexp(selected, logits[:, LINKED_OUTPUT]) - logits[:, NEUTRAL_OUTPUT], 9, mode="nearest"
        )
        > 0
    )
    neutral_bins = np.concatenate(
        [[-1], np.flatnonzero(~maximum_filter1d(non_neutral_mask, 9)), [len(logits)]]
    )
    # In a long gap the detector has no input, so the evidence is constant and every bin would be a local maximum.
    has_input = maximum_filter1d(tracks.accessible_fraction > 0, BAND_EDGES[-1] - BAND_EDGES[0])
    local_maxima = np.flatnonzero(
        has_input & (evidence == maximum_filter1d(evidence, 2 * (selection_type.min_peak_distance // 3) + 1))
    )
    suppressed_mask, proximal_mask, footprint_mask = np.zeros((3, len(logits)), bool)
    peaks = []
    for summit in local_maxima[np.argsort(-evidence[local_maxima])]:
        if suppressed_mask[summit] or (
            footprint_mask[summit]
            and (proximal_mask[summit] or centre_log_odds[summit] < MIN_SECONDARY_LOG_ODDS)
        ):
            continue
        search_bins = _find_search_bins(has_input & (evidence > PLATEAU_FRACTION * evidence[summit]), summit)
        log_weights = centre_log_odds[search_bins] + EVIDENCE_WEIGHT * evidence[search_bins]
        weights = np.exp(log_weights - log_weights.max()) * ~suppressed_mask[search_bins] + 1e-300
        weights /= weights.sum()
        start, location, end = np.interp(
            (INTERVAL_QUANTILES[0], 0.5, INTERVAL_QUANTILES[1]),
            np.append(0, np.cumsum(weights)),
            np.append(search_bins, search_bins[-1] + 1),
        )
        first = max(
            min(
                neutral_bins[np.searchsorted(neutral_bins, summit) - 1] + 1,
                min(summit, int(location)) - selection_type.min_peak_distance,
            ),
            0,
        )
        stop = max(
            neutral_bins[np.searchsorted(neutral_bins, summit)],
            max(summit, int(location)) + selection_type.min_peak_distance + 1,
        )
        suppressed_mask[
            max(min(summit, int(location)) - selection_type.min_peak_distance, 0) : max(summit, int(location))
            + selection_type.min_peak_distance
            + 1
        ] = True
        proximal_mask[
            max(int(location) - MIN_SECONDARY_DISTANCE, 0) : int(location) + MIN_SECONDARY_DISTANCE + 1
        ] = True
        footprint_mask[first:stop] = True
        probabilities = np.exp(
            logits[search_bins] - np.logaddexp.reduce(logits[search_bins], axis=1, keepdims=True)
        )
        # Dividing by the training frequencies gives the classes equal priors.
        class_weights = (
            weights @ probabilities[:, FIRST_SELECTED_OUTPUT:] / np.bincount(selection_type.class_cycle)
        )
        probability = class_weights.max() / (class_weights.sum() + weights @ probabilities[:, NEUTRAL_OUTPUT])
        supporting_bin_count = int(np.count_nonzero(evidence[int(start) : int(end) + 1] > 0))
        peaks.append(
            Peak(
                *(
                    evidence[summit],
                    location,
                    start,
                    end,
                    first,
                    stop,
                    int(class_weights.argmax()),
                    probability,
                    supporting_bin_count,
                ),
                compute_descriptors(selection_type, tracks, location),
            )
        )
    return peaks, evidence


def _find_search_bins(plateau_mask: np.ndarray, summit: int) -> np.ndarray:
    """Return the bins within SEARCH_RADIUS of `summit`, extended to its run of True in `plateau_mask`."""
    left, right = (
        max(int(np.argmin(np.append(side, False))) - 1, SEARCH_RADIUS)
        for side in (plateau_mask[summit::-1], plateau_mask[summit:])
    )
    return np.arange(max(summit - left, 0), min(summit + right + 1, len(plateau_mask)))


def compute_descriptors(selection_type: SelectionType, tracks: Tracks, location: float) -> tuple[float, ...]:
    """Return the descriptors of `selection_type` in `tracks` at `location` (bins); NaN if no base is accessible."""
    means = []
    for track, flank_length in selection_type.descriptors.values():
        bins = slice(max(int(location) - flank_length, 0), int(location) + flank_length + 1)
        weights = tracks.accessible_fraction[bins].astype(float)
        means.append(tracks.values[bins, track] @ weights / weights.sum() if weights.any() else np.nan)
    return tuple(means)
