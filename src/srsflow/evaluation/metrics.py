"""Classification metrics for predicted classes and probabilities.

Proportions get Wilson's interval. The others come from `bootstrap`, for all resamples at once. `probabilities` is a
data frame of shape (rows, classes) whose columns are the class names.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.auc import build_weighted_auc_function, compute_roc_auc
from srsflow.evaluation.bootstrap import (
    build_count_matrix,
    compute_auc_effective_size,
    compute_resampled_interval,
    divide_or_nan,
    resample_statistics,
)
from srsflow.numerics.folds import encode_groups
from srsflow.numerics.proportions import NO_INTERVAL, count_effective_groups, estimate_proportion

NO_PREDICTION_LABEL = "(no call)"
MAX_CURVE_POINTS = 300
MIN_PROBABILITY = np.finfo(float).eps  # scikit-learn's floor in the log loss

MetricValues = dict[tuple[str | None, str], np.ndarray]  # keyed by (class, metric); the class None is overall


def get_class_probabilities(scores: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """Return the `P(<class>)` columns of `scores` for `classes`, renamed to the class names."""
    return scores[[f"P({name})" for name in classes]].set_axis(list(classes), axis=1)


def metric_table(
    labels: np.ndarray,
    probabilities: pd.DataFrame,
    *,
    predicted: np.ndarray | None = None,
    positive: str | None = None,
    groups: np.ndarray | None = None,
    seed: int | None = 0,
    variance_inflation: float = 1,
) -> pd.DataFrame:
    """Return all metrics of `probabilities` against `labels`: `class`, `metric`, `value` and the 95% `low`, `high`.

    Rows with a class are one-versus-rest. Rows without a class are overall: there a per-class metric is that of
    the class `positive`, or else the macro average. `predicted` defaults to the most probable class, and a missing
    prediction counts as an error. The bootstrap resamples `groups` with `seed`; if `seed` is None, intervals are NaN.
    `variance_inflation` multiplies their variance, for rows that are not independent tests of one model.
    """
    classes, matrix = list(probabilities.columns), probabilities.to_numpy(dtype=float)
    true_indices, predicted_indices = _encode_classes(labels, classes), matrix.argmax(axis=1)
    if predicted is not None:
        predicted_indices = _encode_classes(predicted, classes)
    if (true_indices == len(classes)).any():
        unknown_labels = pd.unique(np.asarray(labels)[true_indices == len(classes)])
        raise InputError(f"labels has {quote_names(unknown_labels)}, for which probabilities has no column.")
    label_count, scores = len(classes) + 1, compute_ranking_scores(matrix)
    group_codes = encode_groups(groups, len(true_indices))
    count_matrix = build_count_matrix(
        true_indices * label_count + predicted_indices, label_count * label_count, group_codes
    )
    true_class_probabilities = divide_or_nan(matrix[np.arange(len(matrix)), true_indices], matrix.sum(axis=1))
    losses = -np.log(np.fmax(true_class_probabilities, MIN_PROBABILITY))
    group_losses = np.bincount(group_codes, losses)
    auc_functions = [
        build_weighted_auc_function(true_indices == c, scores[:, c], group_codes) for c in range(len(classes))
    ]

    def compute_weighted_metrics(weights: np.ndarray) -> MetricValues:
        counts = (count_matrix @ weights).reshape(label_count, label_count, -1)
        loss = group_losses @ weights / counts.sum(axis=(0, 1))
        return _compute_all_metrics(
            counts, [compute_aucs(weights) for compute_aucs in auc_functions], loss, classes, positive
        )

    values, intervals = compute_weighted_metrics(np.ones((len(group_losses), 1))), {}
    if seed is not None:
        resampled = resample_statistics(compute_weighted_metrics, group_codes, seed, variance_inflation)
        # A calibrated model rarely makes an error whose probability is below 1 / rows.
        bounds = {"mcc": (-1, 1), "log_loss": (0, max(losses.max(), np.log(len(losses) * len(classes))))}
        proportions = _list_proportions(true_indices, predicted_indices, classes, positive)
        for key, trial_count in _count_effective_trials(
            true_indices, predicted_indices, group_codes, classes, positive
        ).items():
            if key in proportions:
                success_mask, trial_mask = proportions[key]
                intervals[key] = estimate_proportion(
                    success_mask[trial_mask], group_codes[trial_mask], variance_inflation
                )[1:]
            else:
                intervals[key] = compute_resampled_interval(
                    resampled[key], trial_count / variance_inflation, bounds.get(key[1], (0, 1))
                )
        if positive is None:
            intervals |= _widen_macro_intervals(
                intervals, values, [classes[c] for c in np.unique(true_indices)]
            )
    rows = [(*key, value[0], *intervals.get(key, NO_INTERVAL)) for key, value in values.items()]
    return pd.DataFrame(rows, columns=["class", "metric", "value", "low", "high"])


def _widen_macro_intervals(intervals: dict, values: MetricValues, present_classes: list[str]) -> dict:
    """Return the overall `intervals` of the predictive values, widened for the classes whose `values` are undefined.

    The precision of one of `present_classes` that is never predicted may be anything from 0 to 1.
    """
    widened = {}
    for metric in ("precision", "false_discovery_rate", "negative_predictive_value"):
        undefined_fraction = np.isnan([values[name, metric] for name in present_classes]).mean()
        low, high = np.multiply(intervals[None, metric], 1 - undefined_fraction)
        widened[None, metric] = low, high + undefined_fraction
    return widened


def list_binary_proportions(
    true_mask: np.ndarray, predicted_mask: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return `(success_mask, trial_mask)` of each proportion of `predicted_mask` against `true_mask`, by metric."""
    return {
        "sensitivity": (predicted_mask, true_mask),
        "specificity": (~predicted_mask, ~true_mask),
        "precision": (true_mask, predicted_mask),
        "negative_predictive_value": (~true_mask, ~predicted_mask),
        "false_positive_rate": (predicted_mask, ~true_mask),
        "false_discovery_rate": (~true_mask, predicted_mask),
    }


