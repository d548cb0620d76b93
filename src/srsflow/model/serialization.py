"""Model files: JSON with no individual-level data, and a separate calibration file with the training rows."""

import hashlib
import json
import math
import zipfile
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.model.conformal.calibration_set import CalibrationSet
from srsflow.model.ensemble.classifier import StackedEnsemble
from srsflow.model.ensemble.serialization import deserialize_ensemble, serialize_ensemble
from srsflow.model.fitted_model import FittedModel
from srsflow.model.interface import Classifier, Density, ScoringOptions
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.model.swifr.aode import Aode
from srsflow.model.swifr.em import COV, MEAN_X, MEAN_Y, VAR_X, VAR_Y, WEIGHT
from srsflow.model.swifr.fitting import MixtureKey
from srsflow.preprocessing.levels import CategoryLevels
from srsflow.utils.files import StrPath, get_calibration_path, is_stream, write_atomically

FORMAT_VERSION = 4
_CORE_KEYS = (
    "format_version",
    "classes",
    "attributes",
    "choices",
    "levels",
    "marginals",
    "pairs",
    "panel",
    "pool",
)


def save_model(model: FittedModel, path: StrPath) -> None:
    """Write `model` to `path` as JSON, and its calibration set, if any, to `get_calibration_path(path)`."""
    entries = {key: _serialize_mixture(model, key) for key in sorted(model.aode.mixtures)}
    ensemble_arrays = {
        name: array.tolist() for name, array in _serialize_ensemble_arrays(model.classifier).items()
    }
    document = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "attributes": model.attributes,
        "choices": serialize_options(model.options),
        "levels": {name: levels.common for name, levels in model.levels.items()},
        "marginals": [entry for (_, i, j), entry in entries.items() if i == j],
        "pairs": [entry for (_, i, j), entry in entries.items() if i != j],
        **({"pool": ensemble_arrays} if ensemble_arrays else {}),
        **model.extra_metadata,
    }
    if isinstance(model.classifier, PanelClassifier):
        document["panel"] = model.classifier.to_json()
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, allow_nan=False) + "\n")
        if model.calibration_set is not None and not is_stream(path):
            _save_calibration_set(model, model.calibration_set, get_calibration_path(path))


def serialize_options(options: ScoringOptions) -> dict[str, Any]:
    """Return `options` as the value of the key `choices` of a model file."""
    return {
        "priors": options.priors,
        "formula": options.formula,
        "alpha": options.alpha,
        "max_error": options.max_error,
        "seed": options.seed,
        "missing_codes": options.missing_codes,
        "limits": options.limits,
        "file_names": options.source_column_names,
        "mode": options.mode,
    }


