"""Imputation of unknown alleles, for the statistics that compare complete haplotype or genotype sequences.

An unknown allele is copied from a donor sample, drawn with a weight that doubles for each consecutive common SNP
at which the two match on either side. Treating it as a wildcard would lengthen haplotypes, and drawing it by
frequency alone would shorten them. Only called alleles within a bounded distance are used, and the draw is a
hash of the position and the sample, so the result is independent of chunk and shard boundaries.
"""

# Casts to NumPy's integers choose the compiled types; to mypy they are not ints.
# mypy: disable-error-code="arg-type, assignment, return-value, operator, call-overload"

import numpy as np

from srsflow.popgen.io.sites import FIRST_ALLELE_MASK, SEGMENT_STRIDE, SiteBlock, count_bits
from srsflow.utils.jit import njit

MAX_PANEL_SIZE = 512  # sequences compared with each other; the bound keeps the run time linear
CONTEXT_BITS = 30  # on each side
CONTEXT_MAF = 0.05
LEFT, RIGHT, LEFT_CALLED, RIGHT_CALLED = range(4)

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def get_sequence_bits(sites: SiteBlock, population: int, phased: bool) -> np.ndarray:
    """Return the first bit of each sequence of `population` in `sites`: a haplotype if `phased`, else an individual."""
    return (
        sites.sample_layout.haplotype_bits[population]
        if phased
        else sites.sample_layout.get_first_bits(population)
    )


