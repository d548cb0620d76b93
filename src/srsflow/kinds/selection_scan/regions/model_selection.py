"""Select a scan's neutral model: reuse a compatible stored one, or fit one with a named or a fitted demography."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.kinds.selection_scan.settings import Settings
from srsflow.popgen.io.genes import read_genes
from srsflow.popgen.io.genotype_reader import GenotypeReader, open_genotypes
from srsflow.popgen.scan.genome.gene_density import add_genes, has_fewer_snps_near_genes
from srsflow.popgen.scan.genome.genotypes import GenomeSegment, PackedContig, SampleSpec
from srsflow.popgen.scan.genome.packing import MIN_TARGET_HAPLOTYPES, USED_STATUS, PackedGenome
from srsflow.popgen.scan.genome.tracks import LD_DISTANCES
from srsflow.popgen.scan.null_model.fingerprint import GenomeFingerprint
from srsflow.popgen.scan.null_model.fitting import (
    FixedParameters,
    InsufficientDataError,
    compute_genome_totals,
    fit_neutral_model,
)
from srsflow.popgen.scan.null_model.goodness_of_fit import compare_fit_statistics, compute_fit_statistics
from srsflow.popgen.scan.null_model.neutral_model import NeutralModel
from srsflow.popgen.scan.null_model.window_statistics import (
    MIN_CONTIG_WINDOWS,
    WindowStatistics,
    build_genome_layout,
)
from srsflow.popgen.scan.serialization import StoredNeutralModel, load_neutral_model, save_neutral_model
from srsflow.popgen.simulation.smc.epochs import build_epochs_from_demography
from srsflow.utils.files import StrPath, write_atomically

MAX_OUTGROUP_COUNT = 2
MODEL_FILE_NAME = "neutral.npz"

ContigSource = Callable[[], Iterator[PackedContig]]


def open_vcf(vcf: StrPath, settings: Settings) -> GenotypeReader:
    """Open `vcf` as `settings` specifies. Outgroups are read only if a demography relates them to the target."""
    outgroups = settings.outgroups[:MAX_OUTGROUP_COUNT] if settings.has_demography else []
    populations = [settings.target, *outgroups] if settings.target else []
    return open_genotypes(
        vcf,
        populations,
        settings.samples,
        settings.ancestral,
        settings.mask,
        unphased=settings.unphased,
        inbred=settings.inbred,
        haplotype_population_count=1 + len(outgroups),
        missing_as_ref=settings.missing_as_ref,
    )


def open_genome(files: Sequence[StrPath], indexes: Sequence[StrPath], settings: Settings) -> PackedGenome:
    """Open the packed genotype `files` and their `indexes`, with the mask and the genetic map of `settings`."""
    return PackedGenome(files, indexes, settings.mask, settings.map, settings.map_unit)


class DemographySpec(NamedTuple):
    fixed_parameters: FixedParameters
    name: str | None = None
    demes_yaml: str = ""  # in the demes format


def resolve_demography(settings: Settings) -> DemographySpec:
    """Return the demography that `settings` names, if any, and the parameters that are fixed during the fit."""
    if not settings.has_demography:
        return DemographySpec(
            FixedParameters(
                None, (0,), settings.mutation_rate, settings.recombination_rate, settings.scan_window
            )
        )
    from srsflow.popgen.simulation.scenario import load_demography  # loads msprime, which a fit does not need

    demography, sampled = load_demography(settings), [settings.target or "", *settings.outgroups]
    extant_demes = [deme.name for deme in demography.graph.demes if not deme.end_time]
    names = settings.populations or (extant_demes if len(extant_demes) == len(sampled) == 1 else sampled)
    if len(names) != len(sampled) or not (settings.populations or set(names) <= set(extant_demes)):
        outgroup_clause = " and then for each outgroup" if settings.outgroups else ""
        raise InputError(
            f"populations: name the model's population that corresponds to the target{outgroup_clause} "
            f"(--populations). {Path(demography.source).name} has {quote_names(extant_demes)}."
        )
    demography.validate_sampling(dict.fromkeys(names, 1))
    metadata_rate = demography.graph.metadata.get("recombination_rate")  # as in the file that a fit writes
    rate = (
        settings.recombination_rate
        or demography.recombination_rate
        or (metadata_rate if isinstance(metadata_rate, float) else None)
    )
    demes = tuple(demography.deme_names.index(name) for name in names[: 1 + MAX_OUTGROUP_COUNT])
    fixed_parameters = FixedParameters(
        build_epochs_from_demography(demography, names[0]), demes, None, rate, settings.scan_window
    )
    return DemographySpec(
        fixed_parameters,
        f"{settings.stdpopsim or Path(demography.source).name} ({', '.join(names)})",
        demography.demes_yaml,
    )


@dataclass(frozen=True)
class NeutralFitReport:
    """The fit's result, for later jobs and the report. Without a model, `error_message` gives the cause."""

    model_directory_name: str | None = None
    error_message: str = ""
    is_reused: bool = False
    has_sufficient_data: bool = False
    demography_name: str | None = None  # None if the demography was fitted
    fit_checks: dict[str, list] = field(default_factory=dict)
    curves: dict[str, list] = field(default_factory=dict)  # observed and simulated, for plotting
    status_counts: dict[str, int] = field(default_factory=dict)
    available_haplotype_count: int = 0  # of the target, before subsampling
    inbred: bool = False

    def write_json(self, path: StrPath) -> None:
        """Write the report to `path` atomically."""
        document = {
            "model": self.model_directory_name,
            "problem": self.error_message,
            "reused": self.is_reused,
            "long_enough": self.has_sufficient_data,
            "history": self.demography_name,
            "checks": self.fit_checks,
            "observed": self.curves,
            "account": self.status_counts,
            "available": self.available_haplotype_count,
            "inbred": self.inbred,
        }
        with write_atomically(path) as temporary:
            temporary.write_text(json.dumps(document, indent=1))

    @classmethod
    def read_json(cls, path: StrPath) -> Self:
        """Read the report that `write_json` wrote to `path`."""
        document = json.loads(Path(path).read_bytes())
        return cls(
            model_directory_name=document["model"],
            error_message=document["problem"],
            is_reused=document["reused"],
            has_sufficient_data=document["long_enough"],
            demography_name=document["history"],
            fit_checks=document["checks"],
            curves=document["observed"],
            status_counts=document["account"],
            available_haplotype_count=document["available"],
            inbred=document["inbred"],
        )


