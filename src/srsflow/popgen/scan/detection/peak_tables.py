"""Build peak tables for observed contigs, and for simulated replicates with a known selected site."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from srsflow.popgen.names import NEUTRAL
from srsflow.popgen.scan.detection.detector import Detector
from srsflow.popgen.scan.detection.isafe import rank_candidate_sites
from srsflow.popgen.scan.detection.peaks import Peak, compute_descriptors, find_peaks
from srsflow.popgen.scan.detection.replicates import NEUTRAL_CLASS_INDEX, Replicate
from srsflow.popgen.scan.detection.selection_types import (
    BALANCING_TYPE,
    SELECTION_TYPES,
    SWEEP_TYPE,
    SelectionType,
)
from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW, GenomeSegment, PackedContig, SampleSpec
from srsflow.popgen.scan.genome.tracks import TrackIndex, Tracks
from srsflow.popgen.scan.null_model.window_statistics import MIN_CONTIG_WINDOWS

MAX_DETECTION_DISTANCE = {SWEEP_TYPE.name: 30, BALANCING_TYPE.name: 10}  # bins from the selected site
CANDIDATE_SITE_COUNT = 5
MIN_ISAFE_EVIDENCE = 1.0  # sites are ranked only for sweeps with at least this evidence
ISAFE_FLANK_WINDOWS = 40  # on each side of the peak
DESCRIPTOR_COLUMNS = list(
    dict.fromkeys(name for selection_type in SELECTION_TYPES for name in selection_type.descriptors)
)
PEAK_COLUMNS = [
    *(
        "chrom",
        "family",
        "evidence",
        "start",
        "end",
        "peak",
        "reach_start",
        "reach_end",
        "class",
        "P",
        "calls",
    ),
    *("likely_sites", "selection_strength", *DESCRIPTOR_COLUMNS),
]
WINDOW_COLUMNS = [
    "chrom",
    "pos",
    "accessible_bp",
    "diversity",
    "sharing",
    SWEEP_TYPE.name,
    BALANCING_TYPE.name,
]


class ContigScanResult(NamedTuple):
    peaks: pd.DataFrame
    windows: pd.DataFrame  # includes each selection type's evidence


def scan_contigs(
    contigs: Iterable[PackedContig],
    sample: SampleSpec,
    window_length: float,
    detectors: Mapping[str, Detector],
) -> ContigScanResult:
    """Return the peaks and the per-window evidence of `contigs`, which were genotyped as in `sample`.

    `window_length` is in bp, and `detectors` is keyed by selection type name. Contigs of fewer than
    MIN_CONTIG_WINDOWS windows are skipped.
    """
    peaks, windows = [], []
    for contig in contigs:
        segment = contig.build_segment(window_length)
        if segment.window_count < MIN_CONTIG_WINDOWS:
            continue
        tracks, evidence = {}, {}
        for selection_type in SELECTION_TYPES:
            tracks[selection_type.name] = selection_type.compute_tracks(segment, sample)
            contig_peaks, evidence[selection_type.name] = find_peaks(
                selection_type, detectors[selection_type.name], tracks[selection_type.name]
            )
            strengths = detectors[selection_type.name].estimate_strengths(
                tracks[selection_type.name], [peak.location for peak in contig_peaks]
            )
            peaks += [
                _build_peak_row(
                    contig, sample, selection_type, peak, selection_type.cells_per_bin * segment.cell_length
                )
                | {"selection_strength": strength}
                for peak, strength in zip(contig_peaks, strengths, strict=True)
            ]
        windows.append(_build_window_columns(contig, segment, tracks[SWEEP_TYPE.name], evidence))
    columns = [np.concatenate(column) for column in zip(*windows, strict=True)]
    table = pd.DataFrame(dict(zip(WINDOW_COLUMNS, columns, strict=False)), columns=WINDOW_COLUMNS)
    return ContigScanResult(pd.DataFrame(peaks, columns=PEAK_COLUMNS), table)


def _build_peak_row(
    contig: PackedContig, sample: SampleSpec, selection_type: SelectionType, peak: Peak, bin_length: float
) -> dict[str, Any]:
    bins = {"start": peak.start, "end": peak.end, "peak": peak.location}
    bins |= {"reach_start": peak.footprint_start, "reach_end": peak.footprint_end}
    positions = {
        key: min(contig.start + round(value * bin_length), contig.end) for key, value in bins.items()
    }
    sites: Iterable[int] = []
    if (
        selection_type is SWEEP_TYPE
        and sample.phased
        and sample.polarised
        and peak.evidence >= MIN_ISAFE_EVIDENCE
    ):
        edges = positions["peak"] + np.array([-1, 1]) * ISAFE_FLANK_WINDOWS * bin_length
        flanking_genotypes = contig.genotypes.select_sites(
            np.arange(*np.searchsorted(contig.genotypes.position, edges))
        )
        sites = rank_candidate_sites(
            flanking_genotypes, sample, positions["start"], positions["end"], CANDIDATE_SITE_COUNT
        )
    return {
        **positions,
        **dict(zip(selection_type.descriptors, peak.descriptors, strict=True)),
        "chrom": contig.name,
        "family": selection_type.name,
        "evidence": peak.evidence,
        "class": selection_type.classes[peak.class_index],
        "P": peak.probability,
        "calls": peak.supporting_bin_count,
        "likely_sites": ";".join(map(str, sites)) or None,
    }


def _build_window_columns(
    contig: PackedContig, segment: GenomeSegment, tracks: Tracks, evidence: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    window_length, nan_if_inaccessible = (
        CELLS_PER_WINDOW * segment.cell_length,
        np.where(tracks.accessible_fraction > 0, 1, np.nan),
    )
    return [
        np.full(segment.window_count, contig.name, object),
        np.minimum(contig.start + (np.arange(segment.window_count) + 0.5) * window_length, contig.end).astype(
            np.int64
        ),
        tracks.accessible_fraction * window_length,
        nan_if_inaccessible * tracks.values[:, TrackIndex.DIVERSITY] ** 2 / window_length,
        nan_if_inaccessible * np.minimum(np.exp(tracks.values[:, TrackIndex.get_sharing_index(2, 2)]), 1),
        evidence[SWEEP_TYPE.name],
        evidence[BALANCING_TYPE.name].reshape(-1, CELLS_PER_WINDOW).max(axis=1),
    ]


def evaluate_replicates(
    selection_type: SelectionType, detector: Detector, replicates: Sequence[Replicate]
) -> pd.DataFrame:
    """Return a row for each of `replicates`: the strongest peak of `detector` near the selected site.

    The maximum distance depends on `selection_type`. Without such a peak, the evidence is -inf and the descriptors
    are those at the site. `error` is in bins.
    """
    rows = []
    for replicate in replicates:
        peaks, _ = find_peaks(selection_type, detector, replicate.tracks)
        max_distance = MAX_DETECTION_DISTANCE[selection_type.name]
        matched_peak = next(
            (peak for peak in peaks if abs(peak.location - replicate.site) <= max_distance), None
        )
        descriptors = (
            matched_peak.descriptors
            if matched_peak
            else compute_descriptors(selection_type, replicate.tracks, replicate.site)
        )
        location = matched_peak.location if matched_peak else replicate.site
        rows.append(
            {
                "family": selection_type.name,
                "class": NEUTRAL
                if replicate.class_index == NEUTRAL_CLASS_INDEX
                else selection_type.classes[replicate.class_index],
                "strength": replicate.strength,
                "selection_strength": detector.estimate_strengths(replicate.tracks, [location])[0],
                "evidence": matched_peak.evidence if matched_peak else -np.inf,
                "error": abs(matched_peak.location - replicate.site) if matched_peak else np.nan,
                "covered": bool(matched_peak and matched_peak.start <= replicate.site <= matched_peak.end),
                **dict(zip(selection_type.descriptors, descriptors, strict=True)),
            }
        )
    return pd.DataFrame(rows)
