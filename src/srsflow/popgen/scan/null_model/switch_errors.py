"""Switch errors of statistical phasing, which exchange an individual's haplotypes downstream of a position."""

import numpy as np

from srsflow.popgen.scan.genome.genotypes import SampleSpec, swap_haplotype_bits


def apply_switch_errors(
    alleles: np.ndarray, position: np.ndarray, rate: float, sample: SampleSpec, rng: np.random.Generator
) -> None:
    """Add switch errors to the diploid individuals of `sample` in place, at `rate` per individual and bp, with `rng`.

    `alleles` has shape (sites, words), and `position` is each site's bp from the segment's start, ascending.
    """
    first_bits, length = sample.haplotype_bits[::2].astype(np.uint64), position.max(initial=0)
    bits = rng.choice(first_bits, rng.poisson(rate * length * len(first_bits)))
    switches = np.zeros_like(alleles)
    site_indices = np.searchsorted(position, rng.uniform(0, length, len(bits)))
    np.bitwise_xor.at(switches, (site_indices, bits // 64), np.uint64(3) << bits % 64)
    alleles ^= (alleles ^ swap_haplotype_bits(alleles)) & np.bitwise_xor.accumulate(switches)