def load_model(path: StrPath) -> FittedModel:
    """Read and validate the model at `path`, with its calibration file if that exists and matches."""
    try:
        model = _deserialize_model(json.loads(Path(path).read_bytes()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} is not a complete srsflow model: the key {error} is missing.") from None
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a srsflow model: {error}") from None
    calibration_path = get_calibration_path(path)
    if not calibration_path.exists():
        return replace(
            model, uncalibrated_reason=f"it needs {calibration_path}, which training writes beside the model"
        )
    try:
        with np.load(calibration_path) as arrays:
            if arrays["model"] != _compute_fingerprint(model):
                return replace(model, uncalibrated_reason=f"{calibration_path} belongs to another model")
            rare_levels = json.loads(str(arrays.get("rare_levels", "{}")))
            levels = {
                name: replace(category_levels, rare=rare_levels.get(name, []))
                for name, category_levels in model.levels.items()
            }
            if isinstance(model.classifier, PanelClassifier):
                panel = replace(model.classifier, out_of_fold_probability=arrays["panel_probability"])
                model = replace(model, classifier=panel)
            return replace(model, calibration_set=_deserialize_calibration_set(arrays, model), levels=levels)
    except InputError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        raise InputError(
            f"{calibration_path} is corrupt. Train again, or remove it to score without reliability."
        ) from None


def _serialize_mixture(model: FittedModel, key: MixtureKey) -> dict[str, Any]:
    c, i, j = key
    mixture = model.aode.mixtures[key]
    entry: dict[str, Any] = {"class": model.classes[c]}
    if i == j:
        entry["attribute"] = model.attributes[i]
        columns = {"weights": WEIGHT, "means": MEAN_X, "variances": VAR_X}
        entry |= {name: mixture[:, column].tolist() for name, column in columns.items()}
    else:
        entry["attributes"] = [model.attributes[i], model.attributes[j]]
        entry["weights"] = mixture[:, WEIGHT].tolist()
        entry["means"] = mixture[:, [MEAN_X, MEAN_Y]].tolist()
        entry["covariances"] = mixture[:, [[VAR_X, COV], [COV, VAR_Y]]].tolist()
    return entry | ({"bic": model.aode.bic[key]} if key in model.aode.bic else {})


def _deserialize_model(document: dict[str, Any]) -> FittedModel:
    if (version := document["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the model has format_version {version}, and this srsflow reads up to version {FORMAT_VERSION}. "
            "A newer format needs a newer srsflow."
        )
    classes, attributes = ([str(name) for name in document[key]] for key in ("classes", "attributes"))
    levels = {name: CategoryLevels(list(common)) for name, common in document.get("levels", {}).items()}
    if invalid_names := [
        name
        for name, category_levels in levels.items()
        if name not in attributes or len(category_levels.common) < 2
    ]:
        raise InputError(
            f"{quote_names(invalid_names)} under `levels` must be an attribute with two or more levels."
        )
    level_counts = [len(levels[name].common) if name in levels else 0 for name in attributes]
    mixtures, bic = {}, {}
    for entry in (*document["marginals"], *document["pairs"]):
        names = entry.get("attributes") or [entry["attribute"]] * 2
        i, j = (attributes.index(str(name)) for name in names)
        key = (classes.index(str(entry["class"])), min(i, j), max(i, j))
        mixture = _deserialize_mixture(entry, swapped=i > j)
        if level_counts[i] and level_counts[j]:  # the kernel indexes these components by level
            mixture = mixture[np.lexsort((mixture[:, MEAN_Y], mixture[:, MEAN_X]))]
        mixtures[key] = mixture
        if not _is_valid_mixture(mixture, [level_counts[index] for index in sorted({i, j})]):
            raise InputError(
                f"the mixture of {sorted(set(names))} in class '{entry['class']}' needs positive weights "
                "that sum to 1, and positive variances, or else a component for each level."
            )
        if "bic" in entry:
            bic[key] = entry["bic"]
    for c, name in enumerate(classes):
        for i, j in combinations_with_replacement(range(len(attributes)), 2):
            if (c, i, j) not in mixtures:
                raise InputError(
                    f"class '{name}' has no mixture for {sorted({attributes[i], attributes[j]})}."
                )
    extra_metadata = {key: value for key, value in document.items() if key not in _CORE_KEYS}
    # The earliest files store options only under `estimator`.
    stored_options = document.get("choices", document.get("estimator", {}).get("settings", {}))
    missing_codes = {
        name: list(map(str, tokens)) for name, tokens in stored_options.get("missing_codes", {}).items()
    }
    options = ScoringOptions(
        seed=int(stored_options.get("seed", stored_options.get("random_state", 0))),
        missing_codes=missing_codes,
        limits=dict(stored_options.get("limits", {})),
        source_column_names={
            name: str(source_name) for name, source_name in stored_options.get("file_names", {}).items()
        },
        mode=stored_options.get("mode"),
    )
    aode = Aode(mixtures, bic)
    classifier = deserialize_ensemble(document["pool"], aode) if "pool" in document else aode
    model = FittedModel(
        classes, attributes, classifier, options=options, levels=levels, extra_metadata=extra_metadata
    )
    if "panel" in document:
        panel = PanelClassifier.from_json(document["panel"], model.aode, len(classes), len(attributes))
        model = replace(model, classifier=panel)
    return model.replace_options(
        stored_options.get("priors"),
        stored_options.get("formula"),
        stored_options.get("alpha"),
        max_error=stored_options.get("max_error"),
    )


def _is_valid_mixture(mixture: np.ndarray, level_counts: list[int]) -> bool:
    """`level_counts` has an entry for each of the mixture's one or two attributes, 0 if it is numeric."""
    if all(level_counts):
        return _is_valid_frequency_table(mixture, level_counts)
    for level_count, mean, variance in zip(level_counts, (MEAN_X, MEAN_Y), (VAR_X, VAR_Y), strict=False):
        if level_count and (mixture[:, variance].any() or set(mixture[:, mean]) != set(range(level_count))):
            return False
        if not level_count and not (mixture[:, variance] > 0).all():
            return False
    if level_counts == [0, 0] and not (mixture[:, VAR_X] * mixture[:, VAR_Y] > mixture[:, COV] ** 2).all():
        return False
    weights = mixture[:, WEIGHT]
    return bool(np.isfinite(mixture).all() and (weights > 0).all() and abs(weights.sum() - 1) < 1e-3)


def _is_valid_frequency_table(cells: np.ndarray, level_counts: list[int]) -> bool:
    """Validate the mixture of one categorical attribute, or the sparse mixture of two."""
    levels, weights = cells[:, [MEAN_X, MEAN_Y][: len(level_counts)]], cells[:, WEIGHT]
    in_range = ((levels >= 0) & (levels < level_counts) & (levels == levels.round())).all()
    if not in_range or cells[:, VAR_X:].any() or not (weights > 0).all():
        return False
    if not (np.diff(np.ravel_multi_index(tuple(levels.T.astype(int)), level_counts)) > 0).all():
        return False
    if len(cells) == math.prod(level_counts):
        return bool(1 - 1e-3 < weights.sum() < 1 + 1e-3 or (len(level_counts) == 2 and weights.sum() < 1))
    return len(level_counts) == 2 and bool(weights.sum() < 1)


def _deserialize_mixture(entry: dict[str, Any], swapped: bool) -> np.ndarray:
    mixture = np.zeros((len(entry["weights"]), 6))
    mixture[:, WEIGHT] = entry["weights"]
    if "attribute" in entry:
        mixture[:, MEAN_X], mixture[:, VAR_X] = entry["means"], entry["variances"]
        return mixture
    x, y = (1, 0) if swapped else (0, 1)
    mixture[:, [MEAN_X, MEAN_Y]] = np.reshape(entry["means"], (len(mixture), 2))[:, [x, y]]
    mixture[:, [VAR_X, COV, VAR_Y]] = np.reshape(entry["covariances"], (len(mixture), 2, 2))[
        :, [x, x, y], [x, y, y]
    ]
    return mixture


def _concatenate_mixtures(aode: Density) -> tuple[np.ndarray, list[int]]:
    assert isinstance(aode, Aode)
    mixtures = [aode.mixtures[key] for key in sorted(aode.mixtures)]
    return np.concatenate(mixtures), [len(mixture) for mixture in mixtures]


def _compute_fingerprint(model: FittedModel) -> str:
    arrays = [_concatenate_mixtures(model.aode)[0], *_serialize_ensemble_arrays(model.classifier).values()]
    return hashlib.sha256(np.concatenate(arrays, axis=None).astype("<f8").tobytes()).hexdigest()


def _serialize_ensemble_arrays(classifier: Classifier) -> dict[str, np.ndarray]:
    return serialize_ensemble(classifier) if isinstance(classifier, StackedEnsemble) else {}


def _save_calibration_set(model: FittedModel, calibration_set: CalibrationSet, path: Path) -> None:
    stacked = [_concatenate_mixtures(fold.density) for fold in calibration_set.fold_classifiers]
    arrays: dict[str, Any] = {
        "model": _compute_fingerprint(model),
        "values": calibration_set.values,
        "labels": calibration_set.labels,
        "folds": calibration_set.folds,
        "components": np.concatenate([np.empty((0, 6)), *(components for components, _ in stacked)]),
        "counts": np.array([counts for _, counts in stacked], dtype=np.int32),
        "rare_levels": json.dumps({name: levels.rare for name, levels in model.levels.items()}),
        "given": calibration_set.final_column_values,
        "numbers": calibration_set.numeric_indices,
        "cap_conformity": calibration_set.cap_conformity,
    }
    for index, fold in enumerate(calibration_set.fold_classifiers):
        arrays |= {f"fold{index}.{name}": array for name, array in _serialize_ensemble_arrays(fold).items()}
    if isinstance(model.classifier, PanelClassifier):
        arrays["panel_probability"] = model.classifier.out_of_fold_probability
    with write_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600)  # it holds the training rows
        np.savez(temporary_path, **{name: array for name, array in arrays.items() if array is not None})


def _deserialize_calibration_set(arrays: Any, model: FittedModel) -> CalibrationSet:
    component_counts, keys = arrays["counts"], sorted(model.aode.mixtures)
    final_classifier = model.classifier if isinstance(model.classifier, StackedEnsemble) else model.aode
    mixtures = iter(np.split(arrays["components"], np.cumsum(component_counts)))
    aodes = [Aode({key: next(mixtures) for key in keys}) for _ in component_counts]
    fold_classifiers: list[Classifier] = [
        deserialize_ensemble(arrays, aode, f"fold{index}.")
        if isinstance(final_classifier, StackedEnsemble)
        else aode
        for index, aode in enumerate(aodes)
    ]
    rows = arrays["values"], arrays["labels"], arrays["folds"]
    return CalibrationSet(
        final_classifier,
        *rows,
        fold_classifiers,
        arrays.get("given"),
        arrays.get("numbers"),
        bool(arrays.get("cap_conformity", False)),
    )