def _list_proportions(
    true_indices: np.ndarray, predicted_indices: np.ndarray, classes: list[str], positive: str | None
) -> dict[tuple[str | None, str], tuple[np.ndarray, np.ndarray]]:
    proportions: dict[tuple[str | None, str], tuple[np.ndarray, np.ndarray]] = {
        (None, "accuracy"): (true_indices == predicted_indices, np.ones(len(true_indices), bool))
    }
    for c, name in enumerate(classes):
        for metric, masks in list_binary_proportions(true_indices == c, predicted_indices == c).items():
            proportions[name, metric] = masks
            if name == positive:
                proportions[None, metric] = masks
    return proportions


def _count_effective_trials(
    true_indices: np.ndarray,
    predicted_indices: np.ndarray,
    group_codes: np.ndarray,
    classes: list[str],
    positive: str | None,
) -> dict[tuple[str | None, str], float]:
    """Return each metric's effective trial count: one more error changes the metric by about its reciprocal."""
    trials_by_class: dict[str, dict[str, float]] = {}
    for c, name in enumerate(classes):
        true_mask, predicted_mask = true_indices == c, predicted_indices == c
        trial_counts = {
            metric: count_effective_groups(group_codes[trial_mask])
            for metric, (_, trial_mask) in list_binary_proportions(true_mask, predicted_mask).items()
        }
        rarer_count = min(trial_counts["sensitivity"], trial_counts["specificity"])
        rarer_predicted_count = min(trial_counts["precision"], trial_counts["negative_predictive_value"])
        trials_by_class[name] = trial_counts | {
            "roc_auc": _count_auc_trials(trial_counts["sensitivity"], trial_counts["specificity"]),
            "pr_auc": rarer_count and trial_counts["sensitivity"],
            "f1": count_effective_groups(group_codes[true_mask | predicted_mask]),
            "balanced_accuracy": 2 * rarer_count,
            "mcc": 2 * np.sqrt(rarer_count * max(rarer_predicted_count, 1)),
        }
    sizes = pd.DataFrame(trials_by_class)
    present_sizes = sizes.where(sizes > 0).loc[:, sizes.loc["sensitivity"] > 0]
    macro_sizes = (present_sizes.min(axis=1) * present_sizes.count(axis=1)).fillna(0)
    # In these metrics, one error affects two classes.
    macro_sizes[["roc_auc", "mcc", "f1"]] /= 2
    overall = (sizes[positive] if positive else macro_sizes).to_dict() | {
        "balanced_accuracy": macro_sizes["sensitivity"],
        "mcc": macro_sizes["mcc"],
        **dict.fromkeys(["accuracy", "log_loss"], count_effective_groups(group_codes)),
    }
    return {
        (name, str(metric)): size
        for name, class_trials in [(None, overall), *trials_by_class.items()]
        for metric, size in class_trials.items()
    }


