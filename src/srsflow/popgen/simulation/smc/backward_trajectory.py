"""Frequency trajectories of selected alleles, simulated backwards from the present.

In reversed time, a beneficial allele that has reached a frequency behaves as a deleterious allele that starts
there and is lost (Maruyama 1974). This is exact at a constant population size, and approximate otherwise.
"""

from dataclasses import dataclass

import numpy as np

from srsflow.popgen.simulation.smc.epochs import BackwardTrajectory, Epochs
from srsflow.utils.jit import njit

SELECTION_PER_STEP = 0.02  # the maximum selective advantage of one allele copy per time step
MAX_STEP_COUNT = 200_000
EPOCHS_PER_PHASE = 60  # for each of the selected and the neutral phase of a trajectory


@dataclass(frozen=True)
class Sweep:
    """Fitnesses are 1, 1 + s/2 and 1 + s."""

    s: float
    end_frequency: float = 1.0
    generations_since_end: float = 0.0  # since the allele reached `end_frequency`
    start_frequency: float = 0.0  # at the onset of selection; 0 for a new mutation
    has_single_origin: bool = True  # whether the standing copies descend from one mutation

    def sample_trajectory(self, neutral_epochs: Epochs, rng: np.random.Generator) -> BackwardTrajectory:
        """Draw a trajectory with `rng`, for the selected deme of `neutral_epochs`."""
        advantage = self.s / 2
        haploid_sizes = neutral_epochs.get_selected_deme_haploid_sizes(neutral_epochs.starts)
        max_step = SELECTION_PER_STEP / advantage
        step = np.clip(haploid_sizes.min() / 100, max_step / 10, max_step)
        scaled_sizes = haploid_sizes / step
        starts = (neutral_epochs.starts - self.generations_since_end) / step
        seed = int(rng.integers(2**32))
        # Immigration maintains the ancestral allele at migration-selection balance.
        immigration = neutral_epochs.migration_rates[0, neutral_epochs.selected_deme[0]].sum()
        max_frequency = 1 - min(max(immigration / advantage, 1e-9), 0.1)
        end = min(self.end_frequency, max_frequency)
        selected_phase = _simulate_backward_trajectory(
            seed, end, self.start_frequency, advantage * step, starts, scaled_sizes
        )
        phases = [selected_phase]
        if self.start_frequency and self.has_single_origin:
            phases.append(
                _simulate_backward_trajectory(
                    seed + 1, selected_phase[-1], 0.0, 0.0, starts - len(selected_phase), scaled_sizes
                )
            )
        frequency = np.concatenate(phases)
        offsets = np.cumsum([0, *map(len, phases)])
        epoch_offsets = np.unique(
            np.linspace(offsets[:-1], offsets[1:], EPOCHS_PER_PHASE, endpoint=False).astype(int)
        )
        edges = self.generations_since_end + step * np.append(epoch_offsets, len(frequency))
        values = np.column_stack([frequency, 1 / (1 - frequency), 1 / frequency])
        means = (
            np.add.reduceat(values, epoch_offsets) / np.diff(epoch_offsets, append=len(frequency))[:, None]
        )
        if self.generations_since_end:
            edges, means = np.append(0, edges), np.vstack([[end, 1 / (1 - end), 1 / end], means])
        return BackwardTrajectory(edges, means[:, 0], means[:, 1:], self.has_single_origin)


@dataclass(frozen=True)
class BalancingSelection:
    """An allele maintained at a constant `frequency` since its origin."""

    frequency: float
    age: float  # generations

    def sample_trajectory(self, neutral_epochs: Epochs, rng: np.random.Generator) -> BackwardTrajectory:
        """Return the constant trajectory. `neutral_epochs` and `rng` are unused, and match the signature of `Sweep`."""
        inverse_frequencies = np.array([[1 / (1 - self.frequency), 1 / self.frequency]])
        return BackwardTrajectory(
            np.array([0, self.age]), np.array([self.frequency]), inverse_frequencies, True
        )


@njit(cache=True, nogil=True)
def _simulate_backward_trajectory(
    seed: int,
    initial_frequency: float,
    stop_frequency: float,
    advantage: float,
    starts: np.ndarray,
    haploid_sizes: np.ndarray,
) -> np.ndarray:
    """Return Wright-Fisher frequencies from `initial_frequency` down to `stop_frequency`, restarting after fixation."""
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator, one for each thread)
    trajectory = np.empty(MAX_STEP_COUNT)
    step_count = epoch = 0
    while step_count < MAX_STEP_COUNT:
        while epoch + 1 < len(starts) and starts[epoch + 1] <= step_count:
            epoch += 1
        haploid_size = int(haploid_sizes[epoch]) + 1
        if step_count == 0:
            frequency = min(initial_frequency, 1 - 1 / haploid_size)
        else:
            previous = trajectory[step_count - 1]
            expected = previous / (previous + (1 - previous) * (1 + advantage))
            frequency = np.random.binomial(haploid_size, expected) / haploid_size  # noqa: NPY002
        if frequency == 1:
            step_count = epoch = 0
        elif frequency <= stop_frequency and step_count:
            break
        else:
            trajectory[step_count] = frequency
            step_count += 1
    return trajectory[:step_count]
