"""Simulate replicates in batches, and compute the statistics of their sites."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from srsflow.errors import InputError
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.popgen.simulation.engines import simulate_replicate
from srsflow.popgen.simulation.scenario import NEUTRAL, Scenario, build_scenarios
from srsflow.popgen.simulation.settings import DEFAULT_POPULATIONS, ScenarioSettings
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.settings import DEFAULT_DISTANCES
from srsflow.popgen.statistics.shards import VcfProfile
from srsflow.utils.parallel import create_progress_bar
from srsflow.utils.seeds import derive_seed


def plan_scenarios(
    settings: Settings, haplotype_counts: Mapping[str, int]
) -> tuple[dict[str, Scenario], Scenario | None]:
    """Return each class's scenario under `settings`, and a neutral one with the VCF's sample sizes if those differ.

    `haplotype_counts` are the VCF's, by population, and empty without a VCF.
    """
    populations = settings.populations or DEFAULT_POPULATIONS
    if haplotype_counts and len(settings.populations or []) != len(haplotype_counts):
        raise InputError(
            f"populations: name the model's population that stands for each of {', '.join(haplotype_counts)}, in that "
            "order. The packaged model has AFR, EUR and ASI."
        )
    vcf_individuals = {
        name: (count + 1) // 2 for name, count in zip(populations, haplotype_counts.values(), strict=False)
    }
    individuals = vcf_individuals | settings.individuals
    scenarios = build_scenarios(replace(settings.extract_settings(ScenarioSettings), individuals=individuals))
    for name, scenario in scenarios.items():
        if scenario.selection and scenario.selection.population != populations[0]:
            raise InputError(
                f"selection > {name}: a scan needs selection in its target, {populations[0]}, but `population` is "
                f"{scenario.selection.population}."
            )
    sizes_differ = vcf_individuals and vcf_individuals != individuals
    return scenarios, replace(scenarios[NEUTRAL], individuals=vcf_individuals) if sizes_differ else None


def simulate_batch(
    settings: Settings, vcf_profile: VcfProfile, replicate_ids: range
) -> tuple[pd.DataFrame, dict[str, Scale]]:
    """Simulate `replicate_ids` of each class of `settings`, with the sample properties in `vcf_profile`.

    Returns the sampled sites, and the scale of all neutral sites for the sets `train` and `vcf_size`.
    """
    site_tables, scales = [], {"train": Scale(), "vcf_size": Scale()}
    attributes = settings.resolve_attributes(
        vcf_profile.polarised, len(settings.populations or DEFAULT_POPULATIONS)
    )
    options = vcf_profile.resolve_settings(settings, attributes)
    # Fix the data-dependent defaults, so that all replicates are processed identically.
    distances: dict[str, Any] = {
        key: getattr(options, key) or default for key, default in DEFAULT_DISTANCES.items()
    }
    options = replace(options, inbred=False, windows=None, **distances)
    ancestral = None if vcf_profile.polarised else "none"
    for scenario, partition, replicate_id in create_progress_bar(
        list(_iterate_replicates(settings, vcf_profile.haplotype_counts, replicate_ids)), desc="Simulating"
    ):
        name = f"{scenario.name}_{partition}_{replicate_id}"
        seed = derive_seed(settings.seed, name)
        trees = simulate_replicate(scenario, seed, settings.engine, settings.rescale)
        target, *outgroups = scenario.individuals
        sites = selection_statistics(
            trees,
            target,
            outgroups,
            genetic_map=scenario.recombination_rate,
            ancestral=ancestral,
            settings=options,
            threads=1,
        ).sites.drop(columns="chrom")
        permutation = np.random.default_rng(derive_seed(seed, "sites")).permutation(len(sites))
        sample = sites.iloc[np.sort(permutation[: settings.sites_per_replicate])]
        if scenario.selection is None:
            rows_by_set = {partition: sample}
            if partition in scales:
                scales[partition] += Scale.of(sites)
        else:
            rows_by_set = {partition: sites[sites["pos"] == scenario.selected_position]} | (
                {"linked": sample} if partition == "test" else {}
            )
        site_tables += [
            rows.assign(**{"class": scenario.name, "set": key, "replicate": name})
            for key, rows in rows_by_set.items()
        ]
    return pd.concat(site_tables, ignore_index=True), scales


def _iterate_replicates(
    settings: Settings, haplotype_counts: Mapping[str, int], replicate_ids: range
) -> Iterator[tuple[Scenario, str, int]]:
    """Test replicates have the lowest IDs, so that raising `training_replicates` changes no earlier batch."""
    scenarios, vcf_size_scenario = plan_scenarios(settings, haplotype_counts)
    test_count = settings.test_replicates
    for replicate_id in replicate_ids:
        for scenario in scenarios.values():
            yield (
                (scenario, "test", replicate_id)
                if replicate_id < test_count
                else (scenario, "train", replicate_id - test_count)
            )
        if vcf_size_scenario and replicate_id < test_count:
            yield vcf_size_scenario, "vcf_size", replicate_id
