"""Long regions of low recombination, and the local effective size under background selection."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from srsflow.popgen.scan.genome.genotypes import CELLS_PER_WINDOW

# A cold region's length in windows and its factor on the recombination rate are log-uniform in these ranges.
COLD_LENGTH_RANGE, COLD_FACTOR_RANGE = (15, 150), (0.01, 0.2)
LINKED_WINDOW_COUNT = 10  # deleterious mutations within this many windows reduce a site's effective size
MIN_SIZE_FACTOR = 0.15  # interference among deleterious mutations limits their effect without recombination
MAX_RELATIVE_LOAD = 100


def sample_cold_factors(cell_count: int, cold_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Draw cold regions that cover about `cold_fraction` of `cell_count` cells. Return each cell's rate factor."""
    min_length, max_length = np.multiply(COLD_LENGTH_RANGE, CELLS_PER_WINDOW)
    mean_length = (max_length - min_length) / np.log(max_length / min_length)
    factors = np.ones(cell_count)
    for _ in range(rng.poisson(cold_fraction * (cell_count + max_length) / mean_length)):
        start = rng.integers(-max_length, cell_count)
        length, factor = np.exp(rng.uniform(*np.log([(min_length, max_length), COLD_FACTOR_RANGE]).T))
        factors[max(start, 0) : max(start + int(length), 0)] = factor
    return factors


def compute_relative_load(
    relative_recombination: np.ndarray, relative_gene_density: np.ndarray
) -> np.ndarray:
    """Return each cell's deleterious mutations per crossover, U/R, relative to a cell with the genome's mean rates.

    Both arguments have one value per cell, with a genome-wide mean of 1.
    """
    recombination, gene_density = uniform_filter1d(
        [relative_recombination, relative_gene_density], LINKED_WINDOW_COUNT * CELLS_PER_WINDOW
    )
    return gene_density / np.maximum(recombination, 1 / MAX_RELATIVE_LOAD)


def compute_size_factors(relative_load: np.ndarray, mean_load: float) -> np.ndarray:
    """Return B = exp(-U/R) (Hudson and Kaplan 1995) for U/R = `mean_load` * `relative_load`, over B at `mean_load`."""
    return np.maximum(np.exp(-mean_load * (relative_load - 1)), MIN_SIZE_FACTOR)
