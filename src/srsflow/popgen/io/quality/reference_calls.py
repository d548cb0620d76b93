"""Detects VCFs that were merged from separate callings, which have `./.` in place of `0/0`."""

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.sites import POLYPLOID, SiteBlock, count_sample_bits

MAX_SNP_COUNT = 5000
MIN_CALL_COUNT = 10  # a sample's missing calls, and its calls with ALT
MIN_MISSING_FRACTION = 0.1
MIN_SITE_COUNT = 30  # at which a population has no call, and at which it has ALT
MAX_REF_RATIO = 0.02  # 0/0 calls for each missing one. With real missingness it is rarely below 1


def validate_reference_calls(snps: SiteBlock, source_name: str, sample_names: list[str]) -> None:
    """Raise InputError if a sample or a population has many missing calls and almost no `0/0`.

    `snps` are the first SNPs of the file `source_name`, and `sample_names` name the selected samples.
    """
    snps = snps[np.flatnonzero(snps.alt_counts.any(1))[:MAX_SNP_COUNT]]
    is_incomplete = snps.called_counts.sum(1) < snps.sample_layout.ploidy.sum()
    if is_incomplete.sum() < MIN_CALL_COUNT or POLYPLOID in snps.sample_layout.ploidy:
        return
    if description := _describe_affected_sample(snps, sample_names) or _describe_affected_population(
        snps, sample_names
    ):
        raise InputError(
            f"{source_name}: {description}. VCFs that were called separately and then merged have ./. in place of "
            "0/0, which biases every statistic. Call the samples jointly, or give --missing-as-ref (in a config, "
            "missing_as_ref: true) to read ./. as 0/0. If the calls are really missing, give --keep-missing "
            "(missing_as_ref: false)."
        )


def _describe_affected_sample(snps: SiteBlock, sample_names: list[str]) -> str:
    """Name a sample that lacks `0/0`, as after a merge of single-sample VCFs. Empty if there is none."""
    heterozygous = snps.sample_layout.find_heterozygotes(snps.alleles)
    missing = snps.unknown_bits & ~heterozygous
    alt = np.where(snps.alt_is_ancestral[:, None], ~snps.alleles, snps.alleles)
    reference = ~(alt | heterozygous | missing)
    missing_count, reference_count = (
        count_sample_bits(bits, len(sample_names)) for bits in (missing, reference)
    )
    alt_count = len(snps) - missing_count - reference_count
    # Against a distant reference genome 0/0 is rare overall, but not where the target varies.
    segregating = (snps.derived_counts[:, 0] > 0) & (snps.derived_counts[:, 0] < snps.called_counts[:, 0])
    segregating_missing_count, segregating_reference_count = (
        count_sample_bits(bits[segregating], len(sample_names)) for bits in (missing, reference)
    )
    affected = np.flatnonzero(
        (missing_count >= max(MIN_CALL_COUNT, MIN_MISSING_FRACTION * len(snps)))
        & (alt_count >= MIN_CALL_COUNT)
        & (reference_count <= MAX_REF_RATIO * np.minimum(missing_count, 2 * alt_count))
        & (segregating_reference_count <= MAX_REF_RATIO * segregating_missing_count)
    )
    if not len(affected):
        return ""
    sample = affected[0]
    return (
        f"{len(affected)} of {len(sample_names)} samples have missing calls but no homozygous reference calls "
        f"to match ('{sample_names[sample]}' has {missing_count[sample]:,} ./. and {reference_count[sample]:,} 0/0 "
        f"in the first {len(snps):,} SNPs)"
    )


def _describe_affected_population(snps: SiteBlock, sample_names: list[str]) -> str:
    """Name a population that is uncalled wherever it has no ALT, as after a merge of cohorts. Empty if none is."""
    uncalled_count, alt_count = (snps.called_counts == 0).sum(0), (snps.alt_counts > 0).sum(0)
    reference_count = len(snps) - uncalled_count - alt_count
    affected = np.flatnonzero(
        (np.minimum(uncalled_count, alt_count) >= MIN_SITE_COUNT)
        & (uncalled_count >= MIN_MISSING_FRACTION * len(snps))
        & (reference_count <= MAX_REF_RATIO * np.minimum(uncalled_count, alt_count))
    )
    if not len(affected):
        return ""
    population = affected[0]
    return (
        f"the population of sample '{sample_names[snps.sample_layout.population_bounds[population]]}' "
        f"has only missing calls at {uncalled_count[population]:,} of the first {len(snps):,} SNPs, and only 0/0 at "
        f"{reference_count[population]:,}"
    )
