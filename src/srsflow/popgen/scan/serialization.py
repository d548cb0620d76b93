"""Store intermediate results as .npz arrays. The keys are literals, so that renaming a field changes no file."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from srsflow.popgen.scan.detection.detector import Detector
from srsflow.popgen.scan.detection.replicates import Replicate
from srsflow.popgen.scan.detection.selection_types import SELECTION_TYPES, SelectionType
from srsflow.popgen.scan.genome.genotypes import SampleSpec
from srsflow.popgen.scan.genome.tracks import Tracks
from srsflow.popgen.scan.null_model.fingerprint import GenomeFingerprint
from srsflow.popgen.scan.null_model.goodness_of_fit import FitStatistics
from srsflow.popgen.scan.null_model.homozygosity import HomozygoteExcess
from srsflow.popgen.scan.null_model.neutral_model import GenomeLayout, NeutralModel
from srsflow.popgen.simulation.smc.epochs import Epochs
from srsflow.utils.files import StrPath, write_atomically


class StoredNeutralModel(NamedTuple):
    """A neutral model, with the statistics needed to check it against another genome without simulating."""

    model: NeutralModel
    has_sufficient_data: bool
    fingerprint: GenomeFingerprint
    expected_statistics: FitStatistics
    curves: dict[str, list]  # the simulated spectrum and LD decay, for plotting


def save_arrays(arrays: Mapping[str, Any], path: StrPath) -> None:
    """Write the `arrays` that are not None to the .npz file `path`, atomically."""
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def save_neutral_model(stored: StoredNeutralModel, path: StrPath) -> None:
    """Write `stored` to the .npz file `path`."""
    model, layout, epochs, fingerprint = (
        stored.model,
        stored.model.layout,
        stored.model.epochs,
        stored.fingerprint,
    )
    metadata = {
        "sample": model.sample.to_json(),
        "long_enough": stored.has_sufficient_data,
        "expected": stored.expected_statistics,
        "curves": stored.curves,
    }
    arrays = {
        "window": model.window_length,
        "demes": model.demes,
        "size": model.effective_size,
        "mutation_rate": model.mutation_rate,
        "recombination_rate": model.recombination_rate,
        "recombination_variance": model.recombination_variance,
        "mutation_variance": model.mutation_variance,
        "kept": model.ascertainment_fractions,
        "mispolarised": model.mispolarisation_rate,
        "min_snp_age": model.min_snp_age,
        "background_load": model.background_load,
        "cold_fraction": model.cold_fraction,
        "conversion_rate": model.conversion_rate,
        "gene_weight": model.gene_weight,
        "locus_distance": model.locus_distance,
        "switch_error_rate": model.switch_error_rate,
        "has_sparse_snps": model.has_sparse_snps,
        "layout.bounds": layout.contig_bounds,
        "layout.accessible": layout.accessible_fraction,
        "layout.map_rate": layout.map_rate,
        "layout.genic_fraction": layout.genic_fraction,
        "layout.called": layout.called_bits,
        "layout.polarised_share": layout.polarised_fraction,
        "epochs.starts": epochs.starts,
        "epochs.coalescence": epochs.coalescence_rates,
        "epochs.moves": epochs.migration_rates,
        "epochs.host": epochs.selected_deme,
        "epochs.frequency": epochs.frequency,
        "portrait.values": fingerprint.values,
        "portrait.tolerances": fingerprint.tolerances,
        "portrait.windows": fingerprint.window_count,
        "about": json.dumps(metadata),
    }
    if excess := model.homozygote_excess:
        arrays |= {
            "dropout_rates": excess.dropout_rates,
            "autozygous_fractions": excess.autozygous_fractions,
            "dropout_dispersion": excess.dropout_dispersion,
        }
    save_arrays(arrays, path)


def load_neutral_model(path: StrPath) -> StoredNeutralModel:
    """Read the model that `save_neutral_model` wrote to `path`."""
    with np.load(path) as archive:
        arrays = {key: array[()] for key, array in archive.items()}  # a 0-d array becomes a scalar
    metadata = json.loads(arrays["about"])
    excess = None
    if "dropout_rates" in arrays:
        excess = HomozygoteExcess(
            arrays["dropout_rates"], arrays["autozygous_fractions"], arrays["dropout_dispersion"]
        )
    model = NeutralModel(
        sample=SampleSpec.from_json(metadata["sample"]),
        layout=GenomeLayout(
            contig_bounds=arrays["layout.bounds"],
            accessible_fraction=arrays["layout.accessible"],
            map_rate=arrays.get("layout.map_rate"),
            called_bits=arrays["layout.called"],
            polarised_fraction=arrays["layout.polarised_share"],
            genic_fraction=arrays.get("layout.genic_fraction"),
        ),
        window_length=arrays["window"],
        epochs=Epochs(
            starts=arrays["epochs.starts"],
            coalescence_rates=arrays["epochs.coalescence"],
            migration_rates=arrays["epochs.moves"],
            selected_deme=arrays["epochs.host"],
            frequency=arrays["epochs.frequency"],
        ),
        demes=arrays["demes"],
        effective_size=arrays["size"],
        mutation_rate=arrays["mutation_rate"],
        recombination_rate=arrays["recombination_rate"],
        recombination_variance=arrays["recombination_variance"],
        mutation_variance=arrays["mutation_variance"],
        ascertainment_fractions=arrays["kept"],
        mispolarisation_rate=arrays["mispolarised"],
        min_snp_age=arrays.get("min_snp_age", 0.0),
        background_load=arrays.get("background_load", 0.0),
        cold_fraction=arrays.get("cold_fraction", 0.0),
        homozygote_excess=excess,
        conversion_rate=arrays.get("conversion_rate", 0.0),
        gene_weight=arrays.get("gene_weight", 0.0),
        locus_distance=arrays.get("locus_distance", 0.0),
        switch_error_rate=arrays.get("switch_error_rate", 0.0),
        has_sparse_snps=bool(arrays.get("has_sparse_snps")),
    )
    fingerprint = GenomeFingerprint(
        arrays["portrait.values"], arrays["portrait.tolerances"], arrays["portrait.windows"]
    )
    return StoredNeutralModel(
        model, metadata["long_enough"], fingerprint, metadata["expected"], metadata["curves"]
    )


def save_replicates(replicates: Iterable[tuple[SelectionType, Replicate]], path: StrPath) -> None:
    """Write `replicates` to the .npz file `path`, concatenating the tracks of each selection type."""
    typed_replicates = list(replicates)
    arrays: dict[str, Any] = {}
    for selection_type in SELECTION_TYPES:
        type_replicates = [
            replicate for replicate_type, replicate in typed_replicates if replicate_type is selection_type
        ]
        tracks = Tracks(
            *map(np.concatenate, zip(*(replicate.tracks for replicate in type_replicates), strict=True))
        )
        rows = [
            (
                len(replicate.tracks.values),
                replicate.replicate_id,
                replicate.class_index,
                replicate.site,
                replicate.strength,
            )
            for replicate in type_replicates
        ]
        arrays |= {
            f"{selection_type.name}.values": tracks.values,
            f"{selection_type.name}.accessible": tracks.accessible_fraction,
            selection_type.name: np.array(rows),
        }
    save_arrays(arrays, path)


def load_replicates(paths: Iterable[StrPath], selection_type: SelectionType) -> list[Replicate]:
    """Read the replicates of `selection_type` from the files `paths`, in order."""
    replicates = []
    for path in paths:
        with np.load(path) as arrays:
            rows = arrays[selection_type.name]
            tracks = Tracks(
                arrays[f"{selection_type.name}.values"], arrays[f"{selection_type.name}.accessible"]
            )
        split_indices = np.cumsum(rows[:-1, 0]).astype(int)
        for (_, replicate_id, class_index, site, strength), *track_arrays in zip(
            rows, *(np.split(array, split_indices) for array in tracks), strict=True
        ):
            replicates.append(
                Replicate(int(replicate_id), Tracks(*track_arrays), int(class_index), site, strength)
            )
    return replicates


def save_detectors(detectors: Mapping[str, Detector], path: StrPath) -> None:
    """Write `detectors` to the .npz file `path`. A detector's networks have equal shapes, so layers are stacked."""
    arrays: dict[str, Any] = {}
    for name, (mean, projection, networks, strength_network) in detectors.items():
        arrays |= {f"{name}.mean": mean, f"{name}.projection": projection}
        for depth, layer in enumerate(strength_network):
            arrays[f"{name}.strength_weights{depth}"], arrays[f"{name}.strength_biases{depth}"] = layer
        for depth, layers in enumerate(zip(*networks, strict=True)):
            arrays[f"{name}.weights{depth}"], arrays[f"{name}.biases{depth}"] = map(
                np.stack, zip(*layers, strict=True)
            )
    save_arrays(arrays, path)


def load_detectors(path: StrPath) -> dict[str, Detector]:
    """Read the detectors in `path`, keyed by selection type name."""
    detectors = {}
    with np.load(path) as arrays:
        for selection_type in SELECTION_TYPES:
            name = selection_type.name
            layers = [
                zip(arrays[f"{name}.weights{depth}"], arrays[f"{name}.biases{depth}"], strict=True)
                for depth in range(len(selection_type.hidden_layer_sizes) + 1)
            ]
            networks = list(map(list, zip(*layers, strict=True)))
            strength_network = [
                (arrays[f"{name}.strength_weights{depth}"], arrays[f"{name}.strength_biases{depth}"])
                for depth in range(sum(key.startswith(f"{name}.strength_weights") for key in arrays))
            ]
            detectors[name] = Detector(
                arrays[f"{name}.mean"], arrays[f"{name}.projection"], networks, strength_network
            )
    return detectors