def load_or_fit_model(
    genome: PackedGenome, settings: Settings, directory: Path, code_hash: str
) -> tuple[NeutralFitReport, str]:
    """Load a model compatible with `genome` from `directory`, or fit one and save it there.

    A stored model is considered only if it has the same `code_hash` and sample specification, and the same seed,
    demography and rates in `settings`. Returns the report, and the demography as demes YAML.
    """
    demography, sample = resolve_demography(settings), genome.sample
    fixed_parameters = demography.fixed_parameters
    try:
        if not genome.contig_entries:
            reasons = "; ".join(f"{status}: {count:,}" for status, count in genome.status_counts.items())
            raise InsufficientDataError(
                f"No contig has enough SNPs to scan ({reasons or 'there are no records there'})."
            )
        if sample.haplotype_counts[0] < MIN_TARGET_HAPLOTYPES:
            raise InsufficientDataError(
                f"The target has {sample.haplotype_counts[0]} haplotypes, and a scan needs {MIN_TARGET_HAPLOTYPES}."
            )
        genes = _read_informative_genes(genome, settings.genes)
        parameter_digest = _compute_digest(
            code_hash,
            settings.seed,
            demography.demes_yaml,
            sample,
            fixed_parameters.demes,
            fixed_parameters.mutation_rate,
            fixed_parameters.recombination_rate,
            fixed_parameters.window_length,
            genes is None,
        )
        arguments = (lambda: add_genes(genome.iterate_contigs(), genes), sample, directory, parameter_digest)
        selected = _find_compatible_model(*arguments) or _fit_and_save_model(
            *arguments, demography, settings.seed
        )
    except InsufficientDataError as error:
        if not settings.classifies_sites:
            raise InputError(
                f"{quote_names((Path(vcf).name for vcf in settings.vcfs), 3)}: {error}"
            ) from None
        return NeutralFitReport(
            error_message=str(error), demography_name=demography.name, status_counts=genome.status_counts
        ), demography.demes_yaml
    stored, model, status_counts = selected.stored, selected.stored.model, genome.status_counts.copy()
    fit_statistics = compute_fit_statistics(selected.segments, selected.window_statistics, sample)
    observed_curves = build_curve_table(selected.window_statistics, model).assign(source="genome")
    min_span = (MIN_CONTIG_WINDOWS - 1) * model.window_length
    short_contig_snp_count = sum(
        entry["snps"] for entry in genome.contig_entries if entry["end"] - entry["start"] < min_span
    )
    status_counts.update(
        {
            USED_STATUS: -short_contig_snp_count,
            f"on a contig whose SNPs span less than {min_span:,.0f} bp": short_contig_snp_count,
        }
    )
    report = NeutralFitReport(
        model_directory_name=selected.name,
        is_reused=selected.fingerprint_distance > 0,
        has_sufficient_data=stored.has_sufficient_data,
        demography_name=demography.name,
        fit_checks=compare_fit_statistics(fit_statistics, stored.expected_statistics).to_dict("list"),
        curves=pd.concat([observed_curves, pd.DataFrame(stored.curves)]).to_dict("list"),
        status_counts=dict((+status_counts).most_common()),
        available_haplotype_count=genome.available_haplotype_count,
        inbred=genome.inbred,
    )
    return report, demography.demes_yaml or format_demes_yaml(model)


