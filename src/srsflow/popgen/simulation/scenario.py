"""Simulation scenarios: the presets, and their construction from the settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from srsflow.errors import InputError, suggest_name
from srsflow.popgen.names import NEUTRAL
from srsflow.popgen.simulation.demography import MAX_HISTORY_GENERATIONS, Demography
from srsflow.popgen.simulation.settings import (
    DEFAULT_DEMOGRAPHY_PATH,
    DEFAULT_POPULATIONS,
    DistributionSpec,
    ScenarioSettings,
    SelectedClassSettings,
)
from srsflow.utils.resources import DOWNLOADS_DIRECTORY, resolve_config_path

DEFAULT_MUTATION_RATE = 2.36e-8  # Gravel et al. (2011); Ahlquist et al. (2023) state none
DEFAULT_RECOMBINATION_RATE = 1e-8
DEFAULT_INDIVIDUAL_COUNT = 200  # Ahlquist et al. (2023), for the African sample
PRESETS = {
    # Ahlquist et al. (2023), Methods.
    "balancing": SelectedClassSettings(age=100_000, s=0.01, h={"uniform": [1.33, 5]}),
    # Resembles their deposited table: long haplotypes, and, without migration, an allele that the outgroups lack.
    "young_balancing": SelectedClassSettings(age=1000, s=0.01, h={"uniform": [1.33, 5]}),
    # From partial to nearly complete.
    "sweep": SelectedClassSettings(
        age={"uniform": [400, 700]}, s={"uniform": [0.02, 0.04]}, h=0.5, frequency=[0.2, 1]
    ),
}


class ParameterDistribution(NamedTuple):
    """A uniform or log-uniform distribution. A fixed value has equal bounds."""

    low: float
    high: float
    logarithmic: bool = False

    @classmethod
    def parse_setting(cls, raw_value: DistributionSpec, location: str) -> Self:
        """Parse `raw_value`: a number, or `uniform` or `log_uniform` bounds. `location` prefixes error messages."""
        bounds_by_type = raw_value if isinstance(raw_value, Mapping) else {"uniform": [raw_value, raw_value]}
        [(distribution_type, (low, high))] = bounds_by_type.items()
        if not -math.inf < low <= high < math.inf:
            raise InputError(
                f"{location}: the bounds [{low:g}, {high:g}] must be finite, with the lower bound first."
            )
        if distribution_type == "log_uniform" and low <= 0:
            raise InputError(
                f"{location}: the bounds of log_uniform must be positive, but the lower is {low:g}."
            )
        return cls(low, high, distribution_type == "log_uniform")

    def sample_value(self, rng: np.random.Generator) -> float:
        """Draw one value with `rng`."""
        quantile = rng.random()
        if self.logarithmic:
            return self.low * (self.high / self.low) ** quantile
        return self.low + (self.high - self.low) * quantile


@dataclass(frozen=True)
class SelectedAllele:
    """One replicate's selected allele. Fitnesses are 1, 1 + hs and 1 + s."""

    population: str
    age: int
    s: float
    h: float
    frequency_range: tuple[float, float]

    def __post_init__(self) -> None:
        if min(self.s, self.h * self.s) <= -1:
            raise InputError(f"s = {self.s:g} and h = {self.h:g} give a genotype a fitness of 0 or less.")

    def rescale_parameters(self, factor: float) -> Self:
        """Return a copy with `age` divided by `factor` and `s` multiplied by it."""
        return replace(self, age=max(round(self.age / factor), 1), s=self.s * factor)

    def compute_count_range(self, haplotype_count: int) -> tuple[int, int]:
        """Return the minimum and maximum allele count that `frequency_range` allows out of `haplotype_count`."""
        low, high = self.frequency_range
        min_count, max_count = (
            max(math.ceil(low * haplotype_count - 1e-9), 1),
            math.floor(high * haplotype_count + 1e-9),
        )
        if min_count > max_count:
            raise InputError(
                f"No frequency among {haplotype_count} haplotypes lies between {low:g} and {high:g}."
            )
        return min_count, max_count

    def build_unreachable_error(self, attempt_count: int) -> InputError:
        """Return the error for `attempt_count` trajectories that all missed `frequency_range`."""
        low, high = self.frequency_range
        return InputError(
            f"In {attempt_count:,} attempts, an allele of age {self.age:,}, s = {self.s:.3g} and h = {self.h:.3g} "
            f"never reached the sample of {self.population} at a frequency from {low:g} to {high:g}. "
            "Change its age, s, h or frequency."
        )


@dataclass(frozen=True)
class AlleleDistribution:
    population: str
    age: ParameterDistribution
    s: ParameterDistribution
    h: ParameterDistribution
    frequency_range: tuple[float, float]

    def sample_allele(self, rng: np.random.Generator) -> SelectedAllele:
        """Draw an allele with `rng`. Call once per replicate: redrawing after each loss would bias towards survival."""
        age, s, h = (parameter.sample_value(rng) for parameter in (self.age, self.s, self.h))
        return SelectedAllele(self.population, round(age), s, h, self.frequency_range)


