"""Fit the neutral model to a genome's least sweep-like windows.

Closed forms give the spectrum and LD as functions of population sizes and rates. The effects that they omit (missing
calls, filters, assembly gaps, rate variation, excluded windows) are measured by simulating the genome under the
current model. Each iteration corrects the closed forms by that difference, and solves them again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.optimize import least_squares

from srsflow.errors import InputError
from srsflow.popgen.scan.genome.genotypes import (
    CELLS_PER_WINDOW,
    DEFAULT_RATE_PER_BP,
    GenomeSegment,
    PackedContig,
    SampleSpec,
)
from srsflow.popgen.scan.genome.tracks import LD_DISTANCES, compute_site_diversity
from srsflow.popgen.scan.null_model import homozygosity, rate_variation, size_history
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel
from srsflow.popgen.scan.null_model.short_loci import estimate_snps_per_locus
from srsflow.popgen.scan.null_model.window_statistics import (
    MIN_CONTIG_WINDOWS,
    ONE_WINDOW_LD_INDEX,
    WindowStatistics,
    build_genome_layout,
)
from srsflow.popgen.simulation.smc.epochs import Epochs, build_epochs_from_sizes

WINDOW_THETA_PLUS_RHO = 22  # theta + rho of a window
WINDOW_SNP_RANGE = (4, 200)
MAX_WINDOW_LENGTH = 300_000  # bp, if the SNPs allow: the footprint of a sweep with s = 0.05 at 1 cM/Mb
MIN_SHORT_CONTIG_WINDOW_SNPS = 12  # short contigs do not reduce a window below this many SNPs
TARGET_WINDOWS_PER_CONTIG = 30  # in a typical contig, if the SNPs allow
WINDOW_MANTISSAS = np.array([1, 1.5, 2, 3, 5, 7, 10])
MIN_GENOME_SNP_COUNT = 100
# Decreasing step sizes average the last iterations, which reduces the simulation noise.
STEP_SIZES = (1, 1, 1, 2 / 3, 2 / 3, 1 / 2, 1 / 3, 1 / 4)
ITERATION_WINDOW_RANGE = (4000, 20_000)  # bounds on an iteration's windows, nominally 3 times the genome's
# LD at each distance, then haplotype sharing, decay like `size_history.compute_linkage_probability` over these
# distances in windows. Sharing identifies sweeps, so it has the most weight; gene conversion biases short-range LD.
DECAY_DISTANCES = np.append(LD_DISTANCES / 2, [0.2, 0.7])
DECAY_STANDARD_ERRORS = np.array([0.06, 0.04, 0.03, 0.03, 0.03, 0.01, 0.01])
LD_FLOOR = 0.002  # keeps the log of r² finite
DEFAULT_MISPOLARISATION_RATE = 0.01
# SNPs count as ascertained if rare alleles are below this fraction of their expectation at a constant size.
MAX_ASCERTAINED_RARE_RATIO = 0.3
MAX_FILTERED_FREQUENCY = 0.2  # the spectrum above this minor allele frequency is always fitted
SPECTRUM_ERROR_FLOOR, ASCERTAINED_SPECTRUM_ERROR_FLOOR = 0.008, 0.1  # of a bin's log SNP count
# Without the spectrum, LD cannot tell growth from a low recombination rate, so the log sizes are shrunk to their mean.
ASCERTAINED_LOG_SIZE_SD, ASCERTAINED_DECAY_ERROR_FLOOR = 0.7, 0.03
# Haplotype sharing is sensitive to how dropout is distributed, so its standard error rises with the dropout rate.
SHARING_ERROR_PER_DROPOUT = 2.0
SHARING_PER_DROPOUT_VARIANCE, MAX_DROPOUT_DISPERSION = 15, 1.0  # slope of log sharing on rate * dispersion
MAX_ASCERTAINMENT_FRACTION = 4
SNP_AGE_PRIOR, LOG_SNP_AGE_PRIOR_SD = 0.1, 1.5  # of the minimum age of ascertained SNPs, in N generations
# With more crossovers per mutation than this, the SNPs are a subset of the genome's: ascertained ones, and others.
MAX_ASCERTAINED_CROSSOVER_RATIO, MAX_CROSSOVER_RATIO = 4, 30
MAX_SPARSE_DIVERSITY = 1e-4  # per bp; few species have less, so such SNPs are an ascertained subset
# Gene conversion lowers log r² by about 4N times its rate. A smaller deficit of LD than the tolerance is ignored.
MAX_SCALED_CONVERSION_RATE, SHORT_LD_TOLERANCE = 1.0, 0.03
# The slope of `neighbour_distance_increase` on the switch errors per individual and window, and the ignored excess.
NEIGHBOUR_DISTANCE_PER_SWITCH, NEIGHBOUR_DISTANCE_TOLERANCE = 3.0, 0.01
MAX_SWITCHES_PER_WINDOW = 0.5


class InsufficientDataError(InputError):
    """The VCFs have too little data to scan for regions."""


@dataclass(frozen=True)
class FixedParameters:
    """Parameters that the user supplies. The others are fitted."""

    epochs: Epochs | None = None
    demes: tuple[int, ...] = (0,)
    mutation_rate: float | None = (
        None  # only ratios are identifiable, so this only scales a fitted demography
    )
    recombination_rate: float | None = None  # used if the genome is too short to estimate it
    window_length: float | None = None


class NeutralModelFit(NamedTuple):
    model: NeutralModel
    has_sufficient_data: bool
    observed: WindowStatistics
    simulated: WindowStatistics
    observed_segments: list[GenomeSegment]
    simulated_segments: list[GenomeSegment]  # of one genome


def fit_neutral_model(
    iterate_contigs: Callable[[], Iterable[PackedContig]],
    sample: SampleSpec,
    fixed_parameters: FixedParameters,
    seed: int,
) -> NeutralModelFit:
    """Fit a model to the contigs that each call of `iterate_contigs` yields, genotyped as in `sample`.

    `fixed_parameters` are not fitted, and `seed` seeds the simulations. Raises `InsufficientDataError` if there are
    too few SNPs or no contig is long enough.
    """
    genome_length, snp_count, heterozygosity, contig_length = compute_genome_totals(iterate_contigs(), sample)
    if snp_count < MIN_GENOME_SNP_COUNT:
        raise InsufficientDataError(
            f"The target has {snp_count:,.0f} SNPs, and a scan needs at least {MIN_GENOME_SNP_COUNT}."
        )
    # Watterson's estimator is the larger after growth, and the smaller after a frequency filter.
    watterson = snp_count / np.sum(1 / np.arange(1, sample.haplotype_counts[0]))
    theta = max(heterozygosity, watterson) / genome_length
    snp_distance = genome_length / snp_count
    snps_per_locus = estimate_snps_per_locus(
        (contig.genotypes.position for contig in iterate_contigs()), snp_distance
    )
    min_length, max_length = np.multiply(WINDOW_SNP_RANGE, snp_distance) * (1 + snps_per_locus, 1)

    def choose_window_length(crossovers_per_mutation: float) -> float:
        ideal_length = min(
            MAX_WINDOW_LENGTH,
            WINDOW_THETA_PLUS_RHO / (theta * (1 + crossovers_per_mutation)),
            max(contig_length / TARGET_WINDOWS_PER_CONTIG, MIN_SHORT_CONTIG_WINDOW_SNPS * snp_distance),
        )
        return fixed_parameters.window_length or _round_window_length(
            max(np.clip(ideal_length, min_length, max_length), 100)
        )

    window_length = choose_window_length(1)
    fitter = _Fitter(iterate_contigs(), sample, fixed_parameters, window_length, genome_length)
    revised_length = choose_window_length(fitter.model.mean_recombination_rate / fitter.model.mutation_rate)
    if not 1 / 1.7 < revised_length / window_length < 1.7:
        fitter = _Fitter(iterate_contigs(), sample, fixed_parameters, revised_length, genome_length)
    fitter.model = replace(fitter.model, locus_distance=snps_per_locus * snp_distance)
    return fitter.fit_model(np.random.default_rng(seed))


class GenomeTotals(NamedTuple):
    length: float  # bp, without the long gaps
    snp_count: float  # of the target
    heterozygosity: float  # summed over those SNPs
    weighted_contig_length: float  # the length-weighted mean


def compute_genome_totals(contigs: Iterable[PackedContig], sample: SampleSpec) -> GenomeTotals:
    """Return the totals over `contigs` for the target population of `sample`."""
    rows = []
    for contig in contigs:
        diversity, snp_distances = (
            compute_site_diversity(*contig.genotypes.count_alleles(sample.word_slices[0])),
            np.diff(contig.genotypes.position),
        )
        rows.append(
            (
                np.minimum(snp_distances, 100 * np.median(snp_distances) + 1000).sum(),
                np.count_nonzero(diversity),
                diversity.sum(),
            )
        )
    lengths, snp_counts, heterozygosity = np.transpose(rows)
    return GenomeTotals(
        lengths.sum(), snp_counts.sum(), heterozygosity.sum(), np.average(lengths, weights=lengths)
    )


def _round_window_length(value: float) -> float:
    candidates = WINDOW_MANTISSAS * 10 ** np.floor(np.log10(value))
    return float(candidates[np.argmin(np.abs(np.log(candidates / value)))])


def find_min_unfiltered_count(spectrum: np.ndarray) -> int:
    """Return the lowest minor allele count of the folded `spectrum` that no frequency filter has depleted.

    Without a filter, the spectrum decreases under any demography.
    """
    counts = spectrum[1:]
    first = 1 + int(np.argmax(counts >= 0.75 * median_filter(counts, 3, mode="nearest").max()))
    return first if first == 1 else min(first + 1, len(spectrum) - 1)


def compute_rare_allele_ratio(spectrum: np.ndarray, haplotype_count: int) -> float:
    """Return the singletons and doubletons per common SNP in the folded `spectrum`, relative to a constant size."""
    expected = size_history.compute_folded_spectrum(np.zeros(1), np.ones(1), haplotype_count)
    actual_ratio, expected_ratio = (
        counts[1:3].sum() / (counts[len(counts) // 2 :].sum() + 1e-9) for counts in (spectrum, expected)
    )
    return actual_ratio / expected_ratio


class _Simulation(NamedTuple):
    statistics: WindowStatistics
    segments: list[GenomeSegment]
    log_rates: np.ndarray  # of recombination, in each window
    relative_loads: np.ndarray  # of deleterious mutations, in each window


class _Fitter:
    def __init__(
        self,
        contigs: Iterable[PackedContig],
        sample: SampleSpec,
        fixed_parameters: FixedParameters,
        window_length: float,
        genome_length: float,
    ):
        layout, self.cell_slices, self.segments = build_genome_layout(contigs, window_length, genome_length)
        if not self.segments:
            raise InsufficientDataError(
                f"No contig has SNPs over {MIN_CONTIG_WINDOWS * window_length:,.0f} bp, which is the least that "
                "shows a sweep at this diversity. Join the contigs into scaffolds, or use `srsflow stats`."
            )
        self.fixed_parameters, self.observed = (
            fixed_parameters,
            WindowStatistics.from_segments(self.segments, sample).exclude_sweeps(),
        )
        self.has_sufficient_data = self.observed.has_sufficient_data
        spectrum = self.observed.sum_retained(self.observed.spectrum)
        max_filtered_count = int(MAX_FILTERED_FREQUENCY * sample.haplotype_counts[0]) + 2
        self.min_unfiltered_count = min(find_min_unfiltered_count(spectrum), max_filtered_count)
        theta = self.observed.average_retained(self.observed.diversity) / window_length
        self.has_low_diversity = theta < MAX_SPARSE_DIVERSITY
        # Ascertainment can give any spectrum, so the sizes then follow LD and the spectrum has little weight.
        self.is_ascertained = self.has_sufficient_data and (
            self.min_unfiltered_count > 1
            or self.has_low_diversity
            or compute_rare_allele_ratio(spectrum, sample.haplotype_counts[0]) < MAX_ASCERTAINED_RARE_RATIO
        )
        spectrum_error = ASCERTAINED_SPECTRUM_ERROR_FLOOR if self.is_ascertained else SPECTRUM_ERROR_FLOOR
        self.spectrum_bins = np.unique(
            np.geomspace(self.min_unfiltered_count, sample.spectrum_size, 14)
            .round()
            .astype(int)[:-1]
            .clip(max=sample.spectrum_size - 1)
        )
        decay_errors = np.maximum(DECAY_STANDARD_ERRORS, ASCERTAINED_DECAY_ERROR_FLOOR * self.is_ascertained)
        counts = np.add.reduceat(spectrum, self.spectrum_bins) + 1
        window_count = self.observed.sum_retained(self.observed.accessible_fraction)
        pair_counts = np.append(self.observed.sum_retained(self.observed.ld_sums)[1], [np.inf, np.inf])
        # Linked SNPs are correlated, the more so at higher frequency. Each standard error also has a floor.
        self.standard_errors = np.sqrt(
            np.append(
                (1 + self.spectrum_bins / 3) / counts + spectrum_error**2,
                2 / window_count + 100 / (pair_counts + 1) + decay_errors**2,
            )
        )
        self.target_summaries, self.correction = (
            self._compute_summaries(self.observed),
            np.zeros(len(self.standard_errors)),
        )
        if fixed_parameters.epochs:
            deme_sizes = (
                fixed_parameters.epochs.get_selected_deme_haploid_sizes(fixed_parameters.epochs.starts) / 2
            )
            self.epoch_starts, self.base_sizes = fixed_parameters.epochs.starts, deme_sizes
            effective_size = size_history.compute_effective_size(self.epoch_starts, deme_sizes)
        else:
            effective_size = theta / (4 * (fixed_parameters.mutation_rate or DEFAULT_RATE_PER_BP))
            self.epoch_starts, self.base_sizes = (
                effective_size * size_history.RELATIVE_EPOCH_STARTS,
                np.full(len(size_history.RELATIVE_EPOCH_STARTS), effective_size),
            )
        has_map = layout.map_rate is not None
        self.mean_map_rate = layout.mean_map_rate
        self.prior_variances = (
            rate_variation.DEFAULT_MAP_RESIDUAL_VARIANCES
            if has_map
            else rate_variation.DEFAULT_RECOMBINATION_VARIANCES
        )
        self.log_sizes = np.zeros(len(self.epoch_starts))
        self.model = NeutralModel(
            sample,
            layout,
            window_length,
            fixed_parameters.epochs or build_epochs_from_sizes(self.epoch_starts, self.base_sizes),
            fixed_parameters.demes,
            effective_size,
            theta / (4 * effective_size),
            1.0 if has_map else fixed_parameters.recombination_rate or DEFAULT_RATE_PER_BP,
            self.prior_variances,
            rate_variation.DEFAULT_MUTATION_VARIANCES,
            np.ones(sample.spectrum_size),
            DEFAULT_MISPOLARISATION_RATE if sample.polarised else 0.0,
            SNP_AGE_PRIOR * effective_size * self.is_ascertained,
            rate_variation.DEFAULT_BACKGROUND_LOAD,
            rate_variation.DEFAULT_COLD_FRACTION,
        )
        if sample.diploid and self.has_sufficient_data:
            self.homozygosity = homozygosity.measure_homozygosity(
                self.segments, self.observed.retained_mask, sample
            )
            if self.homozygosity.excess.mean() >= homozygosity.MIN_HOMOZYGOTE_EXCESS:
                excess = homozygosity.estimate_homozygote_excess(self.homozygosity, 0.0)
                self.model = replace(self.model, homozygote_excess=excess)
                self.standard_errors[-2:] += SHARING_ERROR_PER_DROPOUT * excess.dropout_rates.mean()
        # Haplotype sharing has no closed form, so its residuals are 0 until the first simulations.
        self.correction[-2:] = (self.target_summaries - self._predict_summaries())[-2:]
        self._solve_parameters()

    def fit_model(self, rng: np.random.Generator) -> NeutralModelFit:
        for step in STEP_SIZES:
            simulation = self._simulate_genomes(rng, 1 / 3 if step == 1 else 1)
            simulated = simulation.statistics
            summaries = self._compute_summaries(simulated, self.model.ascertainment_fractions)
            self.correction += step * (summaries - self._predict_summaries() - self.correction)
            if self.has_sufficient_data:
                self._update_rate_variation(simulation, min(step, 2 / 3))
            if self.has_sufficient_data and not self.has_low_diversity:  # sparse SNPs have no short-range LD
                self._update_conversion_rate(simulated, step)
            if self.has_sufficient_data and self.model.sample.phased and self.model.sample.diploid:
                self._update_switch_error_rate(simulated, step)
            self._update_homozygote_excess(simulation, step)
            previous_spectrum = self._predict_spectrum(self.log_sizes, self.model.min_snp_age)
            self._solve_parameters()
            spectrum_change = (
                self._predict_spectrum(self.log_sizes, self.model.min_snp_age) / previous_spectrum
            )
            self._update_ascertainment(simulated, spectrum_change, step)
        self._rescale_sparse_model()
        simulated, segments, *_ = self._simulate_genomes(rng)
        return NeutralModelFit(
            self.model,
            self.has_sufficient_data,
            self.observed,
            simulated,
            self.segments,
            segments[: len(self.cell_slices)],
        )

    def _rescale_sparse_model(self) -> None:
        """If the SNPs are a subset, their density says nothing of N, so the recombination rate sets the scale."""
        model, fixed = self.model, self.fixed_parameters
        max_ratio = MAX_ASCERTAINED_CROSSOVER_RATIO if self.is_ascertained else MAX_CROSSOVER_RATIO
        if model.mean_recombination_rate <= max_ratio * model.mutation_rate and not (
            self.is_ascertained and self.has_low_diversity
        ):
            return
        if fixed.epochs is None:
            rate = (
                1.0 if model.layout.map_rate is not None else fixed.recombination_rate or DEFAULT_RATE_PER_BP
            )
            model = model.rescale_time(model.recombination_rate / rate)
        effective_size = size_history.compute_effective_size(model.epochs.starts, model.target_sizes)
        self.model = replace(model, effective_size=effective_size, has_sparse_snps=True)

    def _simulate_genomes(self, rng: np.random.Generator, size_factor: float = 1) -> _Simulation:
        remaining_windows = size_factor * np.clip(
            3 * len(self.observed.segment_index), *ITERATION_WINDOW_RANGE
        )
        genealogies: list[list[GenomeSegment]] = []
        order, cell_values = rng.permutation(len(self.cell_slices)), []
        while remaining_windows > 0:
            cells = self.cell_slices[order[len(genealogies) % len(order)]]
            rates, relative_loads = self.model.sample_rates(cells, rng)
            genealogies.append(self.model.simulate_segments(cells, rng, rates=rates))
            cell_values.append([rates.recombination, relative_loads])
            remaining_windows -= sum(segment.window_count for segment in genealogies[-1])
        # Segments of one genealogy are not adjacent, so that the first segments are an independent sample.
        segments = list(chain.from_iterable(zip(*genealogies, strict=True)))
        cell_values *= self.model.segments_per_genealogy
        statistics = replace(
            WindowStatistics.from_segments(segments, self.model.sample),
            max_sweep_score=self.observed.max_sweep_score,
        )
        mean_rates, loads = np.hstack(cell_values).reshape(2, -1, CELLS_PER_WINDOW).mean(axis=2)
        log_rates = np.log(mean_rates + self.model.mean_recombination_rate / 250)  # a map may have zeros
        return _Simulation(statistics, segments, log_rates, loads)

    def _compute_summaries(
        self, statistics: WindowStatistics, fractions: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return the fitted summaries of `statistics`, with the spectrum before ascertainment by `fractions`."""
        spectrum = statistics.average_retained(statistics.spectrum) / np.maximum(fractions, 1e-9)
        return np.concatenate(
            [
                np.log(np.add.reduceat(spectrum, self.spectrum_bins) + 1e-3),
                np.log(statistics.mean_ld + LD_FLOOR),
                statistics.mean_sharing,
            ]
        )

    def _predict_spectrum(self, log_sizes: np.ndarray, min_snp_age: float) -> np.ndarray:
        model = self.model
        spectrum = size_history.compute_folded_spectrum(
            self.epoch_starts,
            self.base_sizes * np.exp(log_sizes),
            model.sample.haplotype_counts[0],
            min_snp_age,
        )
        return np.maximum(spectrum, 1e-9) * model.mutation_rate * model.window_length

    def _get_log_parameters(self) -> np.ndarray:
        """Return the log of the recombination rate and, if the SNPs are ascertained, of their minimum age."""
        return np.log([self.model.recombination_rate, self.model.min_snp_age][: 1 + self.is_ascertained])

    def _predict_summaries(
        self, log_sizes: np.ndarray | None = None, log_parameters: np.ndarray | None = None
    ) -> np.ndarray:
        log_sizes = self.log_sizes if log_sizes is None else log_sizes
        parameters = np.exp(self._get_log_parameters() if log_parameters is None else log_parameters)
        snps = np.add.reduceat(self._predict_spectrum(log_sizes, parameters[1:].sum()), self.spectrum_bins)
        linkage = size_history.compute_linkage_probability(
            self.epoch_starts,
            self.base_sizes * np.exp(log_sizes),
            DECAY_DISTANCES * self.model.window_length * self.mean_map_rate * parameters[0],
        )
        return np.log(np.append(snps + 1e-3, linkage / 2 + LD_FLOOR))

    def _solve_parameters(self) -> None:
        """Update the parameters. With a fixed demography, the mutation rate is fitted to the SNP density."""
        model, spectrum_slice = self.model, slice(len(self.spectrum_bins))

        def compute_residuals(log_sizes: np.ndarray, log_parameters: np.ndarray) -> np.ndarray:
            differences = (
                self._predict_summaries(log_sizes, log_parameters) + self.correction - self.target_summaries
            )
            if self.fixed_parameters.epochs:
                differences[spectrum_slice] -= differences[spectrum_slice].mean()
            age_residuals = (
                log_parameters[1:] - np.log(SNP_AGE_PRIOR * model.effective_size)
            ) / LOG_SNP_AGE_PRIOR_SD
            size_residuals = self.is_ascertained * (log_sizes - log_sizes.mean()) / ASCERTAINED_LOG_SIZE_SD
            return np.concatenate([differences / self.standard_errors, age_residuals, size_residuals])

        log_parameters = self._get_log_parameters()
        if self.fixed_parameters.epochs is None:
            self.log_sizes, log_parameters = size_history.fit_regularised_sizes(
                compute_residuals, self.log_sizes, log_parameters
            )
            model = replace(
                model,
                epochs=build_epochs_from_sizes(self.epoch_starts, self.base_sizes * np.exp(self.log_sizes)),
            )
        else:
            if self.has_sufficient_data:
                log_parameters = least_squares(
                    partial(compute_residuals, self.log_sizes),
                    log_parameters,
                    bounds=(log_parameters - 4, log_parameters + 4),
                ).x
            actual, expected = (
                np.exp(summaries[spectrum_slice]).sum()
                for summaries in (
                    self.target_summaries,
                    self._predict_summaries(log_parameters=log_parameters) + self.correction,
                )
            )
            model = replace(model, mutation_rate=model.mutation_rate * actual / expected)
        rate, *ages = np.exp(log_parameters)
        # Outside these bounds on a window's rho, LD is uninformative and simulations would be slow.
        rho_per_unit_rate = 4 * model.effective_size * model.window_length * self.mean_map_rate
        self.model = replace(
            model,
            recombination_rate=np.clip(rate, 0.02 / rho_per_unit_rate, 100 / rho_per_unit_rate),
            min_snp_age=float(sum(ages)),
        )

    def _update_ascertainment(
        self, simulated: WindowStatistics, spectrum_change: np.ndarray, step: float
    ) -> None:
        """Update the ascertainment fractions and the mispolarisation rate.

        `spectrum_change` is the factor by which the expected spectrum has changed since `simulated`.
        """
        model, datasets = self.model, (self.observed, simulated)
        actual, expected = (
            statistics.average_retained(statistics.spectrum) * self.observed.accessible_fraction.sum()
            for statistics in datasets
        )
        unfiltered = slice(self.min_unfiltered_count, None)
        if self.is_ascertained:
            smoothed = slice(max(self.min_unfiltered_count, len(actual) // 5), None)
            for counts in (actual, expected):
                counts[smoothed] = uniform_filter1d(counts[smoothed], len(actual) // 10 * 2 + 1)
            factors = ((actual + 0.01) / (expected + 1)) ** step / spectrum_change
            factors[0] = ((actual[0] + 0.01) / (expected[0] + 1)) ** step  # only outgroups are polymorphic
            ascertainment_fractions = np.minimum(
                model.ascertainment_fractions * factors, MAX_ASCERTAINMENT_FRACTION
            )
        else:
            ratio = (
                (actual + 0.01)
                / (expected + 1)
                * (expected[unfiltered].sum() + 1)
                / (actual[unfiltered].sum() + 1)
            )
            ascertainment_fractions = np.minimum(model.ascertainment_fractions * ratio**step, 1)
            ascertainment_fractions[unfiltered] = 1
        mispolarisation_rate = model.mispolarisation_rate
        if model.sample.polarised and self.has_sufficient_data:
            actual, expected = (
                counts[1] / (counts.sum() + 1)
                for counts in (statistics.sum_retained(statistics.rare_counts) for statistics in datasets)
            )
            mispolarisation_rate = float(
                np.clip(
                    mispolarisation_rate + step * (actual - expected) / max(1 - 2 * expected, 0.5), 0, 0.5
                )
            )
        self.model = replace(
            model, ascertainment_fractions=ascertainment_fractions, mispolarisation_rate=mispolarisation_rate
        )

    def _update_rate_variation(self, simulation: _Simulation, step: float) -> None:
        model, observed, simulated = self.model, self.observed, simulation.statistics
        estimates: dict[str, Any] = {
            "recombination_variance": rate_variation.estimate_recombination_variances(
                model.recombination_variance, self.prior_variances, observed, simulated, simulation.log_rates
            ),
            "mutation_variance": rate_variation.estimate_mutation_variances(
                model.mutation_variance, observed, simulated
            ),
            "background_load": rate_variation.estimate_background_load(
                model.background_load, observed, simulated, simulation.relative_loads
            ),
            "cold_fraction": rate_variation.estimate_cold_fraction(model.cold_fraction, observed, simulated),
        }
        if model.layout.genic_fraction is not None:
            slope_difference = rate_variation.compute_gene_slope(
                simulated, simulation.segments
            ) - rate_variation.compute_gene_slope(observed, self.segments)
            estimates["gene_weight"] = np.clip(
                model.gene_weight + slope_difference / (model.background_load + 0.1), 0, 1
            )
        self.model = replace(
            model,
            **{name: (1 - step) * getattr(model, name) + step * value for name, value in estimates.items()},
        )

    def _update_conversion_rate(self, simulated: WindowStatistics, step: float) -> None:
        """Attribute to gene conversion the LD at the shortest distance that the genome lacks.

        A deficit that extends over a window is partly left to the recombination rate.
        """
        model = self.model
        excesses = np.log((simulated.mean_ld + LD_FLOOR) / (self.observed.mean_ld + LD_FLOOR))
        excess = excesses[0] - max(excesses[ONE_WINDOW_LD_INDEX], 0) / 2
        scaled_rate = 4 * model.effective_size * model.conversion_rate + step * (excess - SHORT_LD_TOLERANCE)
        rate = np.clip(scaled_rate, 0, MAX_SCALED_CONVERSION_RATE) / (4 * model.effective_size)
        self.model = replace(model, conversion_rate=float(rate))

    def _update_switch_error_rate(self, simulated: WindowStatistics, step: float) -> None:
        """Attribute to switch errors the long matches between nearest neighbours that the genome lacks."""
        model = self.model
        excess = self.observed.neighbour_distance_increase - simulated.neighbour_distance_increase
        change = step * (excess - NEIGHBOUR_DISTANCE_TOLERANCE) / NEIGHBOUR_DISTANCE_PER_SWITCH
        switches = np.clip(model.switch_error_rate * model.window_length + change, 0, MAX_SWITCHES_PER_WINDOW)
        self.model = replace(model, switch_error_rate=float(switches / model.window_length))

    def _update_homozygote_excess(self, simulation: _Simulation, step: float) -> None:
        """Attribute to inbreeding the runs of homozygosity that the simulations lack.

        Haplotype sharing that they lack is attributed to uneven dropout, which leaves some pairs nearly free of errors.
        """
        if excess := self.model.homozygote_excess:
            simulated = homozygosity.measure_homozygosity(
                simulation.segments, simulation.statistics.retained_mask, self.model.sample
            )
            fraction = excess.autozygous_fractions.mean() + step * np.mean(
                self.homozygosity.run_fractions - simulated.run_fractions
            )
            sharing_deficit = self.observed.mean_sharing[-1] - simulation.statistics.mean_sharing[-1]
            slope = SHARING_PER_DROPOUT_VARIANCE * excess.dropout_rates.mean() + 0.5
            dispersion = np.clip(
                excess.dropout_dispersion + step * sharing_deficit / slope, 0, MAX_DROPOUT_DISPERSION
            )
            excess = homozygosity.estimate_homozygote_excess(self.homozygosity, fraction)
            self.model = replace(
                self.model, homozygote_excess=replace(excess, dropout_dispersion=float(dispersion))
            )
