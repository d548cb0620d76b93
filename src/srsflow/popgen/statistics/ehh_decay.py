"""EHH decay around one core site, from the same sites and alleles as the haplotype statistics."""

import re
from typing import TYPE_CHECKING

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import SEGMENT_STRIDE, RecordStatus, SiteBlock
from srsflow.popgen.statistics.chunks import iterate_chunks
from srsflow.popgen.statistics.haplotypes import compute_exclusion_reasons
from srsflow.popgen.statistics.imputation import get_sequence_bits
from srsflow.popgen.statistics.pipeline import StatisticsPipeline
from srsflow.popgen.statistics.plan import StatisticsPlan
from srsflow.popgen.statistics.status_counts import RECORD_STATUS_LABELS

if TYPE_CHECKING:
    import pandas as pd

EHH_DECAY_COLUMNS = ["chrom", "core", "compares", "haplotypes", "count", "pos", "EHH"]


def compute_ehh_decay(pipeline: StatisticsPipeline, site: str) -> pd.DataFrame:
    """Return the EHH curves of `pipeline` around `site` (CHROM:POS), as a table of EHH_DECAY_COLUMNS.

    There are curves for the target's two alleles, as for iHS, and for the two populations, as for XP-EHH.
    """
    import pandas as pd

    plan, target = pipeline.plan, pipeline.populations[0]
    if not plan.haplotype_population_count:
        raise InputError(
            f"{pipeline.reader.name}: EHH is drawn only where a haplotype statistic is computed."
        )
    sites, core = _read_flanking_snps(pipeline, site)
    sequences, target_bits = pipeline.impute_alleles(sites), get_sequence_bits(sites, 0, plan.phased)
    core_codes, derived = _get_allele_codes(sequences[core], target_bits, plan), 1 if plan.phased else 3
    names = ("derived", "ancestral") if plan.polarised else ("minor", "major")
    labels = [f"{target}, {name}" if plan.phased else f"{target}, {name} homozygotes" for name in names]
    comparisons = {
        "alleles": dict(
            zip(labels, [target_bits[core_codes == derived], target_bits[core_codes == 0]], strict=True)
        )
    }
    if plan.haplotype_population_count > 1:
        comparisons["populations"] = {
            target: target_bits,
            pipeline.populations[1]: get_sequence_bits(sites, 1, plan.phased),
        }
    contig, rows = sites.sample_layout.contigs[sites.coordinate[core] // SEGMENT_STRIDE], []
    for comparison, groups in comparisons.items():
        included_mask = (sites.status == RecordStatus.USED) & (
            compute_exclusion_reasons(sites, comparison == "populations", plan) == 0
        )
        groups = {name: group for name, group in groups.items() if len(group) > 1}
        points: dict[int, list[float]] = {}
        for side in (
            np.flatnonzero(included_mask[:core])[::-1],
            core + 1 + np.flatnonzero(included_mask[core + 1 :]),
        ):
            path = np.append(core, side)
            points |= _compute_curves(sites.coordinate[path], sequences[path], list(groups.values()), plan)
        for index, (name, group) in enumerate(groups.items()):
            label = contig, sites.position[core], comparison, name, len(group)
            rows += [
                (*label, site_coordinate % SEGMENT_STRIDE, points[site_coordinate][index])
                for site_coordinate in sorted(points)
            ]
    return pd.DataFrame(rows, columns=EHH_DECAY_COLUMNS)


def _read_flanking_snps(pipeline: StatisticsPipeline, site: str) -> tuple[SiteBlock, int]:
    """Return the SNPs of the chunk that contains `site` (CHROM:POS), and the row of `site` among them."""
    if not (match := re.fullmatch(r"(.+):(\d{1,11})", re.sub(r"[,\s]", "", site))):
        raise InputError(f"The site '{site}' is not written like 7:117199644.")
    position, message = int(match[2]), f"{pipeline.reader.name} has no record at {site}."
    region, hint = Region(match[1], position, position), ""
    for chunk in iterate_chunks(pipeline.reader, region, pipeline.plan):
        sites, scored_mask = chunk.sites, chunk.compute_scored_mask(region)
        if scored_mask.any():
            core = scored_mask.argmax()
            if sites.status[core] != RecordStatus.USED:
                status_label = RECORD_STATUS_LABELS[RecordStatus(sites.status[core])]
                raise InputError(
                    f"{pipeline.reader.name}: EHH cannot be drawn around {site} ({status_label})."
                )
            return sites[sites.is_snp], int(sites.is_snp[:core].sum())
        hint = f" The nearest is at {sites.position[np.abs(sites.position - position).argmin()]}."
    raise InputError(message + hint)


def _get_allele_codes(row: np.ndarray, bits: np.ndarray, plan: StatisticsPlan) -> np.ndarray:
    return row[bits >> 3] >> (bits & 7) & (1 if plan.phased else 3)


def _compute_curves(
    coordinate: np.ndarray, sequences: np.ndarray, groups: list[np.ndarray], plan: StatisticsPlan
) -> dict[int, list[float]]:
    """Compute each group's EHH by coordinate on one side, up to `ehh_cutoff`, `max_gap` or `max_extend`."""
    haplotype_ids = [np.zeros(len(group), int) for group in groups]
    points: dict[int, list[float]] = {}
    previous = coordinate[0]
    for site_coordinate, row in zip(coordinate, sequences, strict=True):
        if abs(site_coordinate - previous) > plan.max_gap:
            break
        points[site_coordinate], previous = [], site_coordinate
        for group_ids, group in zip(haplotype_ids, groups, strict=True):
            _, group_ids[:], sizes = np.unique(
                4 * group_ids + _get_allele_codes(row, group, plan), return_inverse=True, return_counts=True
            )
            points[site_coordinate].append((sizes * (sizes - 1)).sum() / (len(group) * (len(group) - 1)))
        if (
            max(points[site_coordinate], default=0) <= plan.ehh_cutoff
            or abs(site_coordinate - coordinate[0]) >= plan.max_extend
        ):
            break
    return points
