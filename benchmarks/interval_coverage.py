"""The coverage of every 95% interval of the evaluation, in simulated samples with a known truth.

Usage: python interval_coverage.py [REPLICATE_COUNT [SECTION...]]
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

from srsflow.evaluation.auc import compute_roc_auc
from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION, compute_mean_with_interval
from srsflow.evaluation.calibration import estimate_calibration_intercept, estimate_calibration_slope
from srsflow.evaluation.confounding import OutOfSampleScores, compute_stratified_auc
from srsflow.evaluation.metrics import estimate_auc_difference, metric_table
from srsflow.evaluation.validation import (
    LabelledScores,
    compute_calibration_curves,
    compute_net_benefit,
    compute_validation_metrics,
)
from srsflow.kinds.biomarkers.study.performance import compute_auc_effective_size, summarise_repeat_scores
from srsflow.model.screening import ScreeningRule
from srsflow.model.training import train_model
from srsflow.numerics import two_samples
from srsflow.numerics.two_samples import GroupedSample

POPULATION_SIZE = 100_000
MIN_INTERVAL_COUNT = 50  # to report a coverage
type Outcomes = Iterator[tuple[str, str, float, float, float]]  # scenario, interval, truth, low, high


class Scenario(NamedTuple):
    row_count: int
    class_fractions: tuple[float, ...]
    separation: float  # between class means, in standard deviations
    rows_per_group: int = 1  # rows of a group share their class and 70% of their variance
    sharpness: float = 1  # the factor on the true log odds


SCENARIOS = {
    "30 rows": Scenario(30, (0.5, 0.5), 1.5),
    "8% of 150": Scenario(150, (0.92, 0.08), 1.2),
    "near-perfect": Scenario(80, (0.7, 0.3), 4),
    "overconfident": Scenario(100, (0.7, 0.3), 1, sharpness=3),
    "25 groups of 6": Scenario(150, (0.6, 0.4), 1.5, 6),
    "3 classes": Scenario(90, (0.6, 0.3, 0.1), 2),
    "500 rows": Scenario(500, (0.8, 0.2), 1.5),
}


def simulate_scores(scenario: Scenario, rng: np.random.Generator) -> tuple[LabelledScores, pd.DataFrame]:
    """Return the scores of one sample of `scenario`, and the probabilities of a noisier model."""
    class_count, groups = (
        len(scenario.class_fractions),
        np.arange(scenario.row_count) // scenario.rows_per_group,
    )
    classes = np.array(list("abc")[:class_count], object)
    class_indices = rng.choice(class_count, groups[-1] + 1, p=scenario.class_fractions)[groups]
    noise = np.sqrt(0.7) * rng.normal(size=(groups[-1] + 1, class_count))[groups]
    noise += np.sqrt(0.3) * rng.normal(size=noise.shape)
    distance = scenario.separation / np.sqrt(2)
    logits = distance * (noise + distance * np.eye(class_count)[class_indices]) + np.log(
        scenario.class_fractions
    )
    probabilities = softmax(scenario.sharpness * logits, axis=1)
    scores = pd.DataFrame(probabilities, columns=[f"P({name})" for name in classes]).assign(
        predicted=classes[probabilities.argmax(axis=1)], trusted=probabilities.max(axis=1) > 0.85
    )
    baseline = softmax(logits + 0.5 * distance * rng.normal(size=logits.shape), axis=1)
    rows = LabelledScores(
        classes[class_indices], scores, list(classes), groups, seed=int(rng.integers(2**31))
    )
    return rows, pd.DataFrame(baseline, columns=classes)


def compute_estimates(rows: LabelledScores, baseline: pd.DataFrame) -> dict[tuple, tuple]:
    """Return `(value, low, high)` by `(metric, detail)`, overall and for the rarest class."""
    metrics, rare_class = compute_validation_metrics(rows).fillna({"class": "all"}), rows.classes[-1]
    estimates = {
        (metric, name): estimate
        for name, metric, *estimate in metrics.itertuples(index=False)
        if name in ("all", rare_class)
        and metric not in ("rows", "calibration_intercept", "calibration_slope")
    }
    for row in compute_net_benefit(rows).query("threshold in (0.1, 0.5)").itertuples(index=False):
        if row[0] == rare_class:
            estimates["net_benefit", row.threshold] = row.net_benefit, row.low, row.high
    if len(set(rows.labels)) > 1:
        estimates["roc_auc difference", "all"] = estimate_auc_difference(
            rows.labels, rows.probabilities, baseline, rows.groups, rows.seed
        )
    return estimates


def simulate_validation(replicate_count: int, rng: np.random.Generator) -> Outcomes:
    """The intervals of `validate`, `apply_to` and every kind's test metrics."""
    for name, scenario in SCENARIOS.items():
        truth = compute_estimates(
            *simulate_scores(scenario._replace(row_count=POPULATION_SIZE, rows_per_group=1), rng)
        )
        for _ in range(replicate_count):
            rows, baseline = simulate_scores(scenario, rng)
            for key, (_, low, high) in compute_estimates(rows, baseline).items():
                yield name, " ".join(map(str, key)), truth[key][0], low, high
            if scenario.sharpness == 1:
                for row in compute_calibration_curves(rows).itertuples():
                    yield name, "calibration bin", row.stated, row.low, row.high


