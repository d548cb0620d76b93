"""The neutral model of a genome, and simulation with the VCF's mask, missing calls and ascertainment."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from srsflow.popgen.scan.genome.genotypes import (
    CELLS_PER_WINDOW,
    GenomeSegment,
    PackedGenotypes,
    SampleSpec,
    mask_assembly_gaps,
)
from srsflow.popgen.scan.null_model.homozygosity import HomozygoteExcess
from srsflow.popgen.scan.null_model.linked_selection import (
    compute_relative_load,
    compute_size_factors,
    sample_cold_factors,
)
from srsflow.popgen.scan.null_model.short_loci import restrict_mutations_to_loci
from srsflow.popgen.scan.null_model.size_history import compute_folded_spectrum, compute_recent_size
from srsflow.popgen.scan.null_model.switch_errors import apply_switch_errors
from srsflow.popgen.simulation.sequential import RateMaps, simulate_haplotypes
from srsflow.popgen.simulation.smc.backward_trajectory import BalancingSelection, Sweep
from srsflow.popgen.simulation.smc.epochs import Epochs, add_selected_allele

BALANCING_FLANK_RHO = 25  # the 4Nr beyond which a balanced allele adds under 4% to the diversity
RATE_BLOCK_LENGTHS = np.array([2, 12, 100])  # windows; a rate has an independent log-normal factor per block
# Crossovers dominate the run time where SNPs are sparse, and SNPs then have nearly independent trees. One genealogy
# is used for a further segment, with new SNPs, for each CROSSOVERS_PER_SEGMENT between adjacent SNPs.
CROSSOVERS_PER_SEGMENT, MAX_SEGMENTS_PER_GENEALOGY = 10, 8
GENE_DENSITY_VARIANCES = np.array([0, 0.2, 0.2])  # of the log density of deleterious mutations


class GenomeLayout(NamedTuple):
    """The VCF's accessibility, map, missingness and genes, over the cells of its concatenated contigs."""

    contig_bounds: np.ndarray  # (contigs + 1,)
    accessible_fraction: np.ndarray
    map_rate: np.ndarray | None
    called_bits: np.ndarray  # (sites, words): runs of consecutive sites sampled from the VCF
    polarised_fraction: float
    genic_fraction: np.ndarray | None = None

    @property
    def mean_map_rate(self) -> float:
        return (
            1.0
            if self.map_rate is None
            else float(np.average(self.map_rate, weights=self.accessible_fraction)) + 1e-15
        )

    def sample_locus(self, flank_length: int, rng: np.random.Generator) -> tuple[slice, int]:
        """Draw a cell with `rng`, in proportion to its accessible fraction.

        Returns the slice of its contig within `flank_length` cells, extended to complete windows, and its index in it.
        """
        while self.accessible_fraction[cell := rng.integers(len(self.accessible_fraction))] <= rng.random():
            pass
        contig = np.searchsorted(self.contig_bounds, cell, side="right")
        first = max(
            (cell - flank_length) // CELLS_PER_WINDOW * CELLS_PER_WINDOW, self.contig_bounds[contig - 1]
        )
        return slice(
            first,
            min(-(-(cell + flank_length) // CELLS_PER_WINDOW) * CELLS_PER_WINDOW, self.contig_bounds[contig]),
        ), int(cell - first)

    def split_into_segments(self, max_window_count: int) -> list[slice]:
        """Return cell slices that split each contig into equal parts of at most `max_window_count` windows.

        Each part is trimmed to the span of its accessible windows, and is omitted if it has none.
        """
        slices = []
        for first, stop in pairwise(self.contig_bounds):
            for part in split_cells_evenly(first, stop, max_window_count):
                windows = (part.start + np.flatnonzero(self.accessible_fraction[part])) // CELLS_PER_WINDOW
                if len(windows):
                    slices.append(slice(windows[0] * CELLS_PER_WINDOW, (windows[-1] + 1) * CELLS_PER_WINDOW))
        return slices


def split_cells_evenly(first: int, stop: int, max_window_count: int) -> list[slice]:
    """Split the cells from `first` to `stop` into equal slices of at most `max_window_count` complete windows."""
    slice_count = -(-(stop - first) // (CELLS_PER_WINDOW * max_window_count))
    bounds = CELLS_PER_WINDOW * np.linspace(
        first // CELLS_PER_WINDOW, stop // CELLS_PER_WINDOW, slice_count + 1
    ).astype(int)
    return [slice(*pair) for pair in pairwise(bounds.tolist())]


@dataclass(frozen=True)
class NeutralModel:
    sample: SampleSpec
    layout: GenomeLayout
    window_length: float  # bp
    epochs: Epochs
    demes: tuple[int, ...]  # of the sample's populations
    effective_size: float  # the constant diploid size that gives the target's diversity
    mutation_rate: float
    recombination_rate: float  # per bp; with a map, a factor on its rates
    recombination_variance: np.ndarray  # of the log rate, at each of RATE_BLOCK_LENGTHS
    mutation_variance: np.ndarray
    ascertainment_fractions: np.ndarray  # the VCF's SNPs per simulated mutation, by minor allele count
    mispolarisation_rate: float
    min_snp_age: float = 0.0  # generations; SNPs that were discovered in other samples are old
    background_load: float = 0.0  # U/R of background selection, at the mean recombination rate
    cold_fraction: float = 0.0  # of the genome, in long regions of low recombination that no map shows
    homozygote_excess: HomozygoteExcess | None = None
    has_sparse_snps: bool = False  # the SNPs are a subset, so `mutation_rate` is only the rate of that subset
    conversion_rate: float = 0.0  # per SNP and generation
    gene_weight: float = 0.0  # the fraction of deleterious mutations that follow the layout's genes
    locus_distance: float = 0.0  # the mean bp between short sequenced loci; 0 if the SNPs are not clustered
    switch_error_rate: float = 0.0  # of the phase, per individual and bp

    @cached_property
    def relative_gene_density(self) -> np.ndarray:
        """Each cell's genic fraction over the genome's; 1 without genes."""
        genic = self.layout.genic_fraction
        return (
            np.broadcast_to(1.0, self.layout.accessible_fraction.shape)
            if genic is None
            else genic / genic.mean()
        )

    @property
    def target_sizes(self) -> np.ndarray:
        """The diploid size of the target's ancestors in each epoch."""
        return self.epochs.get_selected_deme_haploid_sizes(self.epochs.starts) / 2

    @cached_property
    def sweep_size(self) -> float:
        """The diploid N of a sweep's 2Ns: `effective_size`, or the recent size if that is smaller."""
        return min(float(self.effective_size), compute_recent_size(self.epochs.starts, self.target_sizes))

    @cached_property
    def segments_per_genealogy(self) -> int:
        tree_length, ascertained_length = (
            compute_folded_spectrum(
                self.epochs.starts, self.target_sizes, self.sample.haplotype_counts[0], age
            ).sum()
            for age in (0.0, self.min_snp_age)
        )
        crossovers_per_snp = (
            tree_length * self.mean_recombination_rate / (ascertained_length * self.mutation_rate)
        )
        return int(np.clip(crossovers_per_snp / CROSSOVERS_PER_SEGMENT, 1, MAX_SEGMENTS_PER_GENEALOGY))

    def rescale_time(self, factor: float) -> NeutralModel:
        """Return the equivalent model whose sizes and times are multiplied by `factor`, and rates divided by it."""
        epochs = self.epochs
        return replace(
            self,
            epochs=epochs._replace(
                starts=epochs.starts * factor,
                coalescence_rates=epochs.coalescence_rates / factor,
                migration_rates=epochs.migration_rates / factor,
            ),
            effective_size=self.effective_size * factor,
            mutation_rate=self.mutation_rate / factor,
            recombination_rate=self.recombination_rate / factor,
            min_snp_age=self.min_snp_age * factor,
            conversion_rate=self.conversion_rate / factor,
        )

    @cached_property
    def mean_recombination_rate(self) -> float:
        """Per bp and generation."""
        return float(self.recombination_rate * self.layout.mean_map_rate)

    def sample_rates(self, cells: slice, rng: np.random.Generator) -> tuple[RateMaps, np.ndarray]:
        """Draw the rates (per bp and generation) and the size factor of each of `cells` with `rng`.

        Also returns each cell's relative load of deleterious mutations, which determines its size factor.
        """
        cell_count = cells.stop - cells.start
        recombination = self.recombination_rate * _sample_rate_factors(
            cell_count, self.recombination_variance, rng
        )
        recombination *= sample_cold_factors(cell_count, self.cold_fraction, rng)
        if self.layout.map_rate is not None:
            recombination *= self.layout.map_rate[cells]
        gene_density = (1 - self.gene_weight) * _sample_rate_factors(cell_count, GENE_DENSITY_VARIANCES, rng)
        gene_density += self.gene_weight * self.relative_gene_density[cells]
        load = compute_relative_load(recombination / self.mean_recombination_rate, gene_density)
        mutation = self.mutation_rate * _sample_rate_factors(cell_count, self.mutation_variance, rng)
        mutation *= self.layout.accessible_fraction[cells] * self.ascertainment_fractions.max()
        edges = np.arange(cell_count + 1) * (self.window_length / CELLS_PER_WINDOW)
        return RateMaps(
            edges, recombination, mutation, compute_size_factors(load, self.background_load)
        ), load

    def simulate_segment(
        self,
        cells: slice,
        rng: np.random.Generator,
        selection: Sweep | BalancingSelection | None = None,
        site: float = 0.0,
    ) -> GenomeSegment:
        """Simulate the genotypes of `cells` with `rng`, with optional `selection` at `site` bp from their start."""
        return self.simulate_segments(cells, rng, selection, site)[0]

    def simulate_segments(
        self,
        cells: slice,
        rng: np.random.Generator,
        selection: Sweep | BalancingSelection | None = None,
        site: float = 0.0,
        rates: RateMaps | None = None,
    ) -> list[GenomeSegment]:
        """Like `simulate_segment`, but return `segments_per_genealogy` segments with independent mutations.

        `rates` defaults to a draw from `sample_rates`.
        """
        rates, segment_count = rates or self.sample_rates(cells, rng)[0], self.segments_per_genealogy
        rates = rates._replace(mutation=rates.mutation * segment_count)
        if self.locus_distance:
            rates = restrict_mutations_to_loci(rates, self.locus_distance, rng)
        demes = np.repeat(self.demes, self.sample.haplotype_counts)

        def run_coalescent(epochs: Epochs, rates: RateMaps) -> tuple[np.ndarray, np.ndarray]:
            return simulate_haplotypes(
                epochs,
                demes,
                self.sample.haplotype_bits,
                rates,
                site,
                rng,
                self.min_snp_age,
                self.conversion_rate,
            )

        epochs = (
            add_selected_allele(self.epochs, selection.sample_trajectory(self.epochs, rng))
            if selection
            else self.epochs
        )
        if isinstance(selection, BalancingSelection):
            # Lineages far from an old balanced allele switch allelic class often, which is slow and has no effect.
            linked_mask = _find_linked_cells(rates, site, BALANCING_FLANK_RHO / (4 * self.effective_size))
            linked_sites = run_coalescent(
                epochs,
                rates._replace(
                    recombination=rates.recombination * linked_mask, mutation=rates.mutation * linked_mask
                ),
            )
            unlinked_sites = run_coalescent(
                self.epochs, rates._replace(mutation=rates.mutation * ~linked_mask)
            )
            position, alleles = map(np.concatenate, zip(linked_sites, unlinked_sites, strict=True))
            position, alleles = np.sort(position), alleles[np.argsort(position)]
        else:
            position, alleles = run_coalescent(epochs, rates)
        layout, cell_length = self.layout, self.window_length / CELLS_PER_WINDOW
        segment_indices, segments = rng.integers(segment_count, size=len(position)), []
        for segment_index in range(segment_count):
            rows = np.flatnonzero(segment_indices == segment_index)
            genotypes = self._apply_observation_model(position[rows], alleles.take(rows, axis=0), rng)
            accessible = mask_assembly_gaps(
                layout.accessible_fraction[cells], genotypes.position, cell_length
            )
            annotations = (
                None if values is None else values[cells]
                for values in (layout.map_rate, layout.genic_fraction)
            )
            segments.append(GenomeSegment(genotypes, cell_length, accessible, *annotations))
        return segments

    def _apply_observation_model(
        self, position: np.ndarray, alleles: np.ndarray, rng: np.random.Generator
    ) -> PackedGenotypes:
        """Add switch errors, homozygotes, missing calls, mispolarisation and ascertainment to simulated haplotypes."""
        if self.switch_error_rate:
            apply_switch_errors(alleles, position, self.switch_error_rate, self.sample, rng)
        if self.homozygote_excess:
            self.homozygote_excess.apply_to_alleles(
                alleles[:, self.sample.word_slices[0]], (position / self.window_length).astype(np.int64), rng
            )
        runs, site_count = self.layout.called_bits, len(position)
        called = runs.take(rng.integers(len(runs)) + np.arange(site_count), axis=0, mode="wrap")
        flip_draws, polarity_draws, ascertainment_draws = rng.random((3, site_count))
        alleles[flip_draws < self.mispolarisation_rate] ^= ~np.uint64(0)
        genotypes = PackedGenotypes(
            position, alleles & called, called, polarity_draws < self.layout.polarised_fraction
        )
        allele_counts, called_counts = genotypes.count_alleles(slice(None))
        is_polymorphic = (allele_counts > 0) & (allele_counts < called_counts)
        return genotypes.select_sites(
            np.flatnonzero(
                is_polymorphic
                & (
                    ascertainment_draws * self.ascertainment_fractions.max()
                    < self.ascertainment_fractions[genotypes.compute_scaled_minor_counts(self.sample)]
                )
            )
        )


def _find_linked_cells(rates: RateMaps, site: float, max_morgans: float) -> np.ndarray:
    map_offsets = np.append(0, np.cumsum(np.diff(rates.edges) * rates.recombination))
    map_offsets -= np.interp(site, rates.edges, map_offsets)
    return (map_offsets[1:] > -max_morgans) & (map_offsets[:-1] < max_morgans)


def _sample_rate_factors(cell_count: int, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a log-normal factor with mean 1 for each cell."""
    log_factors = np.full(cell_count, -variances.sum() / 2)
    for length, variance in zip(RATE_BLOCK_LENGTHS * CELLS_PER_WINDOW, variances, strict=True):
        block_index = (np.arange(cell_count) + rng.integers(length)) // length
        log_factors += rng.normal(0, np.sqrt(variance), block_index[-1] + 1)[block_index]
    return np.exp(log_factors)
