"""The result tables of the kind `cohort_shift`. All are aggregates, with no participant-level data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import (
    build_confusion_table,
    get_class_probabilities,
    metric_table,
    stack_tables,
)
from srsflow.kinds.cohort_shift.kind import FIT_NAMES, TEST_SET_NAMES
from srsflow.kinds.cohort_shift.settings import Settings
from srsflow.model.fitted_model import FittedModel
from srsflow.model.shift import build_shift_report
from srsflow.preprocessing.levels import encode_one_hot
from srsflow.tables.dataset import Dataset
from srsflow.tables.disclosure_control import (
    compute_merged_histogram,
    compute_plane_bins,
    compute_smoothed_quantiles,
    round_small_counts,
)
from srsflow.tables.table import Header

BOX_QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}
METRICS = ("balanced_accuracy", "roc_auc")  # invariant to the class fractions, which the sampling design sets
HISTOGRAM_BIN_COUNT = 30
PLANE_POINTS_PER_AXIS = 60
PRINCIPAL_COMPONENT_COUNT = 10  # as in S6 and S7 Figs


@dataclass(frozen=True)
class CohortExperiment:
    """The dataset, split table, test scores and models (by fit name) of one analysis."""

    data: Dataset
    cohort_column: str
    split: pd.DataFrame
    scores: pd.DataFrame
    models: Mapping[str, FittedModel]

    @property
    def cohort_names(self) -> list[str]:
        return list(self.data.frame[self.cohort_column].cat.categories)

    def iterate_strata(self) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
        """Yield `((class, cohort), row indices in data)`."""
        for name in self.data.classes:
            for cohort in self.cohort_names:
                stratum_mask = (self.data.labels == name) & (self.data.frame[self.cohort_column] == cohort)
                yield (name, cohort), np.flatnonzero(stratum_mask)

    def iterate_test_scores(self) -> Iterator[tuple[tuple[str, str], list[pd.DataFrame]]]:
        """Yield `((fit, class), [matched test scores, mismatched test scores])`."""
        labels = self.data.labels[self.scores["row"]]
        for fit in FIT_NAMES:
            for name in self.data.classes:
                scores = self.scores[(self.scores["fit"] == fit) & (labels == name)]
                yield (fit, name), [scores[scores["set"] == set_name] for set_name in TEST_SET_NAMES]

    @cached_property
    def group_codes(self) -> np.ndarray | None:
        return compute_split_groups(self.data)

    def get_groups(self, scores: pd.DataFrame) -> np.ndarray | None:
        """Return the group code of each row of `scores`, or None if all rows are independent."""
        return None if self.group_codes is None else self.group_codes[scores["row"]]

    def bin_points_by_stratum(self, points: np.ndarray) -> pd.DataFrame:
        """Return 2D bins of `points`, (rows of `data`, 2), for each class and cohort."""
        return stack_tables(
            {key: compute_plane_bins(points[rows]) for key, rows in self.iterate_strata()},
            "class",
            "cohort",
        )


def build_result_tables(experiment: CohortExperiment, settings: Settings) -> dict[str, pd.DataFrame]:
    """Return the result tables of `experiment` by file stem, using the `plane` and `seed` of `settings`."""
    bins, surface = build_plane_tables(experiment, select_plane_attributes(experiment, settings.plane))
    performance, confusion = evaluate_classification(experiment, settings.seed)
    return {
        "sample_sizes": build_sample_size_table(experiment),
        "srs_by_cohort": compare_srs_by_cohort(experiment),
        "srs_distributions": compute_srs_distributions(experiment),
        "performance": performance,
        "confusion": confusion,
        "shift": build_shift_table(experiment, settings.seed),
        "attribute_differences": compute_attribute_differences(experiment),
        "plane_bins": bins,
        "plane_scores": surface,
        "principal_components": bin_principal_components(experiment),
    }


def build_sample_size_table(experiment: CohortExperiment) -> pd.DataFrame:
    """Return S5 Table: the available, training and test row counts of each stratum of `experiment`."""
    split = experiment.split
    indices_by_column = {
        f"trained_{fit}": split["row"][(split["fit"] == fit) & (split["set"] == "train")] for fit in FIT_NAMES
    }
    indices_by_column["tested"] = split["row"][split["set"] != "train"]
    return pd.DataFrame(
        {"class": name, "cohort": cohort, "available": len(rows)}
        | {column: np.isin(rows, indices).sum() for column, indices in indices_by_column.items()}
        for (name, cohort), rows in experiment.iterate_strata()
    )


def compare_srs_by_cohort(experiment: CohortExperiment) -> pd.DataFrame:
    """Return S2 Table: tests of the SRS between the cohorts of `experiment`, by fit and class.

    Rows of one group are not independent, so each group contributes its mean.
    """
    rows = []
    for (fit, name), cohort_scores in experiment.iterate_test_scores():
        matched, mismatched = (
            test_scores["SRS"]
            if (groups := experiment.get_groups(test_scores)) is None
            else test_scores["SRS"].groupby(groups).mean()
            for test_scores in cohort_scores
        )
        test = stats.ttest_ind(mismatched, matched, equal_var=False)
        low, high = test.confidence_interval()
        rows.append(
            {"model": fit, "class": name}
            | dict(zip(TEST_SET_NAMES, experiment.cohort_names, strict=True))
            | {"n_matched": len(matched), "n_mismatched": len(mismatched)}
            | {"mean_matched": matched.mean(), "mean_mismatched": mismatched.mean()}
            | {"difference": mismatched.mean() - matched.mean(), "low": low, "high": high, "p": test.pvalue}
            | {"p_rank": stats.mannwhitneyu(mismatched, matched).pvalue}
        )
    return pd.DataFrame(rows)


def compute_srs_distributions(experiment: CohortExperiment) -> pd.DataFrame:
    """Return Fig 3A's data: the SRS histogram of each test cohort of `experiment`, with BOX_QUANTILES on each row."""
    parts = {}
    for key, cohort_scores in experiment.iterate_test_scores():
        values = [test_scores["SRS"].dropna().to_numpy() for test_scores in cohort_scores]
        ranges = [compute_smoothed_quantiles(srs, [0.02, 1]) for srs in values]
        edges = np.linspace(np.min(ranges) - 0.05, np.max(ranges) + 0.05, HISTOGRAM_BIN_COUNT + 1).round(3)
        for cohort, srs in zip(experiment.cohort_names, values, strict=True):
            box = dict(
                zip(
                    BOX_QUANTILES,
                    compute_smoothed_quantiles(srs, list(BOX_QUANTILES.values())).round(3),
                    strict=True,
                )
            )
            parts[*key, cohort] = compute_merged_histogram(srs, edges).assign(**box)
    return stack_tables(parts, "model", "class", "cohort")