def simulate_cross_validation(replicate_count: int, rng: np.random.Generator) -> Outcomes:
    """Intervals from models that share training rows. The truth is the performance of the fitted nearest-mean rule."""
    row_count, attribute_count = 100, 10
    fold_indices = np.arange(row_count) % 5
    for name, separation in {"no signal": 0, "moderate": 1.2, "strong": 3}.items():
        shift = np.full(attribute_count, separation / np.sqrt(attribute_count))
        for _ in range(replicate_count):
            positive_mask = np.arange(row_count) < rng.binomial(row_count, 0.5)
            values = rng.normal(size=(row_count, attribute_count)) + np.outer(positive_mask - 0.5, shift)

            def fit_direction(mask, values=values, positive_mask=positive_mask):
                direction = values[mask & positive_mask].mean(axis=0) - values[mask & ~positive_mask].mean(
                    axis=0
                )
                return direction / np.linalg.norm(direction)

            directions = np.array([fit_direction(fold_indices != fold) for fold in range(5)])
            scores, distances = (values * directions[fold_indices]).sum(axis=1), directions @ shift
            truth = {
                "roc_auc": norm.cdf(distances / np.sqrt(2)).mean(),
                "accuracy": norm.cdf(distances / 2).mean(),
            }
            probabilities = pd.DataFrame({"a": norm.sf(scores), "b": norm.cdf(scores)})
            labels = np.where(positive_mask, "b", "a")
            for inflation, prefix in ((CV_VARIANCE_INFLATION, "cross-validated"), (1, "uncorrected")):
                table = metric_table(labels, probabilities, variance_inflation=inflation)
                for row in table[table["class"].isna() & table["metric"].isin(truth)].itertuples():
                    yield name, f"{prefix} {row.metric}", truth[row.metric], row.low, row.high
            row_indices = np.arange(row_count)
            _, low, high = compute_stratified_auc(
                OutOfSampleScores(row_indices, fold_indices, probabilities.to_numpy()),
                positive_mask.astype(int),
                rng.integers(3, size=row_count),
                row_indices,
            )
            yield name, "roc_auc_within", truth["roc_auc"], low, high
            test_masks = [rng.permutation(row_count) < row_count / 4 for _ in range(20)]
            directions = np.array([fit_direction(~mask) for mask in test_masks])
            aucs = [
                compute_roc_auc(positive_mask[mask], values[mask] @ direction)
                for mask, direction in zip(test_masks, directions, strict=True)
            ]
            size = compute_auc_effective_size(positive_mask.sum(), (~positive_mask).sum())
            summary = summarise_repeat_scores(np.array(aucs), 0.25, size)
            true_auc = norm.cdf(directions @ shift / np.sqrt(2)).mean()
            yield name, "roc_auc over repeated splits", true_auc, summary["low"], summary["high"]