def impute_alleles(sites: SiteBlock, population_count: int, phased: bool, flank_length: int) -> np.ndarray:
    """Return the packed alleles of the SNPs `sites`, imputed in the first `population_count` populations.

    Context SNPs are within `flank_length` bp. Unless `phased`, an individual's first bit is whether all its alleles
    are derived, and its second bit whether any is.
    """
    alleles = sites.alleles
    if not phased:
        first, diploid = alleles & FIRST_ALLELE_MASK, sites.sample_layout.diploid_bits
        second = (alleles >> 1 & diploid) | (first & ~diploid)
        alleles = (first & second) | (first | second) << 1
    if not sites.unknown_bits.any():
        return alleles
    imputed = alleles.copy()
    for population in range(population_count):
        derived, called = sites.derived_counts[:, population], sites.called_counts[:, population]
        context = np.flatnonzero(np.minimum(derived, called - derived) >= np.maximum(CONTEXT_MAF * called, 1))
        bits = get_sequence_bits(sites, population, phased)
        for panel in np.array_split(bits, -(-len(bits) // MAX_PANEL_SIZE)):
            rows = np.flatnonzero(count_bits(sites.unknown_bits, sites.sample_layout.pack_bits(panel)))
            site_arguments = sites.coordinate, context, rows, flank_length
            _impute_panel(
                alleles,
                sites.unknown_bits,
                panel.astype(np.uint32),
                1 if phased else 2,
                *site_arguments,
                imputed,
            )
    return imputed


@kernel
def _impute_panel(
    alleles: np.ndarray,
    unknown: np.ndarray,
    panel: np.ndarray,
    width: int,
    coordinate: np.ndarray,
    context: np.ndarray,
    rows: np.ndarray,
    flank_length: int,
    imputed: np.ndarray,
) -> None:
    """Impute `rows`. A sequence's `width` bits at the context sites on each side form a word, the nearest lowest."""
    panel_size, depth, code_mask = len(panel), CONTEXT_BITS // width, (1 << width) - 1
    words = np.zeros((4, panel_size), np.int32)
    code, called = np.empty(panel_size, np.int32), np.empty(panel_size, np.int32)
    donor_weights, allele_weights = np.zeros(panel_size, np.float32), np.empty((3, panel_size), np.float32)
    left_loaded_count = right_loaded_count = 0  # context sites shifted into the left and right words so far
    weighted_context = (-1, -1, -1, -1)
    for row in rows:
        before, after = np.searchsorted(context, row), np.searchsorted(context, row, "right")
        for site in range(max(left_loaded_count, before - depth), before):
            _unpack_row(alleles[context[site]], unknown[context[site]], panel, code_mask, code, called)
            for i in range(panel_size):
                words[LEFT, i] = words[LEFT, i] << width | code[i]
                words[LEFT_CALLED, i] = words[LEFT_CALLED, i] << width | called[i]
        for site in range(max(right_loaded_count, after), after + depth):
            called[:] = code[:] = 0
            if site < len(context):
                _unpack_row(alleles[context[site]], unknown[context[site]], panel, code_mask, code, called)
            for i in range(panel_size):
                words[RIGHT, i] = words[RIGHT, i] >> width | code[i] << CONTEXT_BITS - width
                words[RIGHT_CALLED, i] = words[RIGHT_CALLED, i] >> width | called[i] << CONTEXT_BITS - width
        left_loaded_count, right_loaded_count = before, after + depth
        left, right = min(depth, before), min(depth, len(context) - after)
        while left and coordinate[row] - coordinate[context[before - left]] > flank_length:
            left -= 1
        while right and coordinate[context[after + right - 1]] - coordinate[row] > flank_length:
            right -= 1
        sentinel_bits = np.int32(1 << width * left), np.int32(1 << width * right)
        if weighted_context != (before, after, left, right):
            weighted_context = (before, after, left, right)
            _compute_donor_weights(words, sentinel_bits, left + right, donor_weights)

        _unpack_row(alleles[row], unknown[row], panel, code_mask, code, called)
        min_code, max_code = code_mask, 0
        for i in range(panel_size):
            min_code, max_code = min(min_code, code[i] if called[i] else code_mask), max(max_code, code[i])
            allele_weights[0, i] = donor_weights[i] * called[i]
            allele_weights[1, i], allele_weights[2, i] = (
                allele_weights[0, i] * (code[i] & 1),
                allele_weights[0, i] * (code[i] >> 1),
            )
        for i in range(panel_size):
            if not called[i]:
                drawn = max_code
                if min_code < max_code:
                    total, first, second = _sum_donor_weights(words, i, width, sentinel_bits, allele_weights)
                    draw = total * _hash_to_uniform(coordinate[row] % SEGMENT_STRIDE, panel[i])
                    drawn = code_mask if draw < first else 2 if draw < second else 0
                imputed[row, panel[i] >> 3] |= drawn << (panel[i] & 7)


@kernel
def _unpack_row(
    alleles: np.ndarray,
    unknown: np.ndarray,
    panel: np.ndarray,
    code_mask: int,
    code: np.ndarray,
    called: np.ndarray,
) -> None:
    for i in range(len(panel)):
        byte, shift = np.uint32(panel[i] >> 3), panel[i] & 7
        code[i], called[i] = alleles[byte] >> shift & code_mask, ~unknown[byte] >> shift & 1


@kernel
def _compute_donor_weights(
    words: np.ndarray, sentinel_bits: tuple[int, int], context_site_count: int, donor_weights: np.ndarray
) -> None:
    """A sequence with mostly missing context would match all others, so it gets a negligible weight."""
    for i in range(len(donor_weights)):
        called_count = _count_set_bits(words[LEFT_CALLED, i] & sentinel_bits[0] - 1) + _count_set_bits(
            words[RIGHT_CALLED, i] & sentinel_bits[1] - 1
        )
        donor_weights[i] = 1.0 if 2 * called_count >= context_site_count else 2.0**-60


@kernel
def _count_set_bits(bits: int) -> int:
    bits = np.int32(bits - (bits >> 1 & 0x55555555))
    bits = np.int32((bits & 0x33333333) + (bits >> 2 & 0x33333333))
    return np.int32(((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


@kernel
def _sum_donor_weights(
    words: np.ndarray, recipient: int, width: int, sentinel_bits: tuple[int, int], allele_weights: np.ndarray
) -> tuple[float, float, float]:
    """The weight of all donors, and of those with the first and the second bit set."""
    left, right = words[LEFT, recipient], words[RIGHT, recipient]
    left_called, right_called = words[LEFT_CALLED, recipient], words[RIGHT_CALLED, recipient]
    total = first = second = np.float32(0)
    for i in range(words.shape[1]):
        weight = _compute_match_weight(
            left ^ words[LEFT, i], left_called & words[LEFT_CALLED, i], width, sentinel_bits[0]
        )
        weight *= _compute_match_weight(
            right ^ words[RIGHT, i], right_called & words[RIGHT_CALLED, i], width, sentinel_bits[1]
        )
        total += weight * allele_weights[0, i]
        first += weight * allele_weights[1, i]
        second += weight * allele_weights[2, i]
    return total, first, second


@kernel
def _compute_match_weight(differing: int, called: int, width: int, sentinel_bit: int) -> float:
    """2 to the power of the bits before the first difference."""
    differing = np.uint32(differing)
    mismatches = np.int32((differing | differing >> np.uint32(width & 2) // 2) & called | sentinel_bit)
    return np.float32(np.int32(mismatches & -mismatches))


@kernel
def _hash_to_uniform(position: int, bit: int) -> float:
    """A number from 0 to 1, by the mixing function of SplitMix64."""
    mixed = np.uint64(position) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(bit)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((mixed >> np.uint64(44)) + 0.5) / 2.0**20
