"""Forward Wright-Fisher trajectories of the selected allele, conditioned on its presence in the sample."""

from typing import NamedTuple

import numpy as np

from srsflow.popgen.simulation.scenario import Scenario, SelectedAllele
from srsflow.utils.jit import njit

# The limit over all attempts, a few seconds of CPU time. It is raised to 200 times the allele's age if that is more.
MAX_GENERATIONS = 20_000_000


class ForwardTrajectory(NamedTuple):
    derived_counts: np.ndarray  # (age + 1, demes): copies of the allele, t generations ago
    sampled_counts: dict[str, int]  # copies in each population's sample


def simulate_forward_trajectory(
    scenario: Scenario, allele: SelectedAllele, rng: np.random.Generator
) -> ForwardTrajectory:
    """Draw trajectories of `allele` in `scenario` with `rng` until its sample frequency is in its `frequency_range`.

    Raises InputError when the generation limit is reached.
    """
    demography = scenario.demography
    timeline, origin_deme = demography.timeline, demography.find_ancestral_deme(allele.population, allele.age)
    min_count, max_count = allele.compute_count_range(2 * scenario.individuals[allele.population])
    derived_counts = np.zeros((allele.age + 1, len(demography.deme_names)), np.int64)
    remaining_generations, attempt_count = max(MAX_GENERATIONS, 200 * allele.age), 0
    while remaining_generations > 0:
        remaining_generations, new_attempts = _simulate_until_survival(
            rng, derived_counts, *timeline, origin_deme, allele.s, allele.h, remaining_generations
        )
        attempt_count += new_attempts
        if not remaining_generations:
            break
        present_counts = dict(
            zip(
                demography.deme_names,
                zip(derived_counts[0], timeline.haploid_sizes[0], strict=True),
                strict=True,
            )
        )
        sampled_counts = {
            name: rng.hypergeometric(
                present_counts[name][0],
                present_counts[name][1] - present_counts[name][0],
                2 * individual_count,
            )
            for name, individual_count in scenario.individuals.items()
        }
        if min_count <= sampled_counts[allele.population] <= max_count:
            return ForwardTrajectory(derived_counts, sampled_counts)
        remaining_generations -= 200  # the cost of this Python iteration, in simulated generations
    raise allele.build_unreachable_error(attempt_count)


@njit(cache=True, nogil=True, error_model="numpy")
def compute_gamete_frequency(derived_count: int, haploid_size: int, s: float, h: float) -> float:
    """Return the frequency after selection of an allele with `derived_count` of `haploid_size` copies.

    Genotype fitnesses are 1, 1 + `h` * `s` and 1 + `s`.
    """
    if derived_count == 0:
        return 0.0
    p = derived_count / haploid_size
    q = 1 - p
    derived_weight = p * (p * (1 + s) + q * (1 + h * s))
    return derived_weight / (derived_weight + q * (q + p * (1 + h * s)))


@njit(cache=True, nogil=True, error_model="numpy")
def _simulate_until_survival(
    rng: np.random.Generator,
    derived_counts: np.ndarray,
    haploid_sizes: np.ndarray,
    period_indices: np.ndarray,
    migration_matrices: np.ndarray,
    origin_deme: int,
    s: float,
    h: float,
    remaining_generations: int,
) -> tuple[int, int]:
    """Simulate Wright-Fisher trajectories from one allele copy until one survives.

    Writes to `derived_counts`, of shape (age + 1, deme_count). Returns `(remaining_generations, attempt_count)`.
    """
    age, deme_count, last_row = len(derived_counts) - 1, derived_counts.shape[1], len(haploid_sizes) - 1
    gamete_frequencies = np.zeros(deme_count)
    derived_counts[age, origin_deme] = 1
    time, attempt_count = age, 1
    while time > 0 and remaining_generations > 0:
        for deme in range(deme_count):
            gamete_frequencies[deme] = compute_gamete_frequency(
                derived_counts[time, deme], haploid_sizes[min(time, last_row), deme], s, h
            )
        time -= 1
        remaining_generations -= 1
        row, total = min(time, last_row), 0
        for deme in range(deme_count):
            probability = 0.0
            for source in range(deme_count):
                probability += (
                    migration_matrices[period_indices[row], deme, source] * gamete_frequencies[source]
                )
            derived_counts[time, deme] = rng.binomial(haploid_sizes[row, deme], min(probability, 1.0))
            total += derived_counts[time, deme]
        if total == 0:
            time, attempt_count = age, attempt_count + 1
    return remaining_generations, attempt_count
