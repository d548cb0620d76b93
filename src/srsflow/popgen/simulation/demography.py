"""A demes model, and its population sizes and migration matrices by generation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import demes
import msprime
import numpy as np

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.utils.yaml_file import validate_yaml

MAX_HISTORY_GENERATIONS = 20_000_000


class DemographyTimeline(NamedTuple):
    """Row t is t generations ago. The last row applies to all earlier generations."""

    haploid_sizes: np.ndarray  # (generations, demes): twice the size, and 0 where the deme does not exist
    period_indices: np.ndarray  # (generations,): indices into `migration_matrices`
    # (periods, demes, demes): the probability that an individual in deme i has its parents in deme j
    migration_matrices: np.ndarray


def _convert_to_exponential_epochs(epoch: demes.Epoch) -> list[dict[str, float]]:
    """Approximate linear growth, which msprime lacks, by 100 exponential epochs: within 0.1% for a 1000-fold change."""
    sizes, end_times = [epoch.start_size, epoch.end_size], [epoch.end_time]
    if epoch.size_function == "linear" and epoch.start_size != epoch.end_size:
        sizes = np.geomspace(epoch.start_size, epoch.end_size, 101).tolist()
        end_times = [
            epoch.end_time + epoch.time_span * (size - sizes[-1]) / (sizes[0] - sizes[-1])
            for size in sizes[1:]
        ]
    return [
        {"start_size": start_size, "end_size": end_size, "end_time": end_time}
        for start_size, end_size, end_time in zip(sizes, sizes[1:], end_times, strict=False)
    ]


@dataclass(frozen=True, eq=False)
class Demography:
    graph: demes.Graph  # in generations
    source: str
    mutation_rate: float | None = None  # the rate that the model was fitted with, if specified
    recombination_rate: float | None = None
    # In generations ago; None for an unsampled ghost population.
    ancient_sampling_times: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def from_file(cls, path: str) -> Self:
        """Load the demes YAML file at `path`."""
        validate_yaml(path)
        try:
            return cls(demes.load(path).in_generations(), path)
        except OSError:
            raise
        except (
            Exception
        ) as error:  # demes propagates arbitrary exception types from its parser and validators
            raise InputError(f"{path} is not a demes model: {error}") from error

    @classmethod
    def from_stdpopsim(cls, name: str) -> Self:
        """Load the stdpopsim model `name`, written `<species>/<model>`, with its mutation and recombination rates."""
        import stdpopsim  # deferred: the import takes a second

        models = {f"{species.id}/{model.id}": (species, model)
                  for species in stdpopsim.all_species() for model in species.demographic_models}  # fmt: skip
        if name not in models:
            raise InputError(f"stdpopsim has no model '{name}'. {suggest_name(name, models)}")
        species, model = models[name]
        try:
            graph = model.model.to_demes()
        except ValueError as error:
            raise InputError(f"The stdpopsim model {name} has no demes form: {error}") from error
        return cls(
            graph,
            name,
            model.mutation_rate or species.genome.mean_mutation_rate,
            model.recombination_rate or species.genome.mean_recombination_rate,
            {
                population.name: population.default_sampling_time
                for population in model.populations
                if population.default_sampling_time or not population.allow_samples
            },
        )

    @cached_property
    def deme_names(self) -> list[str]:
        return [deme.name for deme in self.graph.demes]

    @cached_property
    def demes_yaml(self) -> str:
        return demes.dumps(self.graph)

    @cached_property
    def msprime_demography(self) -> msprime.Demography:
        model = self.graph.asdict()
        for deme_dict, deme in zip(model["demes"], self.graph.demes, strict=True):
            deme_dict["epochs"] = [
                exponential_epoch
                for epoch in deme.epochs
                for exponential_epoch in _convert_to_exponential_epochs(epoch)
            ]
        try:
            return msprime.Demography.from_demes(demes.Graph.fromdict(model))
        except ValueError as error:
            raise InputError(f"msprime cannot simulate {self.source}: {error}") from error

    def drop_migration(self) -> Self:
        """Return a copy without continuous migration. Pulses are retained."""
        graph = demes.Graph.fromdict({**self.graph.asdict(), "migrations": []})
        return replace(self, graph=graph)

    def rescale_parameters(self, factor: float) -> Self:
        """Return a copy with sizes and times divided by `factor`, and migration rates multiplied by it."""
        model = self.graph.asdict()
        epochs = [epoch for deme in model["demes"] for epoch in deme["epochs"]]
        for part in [*model["demes"], *epochs, *model["migrations"], *model["pulses"]]:
            for key in part.keys() & {"start_time", "end_time", "time", "start_size", "end_size"}:
                part[key] /= factor
        for migration in model["migrations"]:
            migration["rate"] *= factor
        try:
            return type(self)(demes.Graph.fromdict(model), f"{self.source} rescaled by {factor:g}")
        except ValueError as error:
            raise InputError(f"{self.source} cannot be rescaled by {factor:g}: {error}") from error

    def validate_sampling(self, individuals: dict[str, int]) -> None:
        """Raise InputError if the engines cannot simulate the model with `individuals`, the sample sizes by deme."""
        for deme in self.graph.demes:
            if any(epoch.selfing_rate or epoch.cloning_rate for epoch in deme.epochs):
                raise InputError(
                    f"{self.source}: {deme.name} has a selfing_rate or cloning_rate above 0, but mating must be random."
                )
        extant_sizes = {
            deme.name: round(deme.epochs[-1].end_size) for deme in self.graph.demes if not deme.end_time
        }
        for name, count in individuals.items():
            if name in self.ancient_sampling_times:
                age = self.ancient_sampling_times[name]
                cause = (
                    f"was sampled {age:,.0f} generations ago" if age else "is a ghost, known from no sample"
                )
                extant_names = quote_names(
                    other for other in extant_sizes if other not in self.ancient_sampling_times
                )
                raise InputError(
                    f"{self.source}: {name} {cause}, and only present-day samples are simulated. "
                    f"Choose `populations` from {extant_names}."
                )
            if name not in extant_sizes:
                raise InputError(
                    f"{self.source} has no present-day population '{name}'. {suggest_name(name, extant_sizes)}"
                )
            if count > extant_sizes[name]:
                raise InputError(
                    f"{self.source}: cannot sample {count:,} individuals from {name}, "
                    f"whose size is {extant_sizes[name]:,}."
                )
        roots = [index for index, deme in enumerate(self.graph.demes) if not deme.ancestors]
        adjacency = self._build_migration_matrix(math.ceil(max(self._event_times)))[np.ix_(roots, roots)] > 0
        if (
            not np.linalg.matrix_power(adjacency | np.eye(len(roots), dtype=bool), len(roots))
            .all(axis=0)
            .any()
        ):
            names = quote_names(self.deme_names[root] for root in roots)
            raise InputError(f"{self.source}: {names} share no ancestor or migrants, so never coalesce.")

    def find_ancestral_deme(self, name: str, generation: int) -> int:
        """Return the index of the deme that is the majority ancestor of `name`, `generation` generations ago."""
        deme = self.graph[name]
        while generation >= deme.start_time:
            deme = self.graph[deme.ancestors[np.argmax(deme.proportions)]]
        return self.deme_names.index(deme.name)

    @cached_property
    def timeline(self) -> DemographyTimeline:
        last_generation = math.ceil(max(self._event_times))
        if last_generation > MAX_HISTORY_GENERATIONS:
            raise InputError(f"{self.source} goes back more than {MAX_HISTORY_GENERATIONS:,} generations.")
        haploid_sizes = np.zeros((last_generation + 1, len(self.deme_names)), np.int64)
        for index, deme in enumerate(self.graph.demes):
            for epoch in deme.epochs:
                times = np.arange(
                    math.ceil(epoch.end_time), math.ceil(min(epoch.start_time, last_generation + 1))
                )
                epoch_fraction = (times - epoch.end_time) / epoch.time_span
                if epoch.size_function == "linear":
                    sizes = epoch.end_size + (epoch.start_size - epoch.end_size) * epoch_fraction
                else:
                    sizes = epoch.end_size * (epoch.start_size / epoch.end_size) ** epoch_fraction
                haploid_sizes[times, index] = 2 * np.maximum(np.round(sizes), 1)
        period_starts = sorted(
            {max(math.ceil(time) - offset, 0) for time in self._event_times for offset in (0, 1)}
        )
        period_indices = np.searchsorted(period_starts, np.arange(last_generation + 1), side="right") - 1
        return DemographyTimeline(
            haploid_sizes,
            period_indices,
            np.array([self._build_migration_matrix(start) for start in period_starts]),
        )

    @cached_property
    def _event_times(self) -> set[float]:
        spans: list = [*self.graph.migrations, *(epoch for deme in self.graph.demes for epoch in deme.epochs)]
        times = {time for span in spans for time in (span.start_time, span.end_time)}
        return (times | {pulse.time for pulse in self.graph.pulses}) - {math.inf}

    def _build_migration_matrix(self, generation: int) -> np.ndarray:
        """Return the backward migration matrix from `generation` to the previous one, with pulses and deme origins."""
        get_index = self.deme_names.index
        matrix = np.eye(len(self.deme_names))
        for migration in self.graph.migrations:
            if migration.end_time <= generation < migration.start_time:
                matrix[get_index(migration.dest), get_index(migration.source)] += migration.rate
                matrix[get_index(migration.dest), get_index(migration.dest)] -= migration.rate
        events = [
            (event.time, event.dest, event.sources, event.proportions) for event in self.graph.pulses[::-1]
        ]
        events += [
            (event.start_time, event.name, event.ancestors, event.proportions) for event in self.graph.demes
        ]
        for time, name, sources, proportions in sorted(events, key=lambda event: event[0]):
            if generation < time <= generation + 1:
                incoming = matrix[:, get_index(name)].copy()
                matrix[:, list(map(get_index, sources))] += np.outer(incoming, proportions)
                matrix[:, get_index(name)] = incoming * (1 - sum(proportions))
        matrix[matrix < 1e-15] = 0  # rounding error must not move a lineage to a deme that does not exist
        return matrix
