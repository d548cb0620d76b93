"""A demography as epochs of constant rates: the input of the sequential simulator."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from srsflow.popgen.simulation.demography import Demography

MAX_HAZARD = 40.0  # a cumulative hazard at which an event is numerically certain
LOG_SIZE_STEP = 0.1  # a new epoch starts when the log of a population size has changed by this
# Demes without a common ancestor are merged after this multiple of their total haploid size, in generations.
FORCED_MERGE_TIME_FACTOR = 20


class Epochs(NamedTuple):
    """Rates per generation, backwards in time. The last epoch is infinite, and all lineages can coalesce in it.

    Each lineage is in a pool: one for each deme, and a last one for the carriers of a selected allele.
    """

    starts: np.ndarray  # (epochs,): generations ago
    coalescence_rates: np.ndarray  # (epochs, pools): of a pair
    migration_rates: np.ndarray  # (epochs, pools, pools)
    selected_deme: np.ndarray  # (epochs,): the deme of the target's ancestors, where selection acts
    frequency: np.ndarray  # (epochs,): of the selected allele in `selected_deme`

    def find_indices(self, times: np.ndarray) -> np.ndarray:
        """Return the epoch index of each of `times`, in generations ago."""
        return np.searchsorted(self.starts, times, side="right") - 1

    def get_selected_deme_haploid_sizes(self, times: np.ndarray) -> np.ndarray:
        """Return the haploid size of the selected deme at each of `times`, in generations ago."""
        epoch = self.find_indices(times)
        return 1 / self.coalescence_rates[epoch, self.selected_deme[epoch]]


def build_epochs_from_sizes(starts: np.ndarray, sizes: np.ndarray) -> Epochs:
    """Return the epochs of one population with the diploid `sizes` from `starts`, in generations ago, backwards."""
    epoch_count = len(starts)
    coalescence_rates = np.column_stack([0.5 / sizes, np.zeros(epoch_count)])
    return Epochs(
        starts.astype(float),
        coalescence_rates,
        np.zeros((epoch_count, 2, 2)),
        np.zeros(epoch_count, np.int64),
        np.zeros(epoch_count),
    )


def build_epochs_from_demography(demography: Demography, target: str) -> Epochs:
    """Discretise `demography` into epochs. The selected deme is the population `target`, or its ancestor."""
    haploid_sizes, period_indices, migration_matrices = demography.timeline
    size_bins = np.round(np.log(np.maximum(haploid_sizes, 1)) / LOG_SIZE_STEP)
    change_mask = (np.diff(size_bins, axis=0) != 0).any(axis=1) | (np.diff(period_indices) != 0)
    starts = np.append(0, np.flatnonzero(change_mask) + 1)
    inverse_sizes = np.where(haploid_sizes > 0, 1 / np.maximum(haploid_sizes, 1), 0)
    coalescence_rates = (
        np.add.reduceat(inverse_sizes, starts) / np.diff(starts, append=len(haploid_sizes))[:, None]
    )
    migration_probabilities = migration_matrices[period_indices[starts]] * (
        1 - np.eye(haploid_sizes.shape[1])
    )
    emigration_probability = np.clip(migration_probabilities.sum(axis=2, keepdims=True), 1e-300, 1)
    with np.errstate(divide="ignore"):
        migration_rates = (
            migration_probabilities
            / emigration_probability
            * np.minimum(-np.log1p(-emigration_probability), MAX_HAZARD)
        )
    ancestors = np.array(
        [[demography.find_ancestral_deme(name, start) for name in demography.deme_names] for start in starts]
    )
    # A crossover can leave a lineage in a deme at times before that deme exists, so force it into the ancestor.
    epoch, nonexistent_deme = np.nonzero(ancestors != np.arange(len(demography.deme_names)))
    migration_rates[epoch, nonexistent_deme] = 0
    migration_rates[epoch, nonexistent_deme, ancestors[epoch, nonexistent_deme]] = MAX_HAZARD
    selected_deme = ancestors[:, demography.deme_names.index(target)]
    if np.count_nonzero(haploid_sizes[-1]) > 1:
        merge_time = starts[-1] + FORCED_MERGE_TIME_FACTOR * haploid_sizes[-1].sum()
        merge_rates = np.zeros_like(migration_rates[-1])
        merge_rates[np.arange(len(merge_rates)) != selected_deme[-1], selected_deme[-1]] = MAX_HAZARD
        starts, selected_deme = (
            np.append(starts, [merge_time, merge_time + 1]),
            np.append(selected_deme, [selected_deme[-1]] * 2),
        )
        coalescence_rates = np.concatenate([coalescence_rates, coalescence_rates[[-1, -1]]])
        migration_rates = np.concatenate([migration_rates, [merge_rates, merge_rates]])
    return Epochs(
        starts.astype(float),
        np.pad(coalescence_rates, ((0, 0), (0, 1))),
        np.pad(migration_rates, ((0, 0), (0, 1), (0, 1))),
        selected_deme,
        np.zeros(len(starts)),
    )


class BackwardTrajectory(NamedTuple):
    """A selected allele's frequency backwards in time, as means over the steps between `time_edges`."""

    time_edges: np.ndarray  # (steps + 1,): generations ago, from 0 to its origin
    frequency: np.ndarray
    inverse_frequencies: np.ndarray  # (steps, 2): the means of 1 / (1 - p) and 1 / p
    has_single_origin: bool  # otherwise each copy at the last edge is on an independent haplotype


def add_selected_allele(neutral_epochs: Epochs, trajectory: BackwardTrajectory) -> Epochs:
    """Return `neutral_epochs` with the selected deme split into two allelic pools, according to `trajectory`.

    The derived allele does not migrate out of that deme.
    """
    origin_time = trajectory.time_edges[-1]
    event_duration = 1e-6 * origin_time
    starts = np.union1d(
        neutral_epochs.starts,
        np.append(trajectory.time_edges, [origin_time + event_duration, origin_time + 2 * event_duration]),
    )
    epochs = Epochs(starts, *(column[neutral_epochs.find_indices(starts)] for column in neutral_epochs[1:]))
    rows = np.flatnonzero(starts < origin_time)
    selected_deme, step = (
        epochs.selected_deme[rows],
        np.searchsorted(trajectory.time_edges, starts[rows], side="right") - 1,
    )
    epochs.frequency[rows] = trajectory.frequency[step]
    epochs.coalescence_rates[rows, -1] = (
        epochs.coalescence_rates[rows, selected_deme] * trajectory.inverse_frequencies[step, 1]
    )
    epochs.coalescence_rates[rows, selected_deme] *= trajectory.inverse_frequencies[step, 0]
    epochs.migration_rates[rows, selected_deme] /= 1 - trajectory.frequency[step, None]
    coalescence_epoch, mutation_epoch = np.searchsorted(starts, [origin_time, origin_time + event_duration])
    if trajectory.has_single_origin:
        epochs.coalescence_rates[coalescence_epoch, -1] = MAX_HAZARD / event_duration
    epochs.migration_rates[mutation_epoch, -1, epochs.selected_deme[mutation_epoch]] = (
        MAX_HAZARD / event_duration
    )
    return epochs
