"""The per-site statistics. Other modules depend only on the fields of `Statistic`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Statistic:
    name: str
    uses_haplotypes: bool = False  # an integral of EHH; the others use allele counts
    needs_outgroup: bool = False
    needs_ancestral: bool = False
    uses_ancestral: bool = False  # without ancestral alleles, it contrasts the minor and major allele
    needs_sorted_sites: bool = True  # it depends on neighbouring sites
    is_binned_by_frequency: bool = True  # standardised within frequency bins
    uses_site_distance: bool = False  # distance is measured in sites, not cM
    pools_top_two: bool = False  # the two most frequent haplotypes are merged


STATISTICS = {
    statistic.name: statistic
    for statistic in (
        Statistic("iHS", uses_haplotypes=True, uses_ancestral=True),
        Statistic("nSL", uses_haplotypes=True, uses_ancestral=True, uses_site_distance=True),
        Statistic("iHH12", uses_haplotypes=True, is_binned_by_frequency=False, pools_top_two=True),
        Statistic("XP-EHH", uses_haplotypes=True, needs_outgroup=True, is_binned_by_frequency=False),
        Statistic(
            "XP-nSL",
            uses_haplotypes=True,
            needs_outgroup=True,
            is_binned_by_frequency=False,
            uses_site_distance=True,
        ),
        Statistic("Beta", needs_ancestral=True),
        Statistic("Beta_folded"),
        Statistic("DDAF", needs_outgroup=True, needs_sorted_sites=False, needs_ancestral=True),
        Statistic("Fst", needs_outgroup=True, needs_sorted_sites=False),
    )
}
