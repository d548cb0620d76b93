"""The plan of a run: its settings, resolved against the properties of the data."""

import logging
from dataclasses import field
from typing import Any

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.genotype_reader import GenotypeReader
from srsflow.popgen.io.region import MAX_POSITION
from srsflow.popgen.statistics.catalogue import STATISTICS, Statistic
from srsflow.popgen.statistics.settings import DEFAULT_DISTANCES, Settings
from srsflow.tables.statistics_mode import build_mode_name

RARE_ALLELE_COLUMNS = ("pi", "thetaW", "TajimaD", "FayWuH", "NCD1", "dxy")
PER_BASE_COLUMNS = ("accessible", "pi", "thetaW", "dxy")

log = logging.getLogger(__name__)


class StatisticsPlan(Settings):
    gap_scale: int
    max_gap: int
    max_extend: int
    polarised: bool
    haplotype_population_count: int  # the populations whose haplotypes are used
    includes_outgroup_snps: (
        bool  # a SNP that varies only outside the target has a row, whichever allele is REF
    )
    undefined_columns: tuple[str, ...]  # window columns that the data cannot support
    notes: tuple[str, ...] = field(default=())  # each deviation from the default method

    def __post_init__(self) -> None:
        """Skip validation: the fields were validated as `Settings`."""

    @property
    def selected_statistics(self) -> list[Statistic]:
        return [STATISTICS[name] for name in self.statistics]

    @property
    def phased(self) -> bool:
        return not self.unphased

    @property
    def sparse(self) -> bool:
        return self.gap_scale > DEFAULT_DISTANCES["gap_scale"]

    @property
    def mode(self) -> str:
        return build_mode_name(self.phased, self.polarised)

    @property
    def provenance(self) -> dict:
        """The settings that must match for scores to be comparable. Saved references store these keys."""
        return {
            "beta_maf": self.beta_maf,
            "beta_power": self.beta_power,
            "beta_window": self.beta_window,
            "drop_missing": self.drop_missing,
            "ehh_cutoff": self.ehh_cutoff,
            "fst": self.fst,
            "gap_scale": self.gap_scale,
            "maf": self.maf,
            "max_extend": self.max_extend,
            "max_extend_nsl": self.max_extend_nsl,
            "max_gap": self.max_gap,
            "truncate": self.truncate,
            "mode": self.mode,
        }