def simulate_means(replicate_count: int, rng: np.random.Generator) -> Outcomes:
    """The intervals of `shift`, `cohort_shift` and `missingness`. An SRS has a long lower tail."""
    scenarios = {
        "20 and 20": (20, 20, 1, 0.5),
        "200 and 15": (200, 15, 1, 0.5),
        "far apart": (40, 40, 1, 4),
        "20 groups of 5": (100, 100, 5, 0.5),
    }
    for name, (reference_count, new_count, rows_per_group, shift) in scenarios.items():

        def draw_sample(row_count, offset, rows_per_group=rows_per_group):
            groups = np.arange(row_count) // rows_per_group
            values = np.sqrt(0.7) * rng.normal(size=(groups[-1] + 1, 8))[groups]
            values += np.sqrt(0.3) * rng.normal(size=values.shape)
            # A standardised Gaussian log density in 8 dimensions.
            srs = (8 - (values**2).sum(axis=1)) / 4 - offset
            return GroupedSample(srs, groups if rows_per_group > 1 else None)

        def flag_rows(sample):
            return sample._replace(values=(sample.values < -2.5).astype(float))

        population, shifted = (draw_sample(POPULATION_SIZE, offset, 1) for offset in (0, shift))
        flagged_difference = flag_rows(shifted).values.mean() - flag_rows(population).values.mean()
        lower_probability = (shifted.values < population.values).mean()
        for _ in range(replicate_count):
            samples = draw_sample(reference_count, 0), draw_sample(new_count, shift)
            for interval, truth, result in (
                ("difference of means", -shift, two_samples.run_welch_test(*samples)),
                ("standardised difference", -shift, two_samples.estimate_standardised_difference(*samples)),
                ("Mann-Whitney", lower_probability, two_samples.run_mann_whitney_test(*samples)),
                (
                    "difference of fractions",
                    flagged_difference,
                    two_samples.run_welch_test(*map(flag_rows, samples)),
                ),
            ):
                yield name, interval, truth, result.low, result.high
            yield name, "mean", -shift, *compute_mean_with_interval(*samples[1], seed=0)[1:]


def simulate_screening(replicate_count: int, rng: np.random.Generator) -> Outcomes:
    """The lower limit of 0.9 on the sensitivity of `--min-sensitivity`, whose stated confidence is 90%."""

    def draw_rows(ill_mask: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            rng.normal(size=(len(ill_mask), 4)) + np.outer(ill_mask, [1, 0.7, 0.4, 0])
        ).add_prefix("x")

    new_rows = draw_rows(np.ones(5000, bool))
    for ill_count, row_count in ((30, 300), (150, 400)):
        ill_mask, sensitivities = np.arange(row_count) < ill_count, []
        for _ in range(max(replicate_count // 4, MIN_INTERVAL_COUNT)):
            model = train_model(
                draw_rows(ill_mask), np.where(ill_mask, "ill", "well"), classifier="pooled", threads=1
            )
            probabilities = model.compute_probabilities(
                model.compute_scores(model.encode_matrix(new_rows), 1)
            )
            threshold = ScreeningRule.fit(model, {"ill": 0.9}).threshold
            sensitivities.append((probabilities[model.classes.index("ill")] >= threshold).mean())
            yield f"{ill_count} of {row_count} ill", "sensitivity", sensitivities[-1], 0.9, 1
        print(f"{ill_count} of {row_count} ill: mean sensitivity {np.mean(sensitivities):.3f}")


def simulate_calibration(replicate_count: int, rng: np.random.Generator) -> Outcomes:
    """The calibration intercept and slope alone, which are fast enough for many more replicates."""
    for name, scenario in SCENARIOS.items():
        samples = [
            scenario._replace(row_count=POPULATION_SIZE, rows_per_group=1),
            *[scenario] * replicate_count,
        ]
        truth = {}
        for rows, _ in (simulate_scores(sample, rng) for sample in samples):
            for estimate in (estimate_calibration_intercept, estimate_calibration_slope):
                value, *limits = estimate(
                    rows.probabilities.iloc[:, -1].to_numpy(), rows.observed[:, -1], rows.groups
                )
                if estimate in truth:
                    yield name, estimate.__name__.removeprefix("estimate_"), truth[estimate], *limits
                truth.setdefault(estimate, value)


SECTIONS: dict[str, Callable[[int, np.random.Generator], Outcomes]] = {
    "validation": simulate_validation,
    "cross_validation": simulate_cross_validation,
    "means": simulate_means,
    "calibration": simulate_calibration,
    "screening": simulate_screening,
}


def tabulate_coverage(outcomes: Outcomes) -> pd.DataFrame:
    """Return the percentage of defined intervals that contain the truth, by interval and scenario."""
    hits: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for scenario, interval, truth, low, high in outcomes:
        if not np.isnan([truth, low, high]).any():
            hits[scenario][interval].append(low - 1e-9 <= truth <= high + 1e-9)
    return pd.DataFrame(
        {
            name: {
                key: 100 * np.mean(values)
                for key, values in column.items()
                if len(values) >= MIN_INTERVAL_COUNT
            }
            for name, column in hits.items()
        }
    )


if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        outcomes = SECTIONS[section](int(sys.argv[1]) if sys.argv[1:] else 400, np.random.default_rng(0))
        print(tabulate_coverage(outcomes).round(1).to_string(), end="\n\n", flush=True)
