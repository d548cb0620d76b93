"""What multiallelic SNPs add to pi, thetaW and dxy, whether their alleles are in one record or in several."""

from typing import NamedTuple

import numpy as np

from srsflow.popgen.io.sites import SiteBlock


class MultiallelicTerms(NamedTuple):
    """Each array has the shape (positions,)."""

    coordinate: np.ndarray
    called_counts: np.ndarray  # the target's alleles
    mutation_count: np.ndarray  # the target's distinct bases, minus 1
    diversity: np.ndarray  # the probability that two of the target's alleles differ
    divergence: np.ndarray  # the same for one of the target and one of the first outgroup


def compute_multiallelic_terms(sites: SiteBlock) -> MultiallelicTerms:
    """Compute the terms of the substitutions in `sites` that are multiallelic or share a position.

    Records that repeat a position and ALT base count once.
    """
    sites = sites[(sites.alt_base > 0) & ~sites.is_snp]
    coordinate, position_index = np.unique(sites.coordinate, return_inverse=True)
    alt_bases, base_index = np.unique(sites.alt_base, return_inverse=True)
    population_count = sites.called_counts.shape[1]
    counts = np.zeros((len(coordinate), len(alt_bases) + 1, population_count))  # REF is the last base
    np.maximum.at(counts, (position_index, base_index), sites.alt_counts)
    np.maximum.at(counts[:, -1], position_index, sites.called_counts)
    counts[:, -1] = np.maximum(counts[:, -1] - counts[:, :-1].sum(1), 0)
    called = counts.sum(1)
    target, outgroup = counts[..., 0], counts[..., min(1, population_count - 1)]
    differing_pairs = [
        (target * (other.sum(1, keepdims=True) - other)).sum(1) for other in (target, outgroup)
    ]
    return MultiallelicTerms(
        coordinate,
        called[:, 0].astype(np.int64),
        np.maximum(np.count_nonzero(target, axis=1) - 1, 0),
        differing_pairs[0] / np.maximum(called[:, 0] * (called[:, 0] - 1), 1),
        differing_pairs[1] / np.maximum(called[:, 0] * outgroup.sum(1), 1),
    )