def build_plan(settings: Settings, reader: GenotypeReader, populations: list[str]) -> StatisticsPlan:
    """Resolve `settings` against the data of `reader`, whose `populations` are named target first.

    If `settings` names no statistics, the plan has all that the data supports. A named, unsupported one is an error.
    """
    unmet_requirements = {
        statistic.name: unmet
        for statistic in settings.selected_statistics
        if (unmet := _find_unmet_requirement(statistic, reader))
    }
    if unmet_requirements and settings.statistics:
        name, requirement = next(iter(unmet_requirements.items()))
        raise InputError(f"{reader.name}: {name} needs {requirement}.")
    selected = [
        statistic for statistic in settings.selected_statistics if statistic.name not in unmet_requirements
    ]
    haplotype_population_count = max(
        (1 + statistic.needs_outgroup for statistic in selected if statistic.uses_haplotypes), default=0
    )
    if settings.windows and not reader.polyploid[0]:
        haplotype_population_count = max(haplotype_population_count, 1)
    factor = _compute_distance_factor(reader.snp_spacing) if haplotype_population_count else 1
    distances: dict[str, Any] = {
        key: min(getattr(settings, key) or factor * default, MAX_POSITION)
        for key, default in DEFAULT_DISTANCES.items()
    }

    notes = []
    for requirement in dict.fromkeys(unmet_requirements.values()):
        omitted_names = ", ".join(
            name for name in unmet_requirements if unmet_requirements[name] == requirement
        )
        notes.append(f"Left out for lack of {requirement}: {omitted_names}")
    if not reader.polarised:
        notes.append(
            "No ancestral alleles: the target's minor allele stands for the derived one, in daf, iHS and nSL"
        )
    if haplotype_population_count and not reader.phased:
        if not settings.unphased:
            log.info("%s, %s.", reader.name, reader.phase_error)
        notes.append("Unphased: haplotype statistics compare individuals' genotypes, not their haplotypes")
    if inbred_populations := [
        name for name, inbred in zip(populations, reader.inbred, strict=True) if inbred
    ]:
        notes.append(f"Inbred lines, each counted once: {', '.join(inbred_populations)}")
    undefined_columns: tuple[str, ...] = ()
    if pseudo_haploids := reader.get_pseudo_haploids():
        notes.append(f"Pseudo-haploid samples, each counted once: {quote_names(pseudo_haploids)}")
    if settings.windows and not reader.phased and reader.get_pseudo_haploids(1):
        undefined_columns += ("H12", "H2/H1")
        notes.append("H12 and H2/H1 are NA: the target mixes pseudo-haploid samples with unphased diploids")
    if reader.min_minor_count:
        outcome = "are biased"
        if not settings.ignore_frequency_filter:
            undefined_columns += RARE_ALLELE_COLUMNS
            outcome = "are NA without --ignore-frequency-filter (in a config, ignore_frequency_filter: true)"
        notes.append(
            f"Rare alleles are absent, as after a minor allele frequency (MAF) filter: almost no SNP has under "
            f"{reader.min_minor_count} copies. {', '.join(RARE_ALLELE_COLUMNS)} {outcome}. Beta counts "
            "only the remaining SNPs"
        )
    if unplaced_count := reader.source.unplaced_count:
        notes.append(f"Unplaced variants, with chromosome 0 or position 0, are left out: {unplaced_count:,}")
    if factor > 1 and any(getattr(settings, key) is None for key in DEFAULT_DISTANCES):
        notes.append(
            f"Sparse SNPs: {', '.join(f'{key} is {distance:,} bp' for key, distance in distances.items())}"
        )
    if settings.windows and reader.source.has_invariant_sites:
        notes.append("Invariant sites are listed: windows count only the bases that were called")
    elif settings.windows and reader.is_snp_array and not settings.ignore_frequency_filter:
        undefined_columns += PER_BASE_COLUMNS
        notes.append(
            "The SNPs are sparse and seldom rare, as on an array, which has no accessible length: "
            f"{', '.join(PER_BASE_COLUMNS)} are NA without --mask or --ignore-frequency-filter. The choice of SNPs "
            "also biases TajimaD, FayWuH and NCD1, so compare windows only with each other"
        )
    elif settings.windows and not reader.mask:
        notes.append("No --mask: pi, thetaW and dxy take every base of a window as called")
        if not any(reader.contig_lengths.values()):
            notes.append("No contig lengths in the header: each contig's last window ends at its last record")
    for note in notes:
        log.info("%s.", note)

    names = tuple(statistic.name for statistic in selected)
    uses_ancestral = any(statistic.needs_ancestral or statistic.uses_ancestral for statistic in selected)
    is_polarity_unused = reader.source.ref_is_ancestral and "Fst" in names and not uses_ancestral
    resolved_settings: dict[str, Any] = distances | {
        "statistics": names,
        "unphased": bool(haplotype_population_count) and not reader.phased,
        "beta_window": min(settings.beta_window, MAX_POSITION),
    }
    return StatisticsPlan(
        **vars(settings) | resolved_settings,
        polarised=reader.polarised,
        haplotype_population_count=haplotype_population_count,
        includes_outgroup_snps=is_polarity_unused or not reader.polarised,
        undefined_columns=undefined_columns,
        notes=tuple(notes),
    )


def _find_unmet_requirement(statistic: Statistic, reader: GenotypeReader) -> str:
    """Describe what `statistic` requires and the data does not have, or return ""."""
    if statistic.needs_outgroup and len(reader.polyploid) < 2:
        return "an outgroup (--samples and --outgroups)"
    if statistic.uses_haplotypes and any(reader.polyploid[: 1 + statistic.needs_outgroup]):
        return "haploids or diploids (these are polyploid)"
    if (
        statistic.uses_haplotypes
        and not reader.phased
        and reader.get_pseudo_haploids(1 + statistic.needs_outgroup)
    ):
        return "diploid genotypes (leave the pseudo-haploid samples out of --samples, or give --outbred)"
    if statistic.needs_ancestral and not reader.polarised:
        return "ancestral alleles (INFO/AA, or --ancestral)"
    return ""


def _compute_distance_factor(spacing: float) -> int:
    """Return the factor that scales `gap_scale` to at least `spacing`, rounded up so that similar files agree."""
    factors = (step * 10**power for power in range(8) for step in (1, 2, 5))
    return next(factor for factor in factors if factor * DEFAULT_DISTANCES["gap_scale"] >= spacing)