def _read_informative_genes(genome: PackedGenome, path: StrPath | None) -> pd.DataFrame | None:
    """Return the genes in `path` if they predict the diversity of `genome`. Other genes need no new simulations."""
    if not path:
        return None
    genes, totals = read_genes(path), compute_genome_totals(genome.iterate_contigs(), genome.sample)
    snp_distance = totals.length / max(totals.snp_count, 1)
    return (
        genes if has_fewer_snps_near_genes(add_genes(genome.iterate_contigs(), genes), snp_distance) else None
    )


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


class SelectedNeutralModel(NamedTuple):
    name: str
    stored: StoredNeutralModel
    segments: list[GenomeSegment]  # of the observed genome, at that model's window length
    window_statistics: WindowStatistics
    fingerprint_distance: float = 0.0  # L1 distance from the genome that the model was fitted to


def _fit_and_save_model(
    iterate_contigs: ContigSource,
    sample: SampleSpec,
    directory: Path,
    parameter_digest: str,
    demography: DemographySpec,
    seed: int,
) -> SelectedNeutralModel:
    fit = fit_neutral_model(iterate_contigs, sample, demography.fixed_parameters, seed)
    fingerprint = GenomeFingerprint.from_statistics(
        fit.observed, fit.model.layout, sum(sample.haplotype_counts)
    )
    expected = compute_fit_statistics(fit.simulated_segments, fit.simulated, sample)
    curves = build_curve_table(fit.simulated, fit.model).assign(source="simulations").to_dict("list")
    stored = StoredNeutralModel(fit.model, fit.has_sufficient_data, fingerprint, expected, curves)
    name = f"{parameter_digest}-{_compute_digest(fingerprint.values.tolist())}"
    save_neutral_model(stored, directory / name / MODEL_FILE_NAME)
    return SelectedNeutralModel(name, stored, fit.observed_segments, fit.observed)


