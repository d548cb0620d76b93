"""Validate a scan's settings, demography and file headers before any job starts."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from srsflow.errors import InputError, quote_names
from srsflow.kinds.selection_scan.regions.model_selection import open_vcf, resolve_demography
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.kinds.selection_scan.sites.simulation import plan_scenarios
from srsflow.popgen.io.genes import read_genes
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.region import Region
from srsflow.popgen.scan.genome.cleaning import find_linkage_error
from srsflow.popgen.scan.genome.packing import PackedGenome
from srsflow.popgen.statistics.api import ALL_SAMPLES_LABEL, list_populations
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.popgen.statistics.shards import open_vcf_pipeline


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Log only messages below WARNING. The jobs that read the same files log the warnings."""

    class InfoHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno < logging.WARNING:
                logging.getLogger().handle(record)

    logger, handler = logging.getLogger("srsflow"), InfoHandler()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


@_suppress_warnings()
def validate_scan_inputs(settings: Settings) -> None:
    """Raise `InputError` if `settings`, or an existing file that it names, cannot be used for a scan."""
    list_populations(settings.target, settings.outgroups)  # rejects outgroups without a target
    for region in settings.region:
        Region.parse_string(region)
    # Files that are yet to be downloaded or generated are validated by the jobs that read them.
    maps = [path for path in settings.map if Path(path).exists()]
    auxiliary_paths = filter(None, [settings.samples, settings.mask])
    for vcf in settings.vcfs if all(Path(path).exists() for path in auxiliary_paths) else ():
        if Path(vcf).exists():
            if settings.classifies_sites:
                plan = open_vcf_pipeline(vcf, settings, settings.select_statistics(()), maps).plan
                attributes = settings.resolve_attributes(plan.polarised, 1 + len(settings.outgroups))
                _validate_attributes(attributes, plan.statistics)
            else:  # avoids warnings about the site statistics, which are unused
                GeneticMap(maps, open_vcf(vcf, settings).contig_lengths, settings.map_unit)
            maps = []  # validate the maps only once
    if settings.genes and Path(settings.genes).exists():
        read_genes(settings.genes)
    if settings.classifies_sites:
        _validate_scenarios(settings)
    elif settings.has_demography:
        resolve_demography(settings)


def validate_linkage(genome: PackedGenome, settings: Settings) -> None:
    """Raise `InputError` if the SNPs of `genome` are unlinked, unless `settings` also classifies single sites."""
    if not settings.classifies_sites and (message := find_linkage_error(genome)):
        raise InputError(f"{quote_names((Path(vcf).name for vcf in settings.vcfs), 3)}: {message}")


def _validate_scenarios(settings: Settings) -> None:
    sampled = [settings.target or ALL_SAMPLES_LABEL, *settings.outgroups] if settings.vcfs else []
    scenarios, _ = plan_scenarios(settings, dict.fromkeys(sampled, 2))
    if any(len(scenario.individuals) < 2 for scenario in scenarios.values()):
        _validate_attributes(
            settings.attributes or (), [name for name in STATISTICS if not STATISTICS[name].needs_outgroup]
        )


def _validate_attributes(attributes: Sequence[str], available: Sequence[str]) -> None:
    if unavailable := [name for name in attributes if name not in available]:
        raise InputError(
            f"attributes: {quote_names(unavailable)} need an outgroup, ancestral alleles or diploids that this "
            f"analysis lacks. Choose from {quote_names(available)}."
        )
