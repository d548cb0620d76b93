"""Splits a record stream into chunks whose flanks contain every site that their scores depend on."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from srsflow.popgen.io.genotype_reader import GenotypeReader
from srsflow.popgen.io.region import MAX_POSITION, Region
from srsflow.popgen.io.sites import SEGMENT_STRIDE, RecordStatus, SiteBlock
from srsflow.popgen.statistics.haplotypes import compute_exclusion_reasons, group_statistics_by_pooling
from srsflow.popgen.statistics.plan import StatisticsPlan

CHUNK_BYTES = 1 << 25  # of new records per chunk; more where the flanks would dominate the work
BYTES_PER_RECORD = 500  # besides its alleles, while it is scored
MAX_COORDINATE = np.iinfo(np.int64).max


class SiteChunk(NamedTuple):
    sites: SiteBlock
    start: int = 0  # the coordinates to score, both included
    end: int = MAX_COORDINATE

    def compute_scored_mask(self, region: Region) -> np.ndarray:
        """Return a mask of the rows that are in both `region` and the chunk's scored range."""
        coordinate, position = self.sites.coordinate, self.sites.position
        in_region = (position >= region.start) & (position <= region.end)
        return in_region & (coordinate >= self.start) & (coordinate <= self.end)


def iterate_chunks(reader: GenotypeReader, region: Region, plan: StatisticsPlan) -> Iterator[SiteChunk]:
    """Yield chunks of `reader` that score each record of `region` once, with the flanks that `plan` needs.

    No window is split between chunks.
    """
    if not plan.needs_sorted_sites:
        blocks = reader.read_blocks(region)
        if reader.source.indexed:
            blocks = _take_blocks_until(region.end, blocks)
        yield from map(SiteChunk, blocks)
        return
    region = region.align_to_windows(plan.windows)
    pending: list[SiteBlock] = []
    start = new_record_count = flank_record_count = 0
    for block in _read_with_left_flank(reader, region, plan):
        # The earlier segments have other ploidies.
        if pending and block.sample_layout is not pending[-1].sample_layout:
            sites, origin = SiteBlock.concatenate_blocks(pending), _get_segment_origin(block.coordinate[0])
            earlier_row_count = int(np.searchsorted(sites.coordinate, origin))
            if earlier_row_count and start < origin:
                yield SiteChunk(sites[:earlier_row_count], start, origin - 1)
            pending, start = [sites[earlier_row_count:]], max(start, origin)
        pending.append(block)
        new_record_count += len(block)
        min_record_count = max(
            CHUNK_BYTES // (2 * block.alleles.shape[1] + BYTES_PER_RECORD), flank_record_count // 2
        )
        if (
            new_record_count < min_record_count
            and block.position[-1] <= region.end + plan.max_extend + plan.max_gap
        ):
            continue
        sites, new_record_count = SiteBlock.concatenate_blocks(pending), 0
        if (end := _find_last_scorable_coordinate(sites, plan)) >= start:
            yield SiteChunk(sites, start, end)
            start = end + 1
            if start % SEGMENT_STRIDE > region.end:
                return
        pending = [_trim_to_flank(sites, max(start, _get_segment_origin(start) + region.start), plan)]
        flank_record_count = len(pending[0])
    if pending:
        yield SiteChunk(SiteBlock.concatenate_blocks(pending), start)


def _take_blocks_until(end: int, blocks: Iterator[SiteBlock]) -> Iterator[SiteBlock]:
    for block in blocks:
        yield block
        if block.position[-1] > end:
            return


def _get_segment_origin(coordinate: int) -> int:
    return int(coordinate) // SEGMENT_STRIDE * SEGMENT_STRIDE


def _iterate_site_lists(sites: SiteBlock, plan: StatisticsPlan) -> Iterator[tuple[np.ndarray, int]]:
    """Yield each site list's coordinates, and the number of sites that integration may pass at any distance."""
    for pooled, statistics in group_statistics_by_pooling(plan).items():
        included = (sites.status == RecordStatus.USED) & (compute_exclusion_reasons(sites, pooled, plan) == 0)
        uses_site_distance = any(statistic.uses_site_distance for statistic in statistics)
        yield sites.coordinate[included], plan.max_extend_nsl if uses_site_distance else 1


def _find_last_scorable_coordinate(sites: SiteBlock, plan: StatisticsPlan) -> int:
    """Return the last coordinate whose scores are independent of unread records."""
    origin = _get_segment_origin(sites.coordinate[-1])
    last_imputable = int(sites.coordinate[-1]) - plan.max_gap - 1  # imputation uses the sites within max_gap
    end = last_imputable - plan.beta_window
    for included, max_steps in _iterate_site_lists(sites, plan):
        if len(included := included[(included >= origin) & (included <= last_imputable)]):
            first_incomplete_index = np.searchsorted(included, included[-1] - plan.max_extend, "right")
            end = min(end, included[max(min(first_incomplete_index, len(included) - max_steps), 0)] - 1)
    if plan.windows:
        end -= (end - origin) % plan.windows
    return max(int(end), origin - 1)


def _find_flank_start(sites: SiteBlock, start: int, plan: StatisticsPlan) -> tuple[int, bool]:
    """Return the first coordinate that scores from `start` depend on, and whether `sites` has the complete flank."""
    flank_start, is_complete = start - plan.beta_window, True
    for included, max_steps in _iterate_site_lists(sites, plan):
        distance_limit_index = np.searchsorted(included, start - plan.max_extend, "right") - 1
        first = int(min(distance_limit_index, np.searchsorted(included, start) - max_steps))
        is_complete &= first >= 0
        if max(first, 0) < len(included):
            flank_start = min(flank_start, included[max(first, 0)])
    flank_start -= plan.max_gap
    return flank_start, is_complete and sites.coordinate[0] < flank_start


def _trim_to_flank(sites: SiteBlock, start: int, plan: StatisticsPlan) -> SiteBlock:
    """Drop the rows before the flank of `start`, except one that shows that the data does not begin there."""
    return sites[
        max(int(np.searchsorted(sites.coordinate, _find_flank_start(sites, start, plan)[0])) - 1, 0) :
    ]


def _read_with_left_flank(
    reader: GenotypeReader, region: Region, plan: StatisticsPlan
) -> Iterator[SiteBlock]:
    """nSL's flank is measured in sites, not bp, so extend the margin until the flank is complete."""
    margin = plan.max_extend + 2 * plan.max_gap + plan.beta_window
    while margin < region.start and reader.source.indexed:
        blocks = reader.read_blocks(Region(region.contig, region.start - margin))
        if flank := list(_take_blocks_until(region.start, blocks)):
            sites = SiteBlock.concatenate_blocks(flank)
            if _find_flank_start(sites, _get_segment_origin(sites.coordinate[0]) + region.start, plan)[1]:
                return chain(flank, blocks)
        elif not plan.windows:
            return blocks
        margin *= 4
    return reader.read_blocks(Region(region.contig, 0, MAX_POSITION, region.extra_contigs))
