from types import SimpleNamespace

import numpy as np
import pytest

from srsflow.popgen.scan.detection.detector import BAND_EDGES, FIRST_SELECTED_OUTPUT, Detector
from srsflow.popgen.scan.detection.peaks import find_peaks
from srsflow.popgen.scan.detection.selection_types import SWEEP_TYPE
from srsflow.popgen.scan.genome.tracks import Tracks
from srsflow.popgen.scan.null_model.neutral_model import GenomeLayout


def test_long_gap_adds_no_peaks():
    rng, track_count = np.random.default_rng(1), 120
    weights = rng.normal(size=(3 * (len(BAND_EDGES) - 1), FIRST_SELECTED_OUTPUT + len(SWEEP_TYPE.classes)))
    biases = np.append(100, np.zeros(weights.shape[1] - 1))  # every bin is neutral, so footprints are minimal
    detector = Detector(np.zeros(track_count), np.eye(track_count, 2), [[(weights, biases)]], [])
    accessible = np.repeat([1.0, 0.0, 1.0], [100, 2000, 100])
    peaks, _ = find_peaks(SWEEP_TYPE, detector, Tracks(rng.normal(size=(2200, track_count)), accessible))
    assert len(peaks) >= 2
    assert [peak.location for peak in peaks if 160 < peak.location < 2040] == []


def test_interval_spans_a_plateau_wider_than_the_search_radius():
    logits = np.zeros((200, FIRST_SELECTED_OUTPUT + len(SWEEP_TYPE.classes)))
    logits[:, FIRST_SELECTED_OUTPUT:] = -10
    logits[70:130, FIRST_SELECTED_OUTPUT:] = np.linspace(16.1, 16, 60)[:, None]
    detector = SimpleNamespace(predict_logits=lambda tracks: logits)
    [peak, *_], _ = find_peaks(SWEEP_TYPE, detector, Tracks(np.zeros((200, 120)), np.ones(200)))
    assert (peak.start, peak.end) == pytest.approx((73, 127), abs=2)


def test_null_segments_exclude_long_gaps():
    accessible = np.repeat([0.0, 1.0, 0.0, 1.0], [25, 100, 2375, 500])
    layout = GenomeLayout(np.array([0, 3000]), accessible, None, np.zeros(0), 0)
    assert layout.split_into_segments(100) == [slice(20, 130), slice(2500, 3000)]