def _count_auc_trials(positive_count: float, negative_count: float) -> float:
    """Return the effective trial count of a ROC AUC. One row of random rank changes it by half as much as an error."""
    return min(
        2 * positive_count, 2 * negative_count, compute_auc_effective_size(positive_count, negative_count)
    )


def build_auc_table(
    positive_mask: np.ndarray, scores: np.ndarray, *, groups: np.ndarray | None = None, seed: int = 0
) -> pd.DataFrame:
    """Return `roc_auc` and `pr_auc` as `metric`, `value`, `low`, `high`. The bootstrap resamples `groups` with `seed`.

    `positive_mask` and `scores`, which are higher for positive rows, have shape (rows,).
    """
    positive_mask, scores = np.asarray(positive_mask, bool), np.asarray(scores, float)
    group_codes = encode_groups(groups, len(scores))
    resampled = resample_statistics(
        build_weighted_auc_function(positive_mask, scores, group_codes), group_codes, seed
    )
    class_sizes = [count_effective_groups(group_codes[mask]) for mask in (positive_mask, ~positive_mask)]
    trial_counts = {"roc_auc": _count_auc_trials(*class_sizes), "pr_auc": class_sizes[0]}
    rows = [
        (name, value[0], *compute_resampled_interval(resampled[name], trial_counts[name]))
        for name, value in _compute_aucs(positive_mask, scores).items()
    ]
    return pd.DataFrame(rows, columns=["metric", "value", "low", "high"])


def estimate_auc_difference(
    labels: np.ndarray,
    probabilities: pd.DataFrame,
    baseline_probabilities: pd.DataFrame,
    groups: np.ndarray | None,
    seed: int,
    variance_inflation: float = 1,
) -> tuple[float, float, float]:
    """Return `(difference, low, high)`: the overall ROC AUC of `probabilities` less that of `baseline_probabilities`.

    Both are evaluated against `labels`, which has at least two classes, on the same resamples of `groups`. `seed` and
    `variance_inflation` are as in `metric_table`.
    """
    group_codes = encode_groups(groups, len(labels))
    masks = {c: mask for c, name in enumerate(probabilities.columns) if (mask := labels == name).any()}
    auc_functions = [
        [build_weighted_auc_function(mask, scores[:, c], group_codes) for c, mask in masks.items()]
        for scores in (
            compute_ranking_scores(table.to_numpy(float)) for table in (probabilities, baseline_probabilities)
        )
    ]

    def compute_difference(weights: np.ndarray) -> dict[str, np.ndarray]:
        auc, baseline_auc = (
            np.mean([compute_aucs(weights)["roc_auc"] for compute_aucs in functions], axis=0)
            for functions in auc_functions
        )
        return {"difference": auc - baseline_auc}

    difference = compute_difference(np.ones((group_codes.max() + 1, 1)))["difference"][0]
    resampled = resample_statistics(compute_difference, group_codes, seed, variance_inflation)["difference"]
    trial_count = len(masks) * min(count_effective_groups(group_codes[mask]) for mask in masks.values())
    # The pseudo-observation is ranked at random by one model, and perfectly by the other.
    bounds = difference - 0.5, difference + 0.5
    return difference, *compute_resampled_interval(resampled, trial_count / variance_inflation, bounds)


