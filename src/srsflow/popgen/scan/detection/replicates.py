"""Simulate segments with and without selection, as tracks for training and testing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.detection.selection_types import (
    BALANCING_TYPE,
    SELECTION_TYPES,
    SWEEP_TYPE,
    SelectionType,
    sample_selection,
)
from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW, GenomeSegment
from srsflow.popgen.scan.genome.tracks import Tracks
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel
from srsflow.utils.seeds import derive_seed

REPLICATE_FLANK_BINS = 64  # on each side of a replicate's centre
# Fraction of sites positioned uniformly, so that the distance to a contig's end is uninformative about selection.
OFF_CENTRE_FRACTION = 0.25
NEUTRAL_CLASS_INDEX = -1
# Cold regions are the hardest negatives, so neutral replicates oversample them by this factor, up to this fraction.
COLD_OVERSAMPLING_FACTOR, MAX_COLD_FRACTION = 10, 0.2
# The test set's fraction of the sweeps and its minimum size. It is capped at half of the sweeps.
TEST_FRACTION, MIN_TEST_REPLICATES = 0.15, 120


class Replicate(NamedTuple):
    replicate_id: int
    tracks: Tracks
    class_index: int  # into `SelectionType.classes`, or NEUTRAL_CLASS_INDEX
    site: float  # in bins; the centre, if neutral
    strength: float


class _Locus(NamedTuple):
    selection_type: SelectionType
    segments: list[GenomeSegment]  # of one genealogy
    class_index: int
    site: float  # in cells
    strength: float


def simulate_replicates(
    model: NeutralModel, replicate_ids: range, seed: int
) -> Iterator[tuple[SelectionType, Replicate]]:
    """Yield `(selection_type, replicate)` pairs simulated under `model`, with seeds derived from `seed`.

    Each of `replicate_ids` gives a sweep. An odd ID also gives a balanced allele, and an even ID a neutral segment
    that is used for both selection types. Nearby IDs of one class may share a genealogy.
    """
    cold_fraction = min(COLD_OVERSAMPLING_FACTOR * model.cold_fraction, MAX_COLD_FRACTION)
    cold_model, cycle_length = replace(model, cold_fraction=cold_fraction), len(SWEEP_TYPE.class_cycle)

    @lru_cache(cycle_length)
    def simulate_loci(first_id: int) -> list[_Locus]:
        rng = np.random.default_rng(derive_seed(seed, "replicate", first_id))
        sweep = _simulate_selected_locus(model, SWEEP_TYPE, first_id, rng)
        if first_id % 2:
            return [sweep, _simulate_selected_locus(model, BALANCING_TYPE, first_id, rng)]
        cells, centre = model.layout.sample_locus(REPLICATE_FLANK_BINS * CELLS_PER_WINDOW, rng)
        segments = cold_model.simulate_segments(cells, rng)
        return [
            sweep,
            *(_Locus(each, segments, NEUTRAL_CLASS_INDEX, centre, 0.0) for each in SELECTION_TYPES),
        ]

    for replicate_id in replicate_ids:
        segment_index = replicate_id // cycle_length % model.segments_per_genealogy
        loci = simulate_loci(replicate_id - segment_index * cycle_length)
        for selection_type, segments, class_index, site, strength in loci:
            tracks = _convert_to_float16(selection_type.compute_tracks(segments[segment_index], model.sample))
            site_bin = site / selection_type.cells_per_bin
            yield selection_type, Replicate(replicate_id, tracks, class_index, site_bin, strength)


def split_replicates(replicates: Sequence[Replicate]) -> tuple[list[Replicate], list[Replicate]]:
    """Split `replicates` into `(training, test)`. The test set has the lowest IDs."""
    id_count = max(replicate.replicate_id for replicate in replicates) + 1
    first_training_id = min(max(TEST_FRACTION * id_count, MIN_TEST_REPLICATES), id_count / 2)
    return [replicate for replicate in replicates if replicate.replicate_id >= first_training_id], [
        replicate for replicate in replicates if replicate.replicate_id < first_training_id
    ]


def _simulate_selected_locus(
    model: NeutralModel, selection_type: SelectionType, replicate_id: int, rng: np.random.Generator
) -> _Locus:
    class_index = selection_type.class_cycle[replicate_id % len(selection_type.class_cycle)]
    selection, strength = sample_selection(selection_type.classes[class_index], model, rng)
    cells, centre = model.layout.sample_locus(REPLICATE_FLANK_BINS * selection_type.cells_per_bin, rng)
    site = (
        rng.uniform(0, cells.stop - cells.start)
        if rng.random() < OFF_CENTRE_FRACTION
        else centre + rng.random()
    )
    segments = model.simulate_segments(cells, rng, selection, site * model.window_length / CELLS_PER_WINDOW)
    return _Locus(selection_type, segments, class_index, site, strength)


def _convert_to_float16(tracks: Tracks) -> Tracks:
    return Tracks(*(array.astype(np.float16) for array in tracks))