def _find_compatible_model(
    iterate_contigs: ContigSource, sample: SampleSpec, directory: Path, parameter_digest: str
) -> SelectedNeutralModel | None:
    compatible_models = []
    for path in sorted(directory.glob(f"{parameter_digest}-*/{MODEL_FILE_NAME}")):
        stored, genome_length = (
            load_neutral_model(path),
            compute_genome_totals(iterate_contigs(), sample).length,
        )
        layout, _, segments = build_genome_layout(
            iterate_contigs(), stored.model.window_length, genome_length
        )
        if not segments:
            continue
        statistics = WindowStatistics.from_segments(segments, sample).exclude_sweeps()
        fingerprint = GenomeFingerprint.from_statistics(statistics, layout, sum(sample.haplotype_counts))
        distance = float(np.abs(fingerprint.values - stored.fingerprint.values).sum())
        # A short genome's fingerprint is too noisy to distinguish genomes, so it must match exactly.
        if distance == 0 or (
            stored.has_sufficient_data
            and statistics.has_sufficient_data
            and stored.fingerprint.is_compatible_with(fingerprint)
        ):
            compatible_models.append(
                SelectedNeutralModel(path.parent.name, stored, segments, statistics, distance)
            )
    return min(compatible_models, key=lambda candidate: candidate.fingerprint_distance, default=None)


def build_curve_table(statistics: WindowStatistics, model: NeutralModel) -> pd.DataFrame:
    """Return the spectrum (SNPs per Mb) and LD decay (r² by bp) of the retained windows of `statistics`.

    `model` supplies the window length.
    """
    spectrum = statistics.average_retained(statistics.spectrum)[1:] / model.window_length * 1e6
    return pd.concat(
        [
            pd.DataFrame({"curve": "spectrum", "x": np.arange(1, len(spectrum) + 1), "y": spectrum}),
            pd.DataFrame(
                {"curve": "linkage", "x": LD_DISTANCES * model.window_length, "y": statistics.mean_ld}
            ),
        ]
    )


def build_size_table(model: NeutralModel) -> pd.DataFrame:
    """Return each epoch's start in generations (`x`) and the target lineage's diploid size (`y`) in `model`."""
    return pd.DataFrame({"curve": "size", "x": model.epochs.starts, "y": model.target_sizes})


def summarise_model(model: NeutralModel) -> dict[str, object]:
    """Return the items of scan_summary.tsv that describe `model` beyond its sizes and mean rates."""
    excess = model.homozygote_excess
    return {
        "sweep_size": round(model.sweep_size),
        "rho_per_kb": f"{4000 * model.effective_size * model.mean_recombination_rate:.3g}",
        "ascertained_snps": bool(model.min_snp_age),
        "sparse_snps": model.has_sparse_snps,
        "clustered_snps": bool(model.locus_distance),
        "background_load": round(model.background_load, 2),
        "genes_in_model": model.layout.genic_fraction is not None,
        "cold_fraction": round(model.cold_fraction, 3),
        "switch_errors_per_mb": round(1e6 * model.switch_error_rate, 2),
        "missed_heterozygotes": round(excess.dropout_rates.mean(), 3) if excess else 0.0,
        "inbreeding": round(excess.autozygous_fractions.mean(), 3) if excess else 0.0,
    }


def format_demes_yaml(model: NeutralModel) -> str:
    """Return the target's size history in `model` as demes YAML, with the rates as metadata."""
    import demes

    rates = {
        "mutation_rate": float(f"{model.mutation_rate:.3g}"),
        "recombination_rate": float(f"{model.mean_recombination_rate:.3g}"),
    }
    if model.has_sparse_snps:
        del rates["mutation_rate"]
    builder = demes.Builder(
        description=f"Fitted by srsflow. Sizes and times scale with 1 / {next(iter(rates))}, which is assumed.",
        time_units="generations",
        metadata=rates,
    )
    sizes = build_size_table(model)[::-1]
    epochs = [
        {"end_time": float(f"{time:.4g}"), "start_size": float(f"{size:.4g}")}
        for time, size in zip(sizes["x"], sizes["y"], strict=True)
    ]
    builder.add_deme("target", epochs=epochs)
    return demes.dumps(builder.resolve())
