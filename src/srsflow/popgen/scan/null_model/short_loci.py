"""SNPs that are clustered in short sequenced loci, as in RADseq and genotyping by sequencing."""

from collections.abc import Iterable

import numpy as np

from srsflow.popgen.simulation.sequential import RateMaps

LOCUS_LENGTH = 300  # bp
MIN_SNP_DISTANCE = 3000  # bp, as the genome's mean; denser SNPs are treated as a whole genome
MIN_SNPS_PER_LOCUS = 0.3


def estimate_snps_per_locus(positions: Iterable[np.ndarray], snp_distance: float) -> float:
    """Return the mean SNP count of a locus, or 0 if the SNPs are not clustered.

    `positions` has each contig's sorted positions, and `snp_distance` is their mean distance, both in bp. If a
    locus's SNP count is Poisson, its mean is the mean number of other SNPs in the locus of a SNP.
    """
    if snp_distance < MIN_SNP_DISTANCE:
        return 0.0
    downstream_counts = np.concatenate(
        [
            np.searchsorted(position, position + LOCUS_LENGTH) - np.arange(len(position)) - 1
            for position in positions
        ]
    )
    snp_count = 2 * (downstream_counts.mean() - LOCUS_LENGTH / snp_distance)
    return float(snp_count) if snp_count >= MIN_SNPS_PER_LOCUS else 0.0


def restrict_mutations_to_loci(rates: RateMaps, locus_distance: float, rng: np.random.Generator) -> RateMaps:
    """Return `rates` with the same expected mutations, in loci drawn with `rng` about `locus_distance` bp apart."""
    length = rates.edges[-1]
    starts = np.sort(
        rng.uniform(-LOCUS_LENGTH, length, rng.poisson((length + LOCUS_LENGTH) / locus_distance))
    )
    edges = np.union1d(rates.edges, np.clip([starts, starts + LOCUS_LENGTH], 0, length))
    midpoints = (edges[:-1] + edges[1:]) / 2
    locus_counts = np.searchsorted(starts, midpoints) - np.searchsorted(starts, midpoints - LOCUS_LENGTH)
    cells = np.searchsorted(rates.edges[1:-1], midpoints)
    return RateMaps(
        edges,
        rates.recombination[cells],
        rates.mutation[cells] * locus_counts * (locus_distance / LOCUS_LENGTH),
        None if rates.size_factors is None else rates.size_factors[cells],
    )
