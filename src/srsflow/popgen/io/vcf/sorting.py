"""A VCF whose records are out of order, as Stacks writes them, sorted in memory."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from srsflow.popgen.io.region import Region, build_missing_contig_error
from srsflow.popgen.io.sites import SEGMENT_STRIDE, SiteBlock
from srsflow.popgen.io.vcf.source import UnsortedVcfError, VcfSource

MAX_SORT_BYTES = 1 << 29  # about 4 million records of 100 samples. Sorting needs three times this memory
BLOCK_RECORD_COUNT = 1 << 14

log = logging.getLogger(__name__)


class SortedVcfSource:
    """`vcf`, sorted with contigs in order of first appearance. Raises `unsorted_error` if it cannot be sorted."""

    indexed, unplaced_count = False, 0

    def __init__(self, vcf: VcfSource, unsorted_error: UnsortedVcfError) -> None:
        vcf.require_sorted = False
        blocks, byte_count = [], 0
        for block in vcf.read_blocks(Region()):
            blocks.append(block)
            if (byte_count := byte_count + block.nbytes) > MAX_SORT_BYTES:
                raise unsorted_error
        sites = SiteBlock.concatenate_blocks(blocks)
        # Ploidy is inferred along a contig, so it must not depend on the order of the records.
        interleaved = (np.diff(sites.coordinate // SEGMENT_STRIDE) < 0).any()
        ploidies = {block.sample_layout.ploidy.tobytes() for block in blocks}
        if sites.sample_layout.ploidy_changes or (interleaved and len(ploidies) > 1):
            raise unsorted_error
        self.sample_layouts = {
            segment: block.sample_layout
            for block in blocks
            for segment in set((block.coordinate // SEGMENT_STRIDE).tolist())
        }
        self.sites = sites[np.argsort(sites.coordinate, kind="stable")]
        log.info("%s is not sorted, so its records are sorted in memory.", vcf.name)
        self.name, self.contig_lengths, self.phase_break = vcf.name, vcf.contig_lengths, vcf.phase_break
        self.polarised, self.ref_is_ancestral = vcf.polarised, vcf.ref_is_ancestral
        self.has_invariant_sites, self.sample_names = vcf.has_invariant_sites, vcf.sample_names

    def read_blocks(self, region: Region) -> Iterator[SiteBlock]:
        """Yield blocks from the start of `region` to the end of its contig."""
        contigs = self.sites.sample_layout.contigs
        segments = [
            segment for segment in sorted(self.sample_layouts) if region.includes_contig(contigs[segment])
        ]
        if not segments:
            raise build_missing_contig_error(self.name, region, contigs)
        for sample_layout, layout_segments in groupby(segments, self.sample_layouts.__getitem__):
            requested_mask = np.isin(self.sites.coordinate // SEGMENT_STRIDE, list(layout_segments))
            rows = np.flatnonzero(requested_mask & (self.sites.position >= region.start))
            for first in range(0, len(rows), BLOCK_RECORD_COUNT):
                yield replace(
                    self.sites[rows[first : first + BLOCK_RECORD_COUNT]], sample_layout=sample_layout
                )
