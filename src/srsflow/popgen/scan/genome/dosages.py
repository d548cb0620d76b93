"""The target's genotypes as a matrix of allele dosages."""

import numpy as np

from srsflow.popgen.scan.genome.genotypes import PackedGenotypes, SampleSpec


def unpack_dosages(genotypes: PackedGenotypes, sample: SampleSpec) -> np.ndarray:
    """Return the target's dosages in `genotypes`, as int8 of shape (sites, columns): 0, 1, 2, or -1 if missing.

    A column is an individual if `sample` is diploid, and otherwise a haplotype, with the dosages 0 and 2.
    """
    alleles, called = (
        np.unpackbits(plane.view(np.uint8), axis=1, count=sample.haplotype_counts[0], bitorder="little").view(
            np.int8
        )
        for plane in (genotypes.alleles, genotypes.called_bits)
    )
    if sample.diploid:
        return (alleles[:, ::2] + alleles[:, 1::2]) | (called[:, ::2] & called[:, 1::2]) - 1
    return 2 * alleles | called - 1


def find_common_sites(genotypes: PackedGenotypes, sample: SampleSpec, min_maf: float) -> np.ndarray:
    """Return the indices of the `genotypes` with a MAF >= `min_maf` and over half of the calls of `sample`'s target."""
    allele_counts, called_counts = genotypes.count_alleles(sample.word_slices[0])
    minor_counts = np.minimum(allele_counts, called_counts - allele_counts)
    return np.flatnonzero(
        (minor_counts >= min_maf * called_counts) & (2 * called_counts > sample.haplotype_counts[0])
    )


def standardise_dosages(dosages: np.ndarray) -> np.ndarray:
    """Return `dosages` as float32 rows of mean 0 and norm 1, whose products are correlations. Missing values are 0."""
    called_mask = dosages >= 0
    values = np.maximum(dosages, 0).astype(np.float32)
    values -= values.sum(1, keepdims=True) / np.maximum(called_mask.sum(1, keepdims=True), 1)
    values *= called_mask
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), 1e-6)[:, None]
    return values
