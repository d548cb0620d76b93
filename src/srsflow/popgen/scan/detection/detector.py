"""Multilayer perceptrons that classify each bin as selected, linked to a selected site, or neutral.

A bin's features are the principal components of the tracks, averaged in bands of increasing width on each side.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from srsflow.popgen.scan.detection.replicates import NEUTRAL_CLASS_INDEX, OFF_CENTRE_FRACTION, Replicate
from srsflow.popgen.scan.detection.selection_types import SWEEP_TYPE, SelectionType
from srsflow.popgen.scan.genome.tracks import TrackIndex, Tracks

# Output indices. The selected classes are numbered from FIRST_SELECTED_OUTPUT.
NEUTRAL_OUTPUT, LINKED_OUTPUT, FIRST_SELECTED_OUTPUT = range(3)
BAND_EDGES = np.array([-30, -14, -6, -2, 0, 1, 3, 7, 15, 31])  # offsets in bins from the classified bin
PRINCIPAL_COMPONENT_COUNT = 64
SHRINKAGE = 0.3  # pseudocount in bins, which shrinks a band with little data towards the neutral mean
LINKED_DISTANCE_RANGE = (3, 40)  # bins from the selected site
TRAINING_EPOCH_COUNT, MIN_UPDATE_COUNT, BATCH_SIZE = 8, 300, 256
L2_PENALTY, LEARNING_RATE = 0.2, 1.5e-3
CHUNK_ROW_COUNT = 4096
STRENGTH_LAYER_SIZES, STRENGTH_L2_PENALTY = (32,), 1.0

NetworkLayers = list[tuple[np.ndarray, np.ndarray]]  # weights and biases


class Detector(NamedTuple):
    mean: np.ndarray  # of each track in neutral bins
    projection: np.ndarray  # (tracks, components)
    networks: list[NetworkLayers]
    strength_network: NetworkLayers  # a regression of log 2Ns; empty for balancing selection

    def compute_cumulative_sums(self, tracks: Tracks) -> np.ndarray:
        """Return prefix sums, of shape (bins + 1, components + 1), of the principal components of `tracks`.

        Components are weighted by the accessible fraction, and the last column sums that fraction.
        """
        weights = tracks.accessible_fraction.astype(np.float32)[:, None]
        components = (tracks.values.astype(np.float32) - self.mean) @ self.projection
        sums = np.zeros((len(weights) + 1, components.shape[1] + 1))
        np.cumsum(np.hstack([components * weights, weights]), axis=0, dtype=float, out=sums[1:])
        return sums

    def predict_logits(self, tracks: Tracks) -> np.ndarray:
        """Return the logits of `tracks`, of shape (bins, outputs), averaged over networks and both orientations."""
        sums, chunks = self.compute_cumulative_sums(tracks), []
        for first in range(0, len(tracks.values), CHUNK_ROW_COUNT):
            features = _compute_band_features(
                sums, np.arange(first, min(first + CHUNK_ROW_COUNT, len(tracks.values)))
            )
            rows = np.concatenate([features, features[:, ::-1]]).reshape(2 * len(features), -1)
            outputs = np.mean([_run_forward_pass(layers, rows) for layers in self.networks], axis=0)
            chunks.append((outputs[: len(features)] + outputs[len(features) :]) / 2)
        return np.concatenate(chunks).astype(float)

    def estimate_strengths(self, tracks: Tracks, locations: Sequence[float]) -> np.ndarray:
        """Return the 2Ns of a sweep at each of `locations` (bins) in `tracks`, or NaN without a `strength_network`."""
        if not self.strength_network or not locations:
            return np.full(len(locations), np.nan)
        features = _compute_band_features(self.compute_cumulative_sums(tracks), np.array(locations, int))
        log_strengths = [
            _run_forward_pass(self.strength_network, rows.reshape(len(rows), -1))[:, 0]
            for rows in (features, features[:, ::-1])
        ]
        return np.exp(np.mean(log_strengths, axis=0, dtype=float))


def _compute_band_features(sums: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return shape (bins, bands, components + 1): the mean components and each band's inaccessible fraction."""
    at_edges = sums.take(bins[:, None] + BAND_EDGES, axis=0, mode="clip")
    bands = np.subtract(at_edges[:, 1:], at_edges[:, :-1], dtype=float).astype(np.float32)
    accessible = bands[..., -1].copy()
    bands /= accessible[..., None] + np.float32(SHRINKAGE)
    bands[..., -1] = 1 - accessible / np.diff(BAND_EDGES)
    return bands


def _run_forward_pass(layers: NetworkLayers, rows: np.ndarray) -> np.ndarray:
    for weights, biases in layers[:-1]:
        rows = np.maximum(rows @ weights + biases, 0)
    return rows @ layers[-1][0] + layers[-1][1]