def evaluate_classification(experiment: CohortExperiment, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the metrics and confusion matrices (Fig 3B, S10, S11 Figs) of `experiment`, by fit and test cohort.

    `seed` seeds the bootstrap.
    """
    classes, metrics, confusions = experiment.data.classes, {}, {}
    for fit in FIT_NAMES:
        for set_name, cohort in zip(TEST_SET_NAMES, experiment.cohort_names, strict=True):
            scores = experiment.scores[
                (experiment.scores["fit"] == fit) & (experiment.scores["set"] == set_name)
            ]
            labels, predicted = experiment.data.labels[scores["row"]], scores["predicted"].to_numpy()
            probabilities, groups = get_class_probabilities(scores, classes), experiment.get_groups(scores)
            table = metric_table(labels, probabilities, predicted=predicted, groups=groups, seed=seed)
            overall_mask = table["class"].isna() & table["metric"].isin(METRICS)
            metrics[fit, set_name, cohort] = table[overall_mask].drop(columns="class")

            counts = build_confusion_table(labels, predicted, classes)
            participant_counts = counts.groupby("true")["rows"].transform(
                lambda row: round_small_counts(row.to_numpy())
            )
            fractions = participant_counts / participant_counts.groupby(counts["true"]).transform("sum")
            confusions[fit, set_name, cohort] = counts.assign(
                rows=participant_counts, share=fractions, rounded=participant_counts != counts["rows"]
            )
    return stack_tables(metrics, "model", "set", "cohort"), stack_tables(confusions, "model", "set", "cohort")


def build_shift_table(experiment: CohortExperiment, seed: int) -> pd.DataFrame:
    """Return the shift report of each model of `experiment`.

    Both cohorts are subsampled with `seed` to equal class counts, so that label shift is not detected as a shift.
    """
    samples: dict[str, list[list[pd.DataFrame]]] = {fit: [] for fit in FIT_NAMES}
    for (fit, _), cohort_scores in experiment.iterate_test_scores():
        samples[fit].append(
            [
                test_scores.sample(min(map(len, cohort_scores)), random_state=seed)
                for test_scores in cohort_scores
            ]
        )
    reports = {}
    for fit, by_class in samples.items():
        cohort_scores = [pd.concat(parts) for parts in zip(*by_class, strict=True)]
        reference, new = (experiment.data.values.iloc[test_scores["row"]] for test_scores in cohort_scores)
        groups = map(experiment.get_groups, cohort_scores)
        reports[fit] = build_shift_report(experiment.models[fit], reference, new, *groups, seed=seed)
    return stack_tables(reports, "model")


def compute_attribute_differences(experiment: CohortExperiment) -> pd.DataFrame:
    """Return each attribute's standardised mean difference between the cohorts of `experiment`, largest first.

    Differences are computed within classes, so class fractions do not affect them.
    """
    by_stratum = encode_one_hot(experiment.data.values, groups=experiment.data.groups).groupby(
        [experiment.data.frame[experiment.cohort_column], experiment.data.labels]
    )
    matched, mismatched = (by_stratum.mean().loc[cohort] for cohort in experiment.cohort_names)
    difference = (mismatched - matched).mean() / by_stratum.var().mean().replace(0, np.nan) ** 0.5
    difference = difference.sort_values(key=abs, ascending=False, kind="stable")
    return pd.DataFrame({"attribute": difference.index, "difference": difference.to_numpy()})


def select_plane_attributes(experiment: CohortExperiment, requested_names: Sequence[str] | None) -> list[str]:
    """Return Fig 3C's attributes: `requested_names`, or the 2 numeric ones that differ most in `experiment`."""
    model = experiment.models["matched"]
    model_attributes = model.attributes
    if requested_names is None:
        ranked_attributes = [
            name
            for name in compute_attribute_differences(experiment)["attribute"]
            if name in model_attributes
        ]
        plane = [*(name for name in ranked_attributes if name not in model.levels), *model.levels][:2]
    else:
        header = Header(Path("The model that 'plane' refers to"), model_attributes)
        plane = [model_attributes[header.get_column_index(name)] for name in requested_names]
    if len(set(plane)) < 2:
        raise InputError(
            f"`plane` requires two different attributes that vary in the matched cohort, but has {quote_names(plane)}."
        )
    return plane


def build_plane_tables(experiment: CohortExperiment, plane: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return Fig 3C's data: the bins of `experiment` on the attributes `plane`, and the scores of a grid on them.

    All other attributes of the grid points are missing.
    """
    model = experiment.models["matched"]
    points = model.encode_matrix(experiment.data.frame)[:, [model.attributes.index(name) for name in plane]]
    axes = []
    for name, values in zip(plane, points.T, strict=True):
        if name in model.levels:
            axes.append(np.linspace(-0.49, len(model.levels[name].common) - 0.51, PLANE_POINTS_PER_AXIS))
            continue
        low, high = compute_smoothed_quantiles(values[~np.isnan(values)], [0.01, 0.99])
        axes.append(np.linspace(low - 0.15 * (high - low), high + 0.1 * (high - low), PLANE_POINTS_PER_AXIS))
    x, y = (grid.ravel() for grid in np.meshgrid(*axes))
    grid = pd.DataFrame({plane[0]: x, plane[1]: y}).reindex(columns=model.attributes)
    names = {"x_name": plane[0], "y_name": plane[1]}
    for axis, name in list(names.items()):
        if levels := model.levels.get(name):
            grid[name] = np.take(levels.common, grid[name].round().astype(int))
            names[axis] += f" (from 0: {', '.join(levels.names)})"
    scores = model.score_table(grid, assess_trust=False)
    probability = scores[f"P({experiment.data.classes[0]})"]
    surface = pd.DataFrame(names | {"x": x, "y": y, "SRS": scores["SRS"], "probability": probability})
    return experiment.bin_points_by_stratum(points), surface


def bin_principal_components(experiment: CohortExperiment) -> pd.DataFrame:
    """Return the bins of `experiment` on pairs of principal components (S6, S7 Figs), with mean imputation."""
    values = encode_one_hot(experiment.data.values, groups=experiment.data.groups)
    scaled = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    # Weight all strata equally, as the paper's equal sample sizes do.
    strata = [scaled[rows] for _, rows in experiment.iterate_strata()]
    centre = np.mean([part.mean(axis=0) for part in strata], axis=0)
    weighted = np.concatenate([(part - centre) / np.sqrt(len(part)) for part in strata])
    _, singular_values, axes = np.linalg.svd(weighted, full_matrices=False)
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    component_count = min(PRINCIPAL_COMPONENT_COUNT, len(axes))
    names = [
        f"PC{index + 1} ({fraction:.0%} of variance)"
        for index, fraction in enumerate(singular_values**2 / np.sum(singular_values**2))
    ]
    parts = {}
    for first_index in range(0, component_count, 2):
        first_index = min(
            first_index, component_count - 2
        )  # an odd last component is paired with its predecessor
        parts[names[first_index], names[first_index + 1]] = experiment.bin_points_by_stratum(
            (scaled - centre) @ axes[first_index : first_index + 2].T
        )
    return stack_tables(parts, "x_name", "y_name")