def compute_mean_roc_auc(labels: np.ndarray, probabilities: pd.DataFrame) -> float:
    """Return only the overall `roc_auc` of `metric_table` for `labels` and `probabilities`, for inner loops."""
    true_indices, scores = (
        _encode_classes(labels, list(probabilities.columns)),
        compute_ranking_scores(probabilities.to_numpy(float)),
    )
    return pd.Series([compute_roc_auc(true_indices == c, column) for c, column in enumerate(scores.T)]).mean()


def compute_ranking_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return scores in the same order as `probabilities`, shape (rows, classes).

    Ties among probabilities that round to 1 are broken by the sum of the other classes' probabilities.
    """
    saturated_mask = probabilities > 1 - 1e-9
    remaining_probability = np.where(saturated_mask, 0, probabilities).sum(axis=1, keepdims=True)
    return np.where(
        saturated_mask,
        -np.log(np.maximum(remaining_probability, np.finfo(float).smallest_subnormal)),
        probabilities,
    )


def build_confusion_table(labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """Tabulate `labels` by `predicted` over `classes`: `true`, `predicted`, `rows` and `share` of the true class."""
    names = [*classes, NO_PREDICTION_LABEL]
    cell_indices = _encode_classes(labels, classes) * len(names) + _encode_classes(predicted, classes)
    counts = np.bincount(cell_indices, minlength=len(names) ** 2).reshape(len(names), len(names))
    cells = pd.MultiIndex.from_product([classes, names], names=["true", "predicted"])
    fractions = divide_or_nan(counts, counts.sum(axis=1, keepdims=True))
    table = pd.DataFrame({"rows": counts[:-1].ravel(), "share": fractions[:-1].ravel()}, cells).reset_index()
    return (
        table
        if counts[:, -1].any()
        else table[table["predicted"] != NO_PREDICTION_LABEL].reset_index(drop=True)
    )


def build_curve_table(positive_mask: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """Return the "roc" and "pr" curves of `scores` against `positive_mask` as `curve`, `x`, `y` and `area`.

    Each curve is downsampled to at most MAX_CURVE_POINTS, evenly by arc length.
    """
    from sklearn import metrics as skm  # deferred: `srsflow validate` does not need it

    positive_mask = np.asarray(positive_mask, bool)
    if positive_mask.all() or not positive_mask.any():
        return pd.DataFrame(columns=["curve", "x", "y", "area"])
    false_positive_rate, true_positive_rate, _ = skm.roc_curve(positive_mask, scores)
    precision, recall, _ = skm.precision_recall_curve(positive_mask, scores)
    aucs, parts = _compute_aucs(positive_mask, scores), []
    for name, x, y in (
        ("roc", false_positive_rate, true_positive_rate),
        ("pr", recall[::-1], precision[::-1]),
    ):
        arc_length = np.cumsum(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])))
        retained_indices = np.unique(
            np.searchsorted(arc_length, np.linspace(0, arc_length[-1], MAX_CURVE_POINTS))
        )
        parts.append(
            pd.DataFrame(
                {
                    "curve": name,
                    "x": x[retained_indices],
                    "y": y[retained_indices],
                    "area": aucs[f"{name}_auc"][0],
                }
            )
        )
    return pd.concat(parts, ignore_index=True)


def build_class_curve_table(labels: np.ndarray, probabilities: pd.DataFrame) -> pd.DataFrame:
    """Return the one-versus-rest `build_curve_table` against `labels` for each `class` in `probabilities`."""
    scores, labels = compute_ranking_scores(probabilities.to_numpy(float)), np.asarray(labels)
    curves = {
        name: build_curve_table(labels == name, scores[:, c]) for c, name in enumerate(probabilities.columns)
    }
    return stack_tables({name: curve for name, curve in curves.items() if len(curve)} or curves, "class")


def stack_tables(tables: Mapping, *names: str) -> pd.DataFrame:
    """Concatenate `tables`, with their keys (tuples, for several `names`) as the leading columns `names`."""
    return pd.concat(tables, names=names).reset_index(list(names)).reset_index(drop=True)


def _encode_classes(names: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return the index of each of `names` in `classes`, or `len(classes)` for an unknown name."""
    indices = pd.Index(classes).get_indexer(np.asarray(names, dtype=object))
    return np.where(indices < 0, len(classes), indices)


