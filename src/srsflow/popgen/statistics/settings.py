"""The settings of the statistics. The defaults are those of selscan and BetaScan."""

from dataclasses import field
from typing import Literal

from srsflow.errors import InputError, suggest_name
from srsflow.popgen.statistics.catalogue import STATISTICS, Statistic
from srsflow.settings.base import BaseSettings, InputFile, declare_setting
from srsflow.settings.names import find_name

# In bp. Scaled up if SNPs are sparse.
DEFAULT_DISTANCES = {"gap_scale": 20_000, "max_gap": 200_000, "max_extend": 1_000_000}
NO_STATISTICS = "none"  # selects no per-site statistic, for a run that needs only windows
MAX_DISTANCE = 10**12  # bp or sites, which the kernels can add to a position without overflow


class StatisticSettings(BaseSettings):
    """Keys of the selection statistics, which are also flags of `srsflow stats`."""

    windows: int | None = declare_setting(
        None, "Also compute diversity, Tajima's D and others in windows of this many bp.", ge=10, le=10**10
    )
    unphased: bool = declare_setting(False, "Ignore phase. Unphased calls are recognised without this.")
    inbred: bool | None = declare_setting(
        None, "Whether each sample is an inbred line, and counts once. If left out, heterozygosity decides."
    )
    missing_as_ref: bool | None = declare_setting(
        None,
        "Whether to read ./. as 0/0, as in VCFs that were called separately and merged. If left out, a file that "
        "lacks 0/0 calls is refused.",
    )
    ignore_frequency_filter: bool = declare_setting(
        False,
        "Compute the windows' pi, thetaW, TajimaD, FayWuH, NCD1 and dxy although rare alleles were filtered out.",
    )
    truncate: bool = declare_setting(False, "Score sites near the ends of the data, from what is there.")
    drop_missing: bool = declare_setting(
        False,
        "Leave sites with missing genotypes out of the haplotype statistics, instead of filling them in.",
    )
    maf: float = declare_setting(
        0.05, "The least minor allele frequency for iHS, nSL and iHH12.", ge=0, lt=0.5
    )
    ehh_cutoff: float = declare_setting(0.05, "The EHH at which integration stops.", ge=0, lt=1)
    gap_scale: int | None = declare_setting(
        None,
        "Longer steps are scaled down to this (bp). If left out 20,000, or more if SNPs are sparse.",
        gt=0,
        le=MAX_DISTANCE,
    )
    max_gap: int | None = declare_setting(
        None,
        "A longer step (bp) leaves a score undefined. If left out 200,000, or more likewise.",
        gt=0,
        le=MAX_DISTANCE,
    )
    max_extend: int | None = declare_setting(
        None,
        "How far (bp) to integrate on each side. If left out 1,000,000, or more likewise.",
        gt=0,
        le=MAX_DISTANCE,
    )
    max_extend_nsl: int = declare_setting(
        100, "How far (sites) nSL and XP-nSL integrate on each side.", gt=0, le=MAX_DISTANCE
    )
    beta_window: int = declare_setting(1000, "The width (bp) of Beta's window.", gt=0, le=MAX_DISTANCE)
    beta_power: float = declare_setting(2.0, "Beta's sharpness, p.", gt=0, le=MAX_DISTANCE)
    beta_maf: float = declare_setting(
        0.0, "Beta is computed above this minor allele frequency.", ge=0, lt=0.5
    )
    fst: Literal["hudson", "weir-cockerham"] = declare_setting("hudson", "The estimator of Fst.")
    map_unit: Literal["cM", "Morgans"] | None = declare_setting(
        None, "The unit of the map's distances. If left out, cM, provided that the rates are usual ones."
    )

    def select_statistics(self, statistics: tuple[str, ...]) -> Settings:
        """Return these settings as `Settings` for the named `statistics`."""
        return Settings(statistics=statistics, **vars(self.extract_settings(StatisticSettings)))


class Settings(StatisticSettings):
    """The statistics to compute, and how. If none is named, all that the data allows."""

    statistics: tuple[str, ...] = field(default=(), kw_only=False)

    def __post_init__(self) -> None:
        valid_names = (*STATISTICS, NO_STATISTICS)
        requested = {find_name(name, valid_names): name for name in self.statistics}
        if None in requested:
            raise InputError(
                f"There is no statistic '{requested[None]}'. {suggest_name(requested[None], valid_names)}"
            )
        object.__setattr__(self, "statistics", tuple(name for name in valid_names if name in requested))
        self.validate_values()

    def validate_values(self) -> None:
        """Raise InputError if a setting has the wrong type or is out of range."""
        if (user_settings := self.extract_settings(StatisticSettings)) != StatisticSettings():
            # Imported lazily: it is slow, and the defaults need no validation.
            from srsflow.settings.validation import validate_settings

            validate_settings(StatisticSettings, user_settings, "settings")

    @property
    def selected_statistics(self) -> list[Statistic]:
        return [STATISTICS[name] for name in self.statistics or STATISTICS if name != NO_STATISTICS]

    @property
    def needs_sorted_sites(self) -> bool:
        return bool(self.windows) or any(
            statistic.needs_sorted_sites for statistic in self.selected_statistics
        )


class VcfSettings(StatisticSettings):
    """Keys that say which VCFs to read, and how."""

    vcfs: list[InputFile] = declare_setting(
        [], "VCF, gzipped VCF or BCF files, with or without an index, or PLINK's .bed or .pgen files."
    )
    samples: InputFile | None = declare_setting(
        None, "A table of samples and their populations. If left out, all are the target."
    )
    target: str | None = declare_setting(
        None, "The population of the sample file to scan, or without one a PLINK family."
    )
    outgroups: list[str] = declare_setting(
        [], "Populations to compare it with. DDAF uses all, PBS two, and the rest the first."
    )
    map: list[InputFile] = declare_setting(
        [], "PLINK, HapMap, SHAPEIT or pyrho maps. If left out, `recombination_rate`."
    )
    region: list[str] = declare_setting(
        [], "The contigs or regions to scan, such as `7:1-500000`.", chooses_data=True
    )
    ancestral: str | None = declare_setting(
        None,
        "The ancestral allele's source: `info`, `ref`, `none` or a FASTA file. If left out, INFO/AA if any.",
    )
    mask: InputFile | None = declare_setting(
        None, "A BED file of the accessible bases. SNPs elsewhere are left out."
    )
    pieces: int = declare_setting(
        1, "The jobs that share each indexed VCF. It changes no value.", ge=1, le=1000
    )
    ehh_site: str | None = declare_setting(
        None, "Draw EHH decay around this `CHROM:POS`, not the most extreme iHS."
    )
