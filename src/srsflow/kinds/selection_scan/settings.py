"""Settings of the selection_scan kind."""

from srsflow.errors import InputError, suggest_name
from srsflow.kinds.common.settings import AnalysisSettings
from srsflow.popgen.names import NEUTRAL
from srsflow.popgen.simulation.settings import EngineSettings, ScenarioSettings
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.popgen.statistics.settings import VcfSettings
from srsflow.settings.base import InputFile, declare_setting
from srsflow.settings.constrained_types import NonEmptyList


class Settings(EngineSettings, ScenarioSettings, VcfSettings, AnalysisSettings):
    """Which regions and sites of my VCF are under selection, and can I trust the call?"""

    fdr: float = declare_setting(0.1, "The share of the candidate regions that may be false.", gt=0, lt=1)
    genes: InputFile | None = declare_setting(
        None,
        "A GFF3, GTF or BED file, to name each region's genes and to model background selection.",
        chooses_data=False,
    )
    keep_all_samples: bool = declare_setting(
        False, "Keep duplicates, close relatives and outliers in the scan for regions. They are still listed."
    )
    keep_artifacts: bool = declare_setting(
        False, "Keep inversions and collapsed duplications in the scan for regions. They are still listed."
    )
    scan_window: float | None = declare_setting(
        None,
        "The bp of the regions' smallest window. If left out, it follows from the fit.",
        ge=100,
        le=10**7,
    )
    sweep_replicates: int = declare_setting(
        3600,
        "Simulated sweeps to train and test the regions on. Half as many are neutral, and half as many balanced.",
        ge=100,
        le=50_000,
    )
    null_windows: int = declare_setting(
        150_000, "Neutral windows to simulate for the regions' p-values.", ge=2000, le=10**8
    )
    sites: bool | None = declare_setting(
        None,
        "Also classify each site with SWIF(r), which the keys below are for. If left out, that is done where "
        "`populations` is set or `vcfs` is not.",
    )
    attributes: NonEmptyList[str] | None = declare_setting(
        None,
        "The statistics to classify sites by. If left out, those of Beta, iHS, nSL, XP-EHH and DDAF that the data "
        "gives, with Beta_folded and Fst where it has no ancestral alleles.",
    )
    priors: dict[str, float] | None = declare_setting(
        None, "As elsewhere, but 0.001 for each selected class if left out."
    )
    training_replicates: int = declare_setting(500, "Simulated regions of each class to train on.", ge=5)
    test_replicates: int = declare_setting(100, "Further regions of each class to test on.", ge=2)
    sites_per_replicate: int = declare_setting(
        200, "Sites drawn from a neutral region. A selected one gives one.", ge=1
    )
    batch_size: int = declare_setting(50, "Replicates of each class in one job. It changes no value.", ge=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.attributes or ():
            if name not in STATISTICS:
                raise InputError(
                    f"`attributes` has '{name}', which is no statistic. {suggest_name(name, STATISTICS)}"
                )
        if self.attributes and len(set(self.attributes)) < len(self.attributes):
            raise InputError(
                f"`attributes` names a statistic twice: {self.attributes}. Remove the duplicate."
            )
        if self.sites is False and not self.vcfs:
            raise InputError("`sites: false` requires `vcfs`. Set `vcfs`, or remove `sites`.")

    @property
    def has_demography(self) -> bool:
        return bool(self.populations or self.demography or self.stdpopsim)

    @property
    def classifies_sites(self) -> bool:
        return bool(self.populations or not self.vcfs) if self.sites is None else self.sites

    def resolve_attributes(self, polarised: bool, population_count: int) -> list[str]:
        """Return `attributes`, or the default statistics for `polarised` data with `population_count` populations."""
        defaults = (
            ["Beta", "iHS", "nSL", "XP-EHH", "DDAF"]
            if polarised
            else ["Beta_folded", "iHS", "nSL", "XP-EHH", "Fst"]
        )
        return self.attributes or [
            name for name in defaults if population_count > 1 or not STATISTICS[name].needs_outgroup
        ]

    def requires_training(self) -> bool:
        """Return whether the shared `train` rule runs, which it does only to classify sites."""
        return self.classifies_sites

    def get_configured_classes(self) -> list[str]:
        """Return the neutral class, followed by the keys of `selection`."""
        return [NEUTRAL, *self.selection]