def _compute_aucs(positive_mask: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
    single_group = np.zeros(len(scores), int)
    return build_weighted_auc_function(positive_mask, np.asarray(scores, float), single_group)(
        np.ones((1, 1))
    )


def _compute_all_metrics(
    counts: np.ndarray,
    aucs: list[dict[str, np.ndarray]],
    loss: np.ndarray,
    classes: list[str],
    positive: str | None,
) -> MetricValues:
    """Return all metrics from the confusion matrices `counts`, of shape (true, predicted, resamples)."""
    counts = counts.astype(float)
    total, true_counts, predicted_counts = counts.sum(axis=(0, 1)), counts.sum(axis=1), counts.sum(axis=0)
    tp = counts.diagonal().T[:-1]
    fp, fn = predicted_counts[:-1] - tp, true_counts[:-1] - tp
    tn = total - tp - fp - fn
    tn[tn < 1e-12 * total] = 0  # the rounding error of fractional weights
    class_metrics = {name: np.array([class_aucs[name] for class_aucs in aucs]) for name in aucs[0]} | {
        "sensitivity": divide_or_nan(tp, tp + fn),
        "specificity": divide_or_nan(tn, tn + fp),
        "precision": divide_or_nan(tp, tp + fp),
        "negative_predictive_value": divide_or_nan(tn, tn + fn),
        "false_positive_rate": divide_or_nan(fp, fp + tn),
        "false_discovery_rate": divide_or_nan(fp, fp + tp),
        "f1": divide_or_nan(2 * tp, 2 * tp + fp + fn),
    }

    def compute_macro_average(values: np.ndarray) -> np.ndarray:
        defined_mask = ~np.isnan(values) & (true_counts[:-1] > 0)
        return divide_or_nan(np.where(defined_mask, values, 0).sum(axis=0), defined_mask.sum(axis=0))

    predicted_variance, true_variance = (
        (margin * (margin.sum(axis=0) - margin)).sum(axis=0) for margin in (predicted_counts, true_counts)
    )
    mcc_denominator = np.sqrt(predicted_variance * true_variance)
    overall = {
        name: compute_macro_average(values) if positive is None else values[classes.index(positive)]
        for name, values in class_metrics.items()
    } | {
        "accuracy": tp.sum(axis=0) / total,
        "balanced_accuracy": compute_macro_average(class_metrics["sensitivity"]),
        "mcc": np.nan_to_num(
            divide_or_nan(
                tp.sum(axis=0) * total - (predicted_counts * true_counts).sum(axis=0), mcc_denominator
            )
        ),
        "log_loss": loss,
    }
    class_metrics["balanced_accuracy"] = (class_metrics["sensitivity"] + class_metrics["specificity"]) / 2
    class_metrics["mcc"] = np.nan_to_num(
        divide_or_nan(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
    )
    result: MetricValues = {(None, name): values for name, values in overall.items()}
    for c, label in enumerate(classes):
        result |= {(label, name): values[c] for name, values in class_metrics.items()}
    return result
