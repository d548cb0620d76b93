"""The two selection types (sweeps and balancing selection), and the parameter distributions of their simulations."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from srsflow.popgen.names import (
    BALANCING,
    BALANCING_AGE_RANGE,
    HARD_SWEEP,
    PARTIAL_SWEEP,
    SOFT_SWEEP,
    SWEEP_STRENGTH_RANGE,
)
from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW, GenomeSegment, SampleSpec
from srsflow.popgen.scan.genome.tracks import (
    TrackIndex,
    Tracks,
    compute_balancing_tracks,
    compute_sweep_tracks,
)
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel
from srsflow.popgen.simulation.smc.backward_trajectory import BalancingSelection, Sweep

# N is `NeutralModel.sweep_size` for sweeps, and `NeutralModel.effective_size` for balancing selection.
MIN_STRENGTH_PER_WINDOW_RHO = 6  # a sweep with a lower 2Ns per 4Nr of a window affects less than a window
SMALL_POPULATION_S_RANGE = (0.05, 1.0)  # upper limits on the lowest and the highest simulated s
END_FREQUENCY_RANGE = (0.3, 0.95)  # of partial sweeps
START_FREQUENCY_RANGE = (0.001, 0.05)  # of soft sweeps
SINGLE_ORIGIN_FRACTION = 0.3  # of soft sweeps: the standing copies descend from one mutation
MAX_TIME_SINCE_FIXATION = 0.1  # in N generations
BALANCING_FREQUENCY_RANGE = (0.2, 0.8)


class TrainingBinCounts(NamedTuple):
    """Numbers of training bins per replicate, in addition to the three at a selected site."""

    linked: int
    neutral: int
    hard_negative: int  # additional neutral bins, with the highest haplotype sharing


class SelectionType(NamedTuple):
    name: str
    classes: tuple[str, ...]
    class_cycle: tuple[int, ...]  # class indices of successive replicates; the hardest class is oversampled
    cells_per_bin: int  # a bin is one row of the tracks
    compute_tracks: Callable[[GenomeSegment, SampleSpec], Tracks]
    min_peak_distance: int  # bins
    fdr_weight: float  # its fraction of the allowed false discoveries
    hidden_layer_sizes: tuple[int, ...]
    network_count: int
    training_bin_counts: TrainingBinCounts
    descriptors: Mapping[str, tuple[int, int]]  # track index, and the flank length in bins to average over


SWEEP_TYPE = SelectionType(
    "sweeps",
    (HARD_SWEEP, PARTIAL_SWEEP, SOFT_SWEEP),
    (0, 1, 2, 2),
    CELLS_PER_WINDOW,
    compute_sweep_tracks,
    15,
    0.85,
    (64, 32),
    3,
    TrainingBinCounts(linked=3, neutral=20, hard_negative=4),
    {
        "diversity": (TrackIndex.DIVERSITY, 1),
        "diversity_around": (TrackIndex.DIVERSITY, 10),
        "common_alleles": (TrackIndex.HIGHEST_MAF_BIN, 4),
        "linkage": (TrackIndex.LD + 2, 4),
        "sharing": (TrackIndex.get_sharing_index(2, 2), 1),
        "long_sharing": (TrackIndex.get_sharing_index(8, 2), 1),
    },
)
BALANCING_TYPE = SelectionType(
    "balance",
    (BALANCING,),
    (0,),
    1,
    compute_balancing_tracks,
    100,
    0.15,
    (32, 16),
    1,
    # No hard negatives: the signal is in a few tracks, and a biased sample would attenuate it.
    TrainingBinCounts(linked=1, neutral=60, hard_negative=0),
    {
        "diversity": (TrackIndex.DIVERSITY, 1),
        "diversity_around": (TrackIndex.DIVERSITY, 15),
        "twins": (TrackIndex.LD_PROXIES + 2, 1),
        "twins_around": (TrackIndex.LD_PROXIES + 2, 15),
    },
)
SELECTION_TYPES = (SWEEP_TYPE, BALANCING_TYPE)


def compute_strength_range(model: NeutralModel) -> tuple[float, float]:
    """Return the range of 2Ns to simulate under `model`: higher for sparse SNPs, and lower in a small population."""
    window_rho = 4 * model.sweep_size * model.mean_recombination_rate * model.window_length
    factor = max(MIN_STRENGTH_PER_WINDOW_RHO * window_rho / SWEEP_STRENGTH_RANGE[0], 1)
    low, high = np.minimum(
        np.multiply(SWEEP_STRENGTH_RANGE, factor), np.multiply(SMALL_POPULATION_S_RANGE, 2 * model.sweep_size)
    )
    return float(low), float(high)


def sample_selection(
    class_name: str, model: NeutralModel, rng: np.random.Generator
) -> tuple[Sweep | BalancingSelection, float]:
    """Draw the parameters of the class `class_name` with `rng`, for the population sizes of `model`.

    Returns `(selection, strength)`. The strength is 2Ns for a sweep, and the allele's age in N generations for
    balancing selection.
    """

    def sample_log_uniform(bounds: tuple[float, float]) -> float:
        return float(np.exp(rng.uniform(*np.log(bounds))))

    if class_name == BALANCING:
        age = sample_log_uniform(BALANCING_AGE_RANGE)
        return BalancingSelection(rng.uniform(*BALANCING_FREQUENCY_RANGE), age * model.effective_size), age
    strength = sample_log_uniform(compute_strength_range(model))
    s, generations_since_end = (
        strength / (2 * model.sweep_size),
        rng.uniform(0, MAX_TIME_SINCE_FIXATION * model.sweep_size),
    )
    if class_name == PARTIAL_SWEEP:
        return Sweep(s, rng.uniform(*END_FREQUENCY_RANGE)), strength
    if class_name == SOFT_SWEEP:
        return Sweep(
            s,
            1,
            generations_since_end,
            sample_log_uniform(START_FREQUENCY_RANGE),
            rng.random() < SINGLE_ORIGIN_FRACTION,
        ), strength
    return Sweep(s, generations_since_end=generations_since_end), strength