def train_detector(selection_type: SelectionType, replicates: Sequence[Replicate], seed: int) -> Detector:
    """Fit the projection and the networks of `selection_type` to `replicates`, deterministically given `seed`."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor  # slow to import, and only for training

    rng = np.random.default_rng(seed)
    detector = _fit_projection(replicates[:1500])
    examples = [_sample_training_bins(selection_type, replicate, rng) for replicate in replicates]
    labels = np.concatenate([labels for _, labels in examples])
    rows = np.empty((len(labels), len(BAND_EDGES) - 1, detector.projection.shape[1] + 1), np.float32)
    offset = 0
    for replicate, (bins, _) in zip(replicates, examples, strict=True):
        rows[offset : offset + len(bins)] = _compute_band_features(
            detector.compute_cumulative_sums(replicate.tracks), bins
        )
        offset += len(bins)
    outputs = np.arange(FIRST_SELECTED_OUTPUT + len(selection_type.classes))
    for _ in range(selection_type.network_count):
        classifier = MLPClassifier(selection_type.hidden_layer_sizes, alpha=L2_PENALTY)
        detector.networks.append(_train_network(classifier, rows, labels, rng, classes=outputs))
    if selection_type is not SWEEP_TYPE:
        return detector
    selected_mask = labels >= FIRST_SELECTED_OUTPUT
    strengths = np.repeat(
        [replicate.strength for replicate in replicates], [len(bins) for bins, _ in examples]
    )
    targets = np.log(strengths[selected_mask], dtype=np.float32)
    regressor = MLPRegressor(hidden_layer_sizes=STRENGTH_LAYER_SIZES, alpha=STRENGTH_L2_PENALTY)
    *hidden_layers, (weights, biases) = _train_network(
        regressor, rows[selected_mask], targets - targets.mean(), rng
    )
    return detector._replace(strength_network=[*hidden_layers, (weights, biases + targets.mean())])


def _fit_projection(replicates: Sequence[Replicate]) -> Detector:
    def stack_bins(subset: Sequence[Replicate]) -> np.ndarray:
        accessible_rows = [
            replicate.tracks.values[::4][replicate.tracks.accessible_fraction[::4] > 0]
            for replicate in subset
        ]
        return np.concatenate(accessible_rows, dtype=np.float32)

    neutral = stack_bins(
        [replicate for replicate in replicates if replicate.class_index == NEUTRAL_CLASS_INDEX]
    )
    mean, standard_deviation = neutral.mean(axis=0, dtype=float), neutral.std(axis=0, dtype=float) + 0.02
    variances, vectors = np.linalg.eigh(
        np.cov((stack_bins(replicates) - mean) / standard_deviation, rowvar=False)
    )
    projection = (
        vectors[:, -PRINCIPAL_COMPONENT_COUNT:]
        / standard_deviation[:, None]
        / np.sqrt(variances[-PRINCIPAL_COMPONENT_COUNT:].mean())
    )
    return Detector(mean.astype(np.float32), projection.astype(np.float32), [], [])


def _sample_training_bins(
    selection_type: SelectionType, replicate: Replicate, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    bin_count, site = len(replicate.tracks.values), int(replicate.site)
    if replicate.class_index == NEUTRAL_CLASS_INDEX:
        central_bins = site + rng.integers(
            -bin_count // 4, bin_count // 4 + 1, selection_type.training_bin_counts.neutral
        )
        bins = np.where(
            rng.random(len(central_bins)) < OFF_CENTRE_FRACTION,
            rng.integers(bin_count, size=len(central_bins)),
            central_bins,
        )
        # These bins determine the threshold, so they are always included.
        if selection_type.training_bin_counts.hard_negative:
            values, accessible = replicate.tracks
            order = np.argsort(
                np.where(accessible > 0, values[:, TrackIndex.get_sharing_index(4, 2)], -np.inf)
            )
            bins = np.append(bins, order[-selection_type.training_bin_counts.hard_negative :])
        labels = np.full(len(bins), NEUTRAL_OUTPUT)
    else:
        distances = np.exp(
            np.interp(
                rng.random(selection_type.training_bin_counts.linked), (0, 1), np.log(LINKED_DISTANCE_RANGE)
            )
        ).astype(int)
        bins = site + np.append([-1, 0, 1], distances * rng.choice([-1, 1], len(distances)))
        labels = np.repeat(
            [FIRST_SELECTED_OUTPUT + replicate.class_index, LINKED_OUTPUT], [3, len(distances)]
        )
    in_bounds = (bins >= 0) & (bins < bin_count)
    return bins[in_bounds], labels[in_bounds]


def _train_network(
    network: Any, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator, **fit_options: Any
) -> NetworkLayers:
    """Train the scikit-learn perceptron `network`, passing `fit_options` to its `partial_fit`.

    Returns the weights averaged over the second half of training, which vary less than the final weights.
    """
    network.set_params(
        batch_size=min(BATCH_SIZE, len(rows)),
        learning_rate_init=LEARNING_RATE,
        shuffle=False,
        random_state=int(rng.integers(2**31)),
    )
    chunk_count = -(-len(rows) // (2 * CHUNK_ROW_COUNT))
    epoch_count = max(TRAINING_EPOCH_COUNT, MIN_UPDATE_COUNT * BATCH_SIZE // max(len(rows), 4 * BATCH_SIZE))
    snapshots = []
    for epoch in range(epoch_count):
        for indices in np.array_split(rng.permutation(len(rows)), chunk_count):
            batch, mirrored = rows[indices], rng.random(len(indices)) < 0.5
            batch[mirrored] = batch[mirrored, ::-1]
            network.partial_fit(batch.reshape(len(indices), -1), labels[indices], **fit_options)
            if 2 * epoch >= epoch_count:
                snapshots.append([array.copy() for array in (*network.coefs_, *network.intercepts_)])
    means = [np.mean(arrays, axis=0) for arrays in zip(*snapshots, strict=True)]
    return list(zip(means[: len(means) // 2], means[len(means) // 2 :], strict=True))
