"""The settings of a simulation."""

from typing import Annotated, Literal

from annotated_types import Len

from srsflow.errors import InputError
from srsflow.settings.base import BaseSettings, InputFile, declare_setting
from srsflow.settings.constrained_types import NonEmptyList, Pair, PositiveInt, UnitFraction

DEFAULT_DEMOGRAPHY_PATH = "resources/demography/gravel_2011.yaml"
DEFAULT_POPULATIONS = ["AFR", "EUR", "ASI"]  # of that model

DistributionSpec = float | Annotated[dict[Literal["uniform", "log_uniform"], Pair[float]], Len(1, 1)]


class SelectedClassSettings(BaseSettings):
    preset: Literal["balancing", "young_balancing", "sweep"] | None = declare_setting(
        None, "The preset to start from, for a class of another name."
    )
    population: str | None = declare_setting(
        None, "Where, or in whose ancestors, it arises. If left out, the target."
    )
    age: DistributionSpec | None = declare_setting(None, "Generations since the allele arose as one copy.")
    s: DistributionSpec | None = declare_setting(None, "Fitnesses are 1, 1 + hs and 1 + s.")
    h: DistributionSpec | None = declare_setting(
        None, "Dominance. With a positive s, above 1 is overdominance."
    )
    frequency: Pair[UnitFraction] | None = declare_setting(
        None,
        "Its least and greatest frequency in the sample, which always has it. `[1, 1]` is a complete sweep.",
    )


class ScenarioSettings(BaseSettings):
    """Keys that say what to simulate, in `selection_scan` and for `srsflow simulate --settings`."""

    demography: InputFile | None = declare_setting(
        None,
        "A model in the demes format. If left out, Gravel et al.'s (2011) humans; but a scan that has no `populations` "
        "or `stdpopsim` either fits a history to its VCFs.",
    )
    stdpopsim: str | None = declare_setting(
        None, "A model such as `HomSap/OutOfAfrica_3G09`, in place of `demography`.", chooses_data=True
    )
    migration: bool | None = declare_setting(
        None,
        "Whether all classes keep the model's migration. They do, unless a preset has none.",
        chooses_data=True,
    )
    populations: NonEmptyList[str] | None = declare_setting(
        None,
        "The model's populations that stand for the target and then for each outgroup. Without `vcfs`, AFR, EUR "
        "and ASI if left out.",
        chooses_data=True,
    )
    individuals: dict[str, PositiveInt] = declare_setting(
        {}, "Sample sizes, such as `{AFR: 50}`. Else the VCF's, or 200."
    )
    length: int = declare_setting(
        1_000_000, "Base pairs in a region, around the selected site.", ge=10, le=10**8
    )
    mutation_rate: float | None = declare_setting(
        None, "Per bp and generation. If left out, the stdpopsim model's, or Gravel's 2.36e-8.", ge=0, le=1e-4
    )
    recombination_rate: float | None = declare_setting(
        None, "Per bp and generation. If left out, the stdpopsim model's, or 1e-8.", ge=0, le=1e-4
    )
    selection: dict[str, SelectedClassSettings] = declare_setting(
        {"balancing": SelectedClassSettings()},
        "The selected classes, by name. One named `balancing`, `young_balancing` or `sweep` starts from that "
        "preset. `age`, `s` and `h` are each a number, `{uniform: [low, high]}` or `{log_uniform: [low, high]}`.",
        min_length=1,
        chooses_data=True,
    )

    def __post_init__(self) -> None:
        if self.populations and len(set(self.populations)) < len(self.populations):
            raise InputError(f"`populations` must not repeat a name, but is {self.populations}.")


class EngineSettings(BaseSettings):
    """Keys that say how to simulate the selected classes. Neutral regions come from msprime."""

    engine: Literal["coalescent", "slim"] = declare_setting(
        "coalescent", "slim is far slower unless rescaled."
    )
    rescale: float = declare_setting(
        1.0,
        "Divides sizes and times, and multiplies rates and s: faster, but less accurate.",
        ge=1,
        le=10_000,
    )