@dataclass(frozen=True)
class Scenario:
    name: str
    demography: Demography
    individuals: dict[str, int]  # by population, in the order of the samples
    length: int
    mutation_rate: float
    recombination_rate: float
    selection: AlleleDistribution | None = None

    def __post_init__(self) -> None:
        self.demography.validate_sampling(self.individuals)

    @property
    def selected_position(self) -> int:
        return self.length // 2

    def rescale_parameters(self, factor: float) -> Self:
        """Return a copy rescaled by `factor`, except `mutation_rate`: mutations are added at unscaled times."""
        demography = self.demography.rescale_parameters(factor)
        return replace(self, demography=demography, recombination_rate=self.recombination_rate * factor)


def build_named_scenario(name: str, raw_settings: Any = None, location: str = "settings") -> Scenario:
    """Return the scenario `name`: neutral, a preset, or a class under `selection` in the unvalidated `raw_settings`.

    `location` prefixes error messages.
    """
    # Deferred: slow to import, and workflow jobs receive validated settings.
    from srsflow.settings.validation import validate_settings

    settings = validate_settings(
        ScenarioSettings,
        raw_settings,
        location,
        lambda path: resolve_config_path(path, str(DOWNLOADS_DIRECTORY)),
    )
    if name != NEUTRAL and name not in settings.selection:
        if name not in PRESETS:
            valid_names = [NEUTRAL, *PRESETS, *settings.selection]
            raise InputError(f"There is no scenario '{name}'. {suggest_name(name, valid_names)}")
        settings.selection[name] = SelectedClassSettings()
    return build_scenarios(settings)[name]


def build_scenarios(settings: ScenarioSettings) -> dict[str, Scenario]:
    """Return the scenarios of `settings` by name, the neutral one first. They differ only in `selection`."""
    populations = settings.populations or DEFAULT_POPULATIONS
    if unsampled := settings.individuals.keys() - populations:
        name = min(unsampled)
        raise InputError(
            f"individuals: '{name}' is not among `populations`. {suggest_name(name, populations)}"
        )
    if NEUTRAL in settings.selection:
        raise InputError(f"selection: '{NEUTRAL}' is always simulated, and cannot name a selected class.")
    selected_classes = {
        name: _apply_preset(name, class_settings) for name, class_settings in settings.selection.items()
    }
    demography = load_demography(settings)
    if settings.migration is None and any(
        (class_settings.preset or name) == "young_balancing"
        for name, class_settings in selected_classes.items()
    ):
        demography = demography.drop_migration()
    mutation_rate = settings.mutation_rate
    neutral = Scenario(
        NEUTRAL,
        demography,
        {name: settings.individuals.get(name, DEFAULT_INDIVIDUAL_COUNT) for name in populations},
        settings.length,
        demography.mutation_rate or DEFAULT_MUTATION_RATE if mutation_rate is None else mutation_rate,
        resolve_recombination_rate(settings),
    )
    return {NEUTRAL: neutral} | {
        name: replace(
            neutral,
            name=name,
            selection=_build_allele_distribution(class_settings, populations, f"selection > {name}"),
        )
        for name, class_settings in selected_classes.items()
    }


def load_demography(settings: ScenarioSettings) -> Demography:
    """Load the model that `settings` names, or the default, and apply `settings.migration`."""
    if settings.stdpopsim:
        demography = Demography.from_stdpopsim(settings.stdpopsim)
    else:
        demography = Demography.from_file(
            settings.demography or resolve_config_path(DEFAULT_DEMOGRAPHY_PATH, str(DOWNLOADS_DIRECTORY))
        )
    return demography.drop_migration() if settings.migration is False else demography


def resolve_recombination_rate(settings: ScenarioSettings) -> float:
    """Return the rate per bp and generation: that of `settings`, its stdpopsim model or species, or the default."""
    if settings.recombination_rate is not None:
        return settings.recombination_rate
    model = settings.stdpopsim and Demography.from_stdpopsim(settings.stdpopsim)
    return (model and model.recombination_rate) or DEFAULT_RECOMBINATION_RATE


def _apply_preset(name: str, class_settings: SelectedClassSettings) -> SelectedClassSettings:
    preset = class_settings.preset or name
    overrides = {key: value for key, value in vars(class_settings).items() if value is not None}
    merged = replace(PRESETS.get(preset, class_settings), **overrides)
    if None in (merged.age, merged.s, merged.h):
        raise InputError(
            f"selection > {name}: give `age`, `s` and `h`, or a preset. {suggest_name(name, PRESETS)}"
        )
    return merged


def _build_allele_distribution(
    class_settings: SelectedClassSettings, populations: list[str], location: str
) -> AlleleDistribution:
    population = class_settings.population or populations[0]
    if population not in populations:
        raise InputError(
            f"{location}: '{population}' is not sampled. {suggest_name(population, populations)}"
        )
    age, s, h = (
        ParameterDistribution.parse_setting(getattr(class_settings, key), f"{location} > {key}")
        for key in ("age", "s", "h")
    )
    if age.low < 1 or age.high > MAX_HISTORY_GENERATIONS:
        raise InputError(
            f"{location} > age: the range [{age.low:g}, {age.high:g}] must be from 1 to "
            f"{MAX_HISTORY_GENERATIONS:,} generations."
        )
    low, high = class_settings.frequency or (0, 1)
    return AlleleDistribution(population, age, s, h, (low, high))
