"""Tests for distribution shift between a reference table and a new table, on a model's scores."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srsflow.errors import InputError, quote_names
from srsflow.model.conformal.calibration_set import CalibrationSet
from srsflow.model.explain import UNSEEN_LEVEL_PENALTY, explain_typicality
from srsflow.model.fitted_model import EncodedTable, FittedModel
from srsflow.model.interface import ClassScores, compute_expected_conformity
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.numerics.duplicates import round_to_float32
from srsflow.numerics.two_samples import (
    GroupedSample,
    TwoSampleResult,
    estimate_standardised_difference,
    format_p_value,
    run_kolmogorov_smirnov_test,
    run_mann_whitney_test,
    run_welch_test,
)

log = logging.getLogger(__name__)

MIN_GROUP_COUNT = 5  # or rows, in each table
MAX_EXPLAINED_ROWS = 20_000  # of each table
REPORT_COLUMNS = ["about", "measure", "attribute", "reference", "new", "estimate", "low", "high", "p_value"]


@dataclass(frozen=True)
class _ShiftSample:
    encoded: EncodedTable
    values: np.ndarray  # to score: a training row is in the columns of its fold's model
    groups: np.ndarray | None
    fold_indices: np.ndarray  # a training row's validation fold; -1 for other rows
    training_indices: np.ndarray  # a training row's index among the training rows; -1 for other rows

    def select_rows(self, rows: np.ndarray) -> _ShiftSample:
        groups = None if self.groups is None else self.groups[rows]
        return _ShiftSample(
            EncodedTable(*(part[rows] for part in self.encoded)),
            self.values[rows],
            groups,
            self.fold_indices[rows],
            self.training_indices[rows],
        )

    def compute_scores(self, model: FittedModel, formula: str | None = None) -> ClassScores:
        return _get_calibration_set(model).compute_scores_by_fold(
            self.fold_indices, self.values, formula or model.options.formula
        )

    def predict_classes(self, model: FittedModel, scores: ClassScores) -> np.ndarray:
        """Predict as `score` does. A panel stores its folds' probabilities, but not their trees."""
        if isinstance(panel := model.classifier, PanelClassifier):
            scores, training_mask = model.compute_scores(self.encoded.matrix), self.fold_indices >= 0
            if panel.out_of_fold_probability is not None:
                probability = panel.out_of_fold_probability[self.training_indices[training_mask]]
                scores.log_likelihood[:, training_mask] = panel.convert_to_log_likelihood(probability)
        return model.compute_probabilities(scores).argmax(axis=0)

    def flag_unreliable_rows(self, model: FittedModel) -> GroupedSample:
        """Return 1 for an unreliable prediction, 0 for a reliable one, and NaN where `reliable` is NA."""
        scores = self.compute_scores(model)
        p_values, calibration_row_counts = model.compute_p_values(
            self.values, scores.conformity, training_indices=self.training_indices
        )
        # A training row is among its class's calibration rows, so remove its own count from the p-value.
        true_class_cells = (
            _get_calibration_set(model).labels[self.training_indices[self.fold_indices >= 0]],
            np.flatnonzero(self.fold_indices >= 0),
        )
        p_values[true_class_cells] = np.maximum(
            p_values[true_class_cells] - 1 / (calibration_row_counts[true_class_cells] + 1),
            np.finfo(float).tiny,
        )
        p_values[:, self.encoded.unseen_level_mask.any(axis=1)] = 0
        predicted_class = self.predict_classes(model, scores)
        reliable = model.compute_reliable_mask(
            p_values[predicted_class, np.arange(len(predicted_class))],
            calibration_row_counts,
            predicted_class,
            ~np.isnan(scores.srs),
        )
        return GroupedSample((~reliable).to_numpy(dtype=float, na_value=np.nan), self.groups)


def build_shift_report(
    model: FittedModel,
    reference: pd.DataFrame | np.ndarray,
    new: pd.DataFrame | np.ndarray,
    reference_groups: ArrayLike | None = None,
    new_groups: ArrayLike | None = None,
    *,
    alpha: float | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Compare the tables `reference` and `new` under `model`. Returns a row per test, with REPORT_COLUMNS.

    `reference_groups` and `new_groups` label dependent rows. `alpha`, the level for the column `significant`, and
    `seed` override the model's options unless None. The report contains no individual-level data.
    """
    model = model.replace_options(alpha=alpha, seed=seed)
    alpha, seed = model.options.alpha, model.options.seed
    tables = [
        _build_shift_sample(model, reference, reference_groups),
        _build_shift_sample(model, new, new_groups),
    ]
    if model.calibration_set is None:
        log.warning(
            "Training rows cannot be recognised, and would look too typical: %s.", model.uncalibrated_reason
        )
    rng = np.random.default_rng(seed)
    missingness = _compare_missingness(model, tables)
    comparable_tables = (
        _equalise_missingness(tables, rng) if missingness[0]["p_value"] <= max(alpha, 0.05) else tables
    )
    for name, rows in zip(("reference", "new"), comparable_tables, strict=True):
        unit_count = GroupedSample(np.fmax.reduce(rows.values, axis=1), rows.groups).count_groups()
        if unit_count < MIN_GROUP_COUNT:
            raise InputError(
                f"The {name} table has {unit_count} {'rows' if rows.groups is None else 'groups'} with values that "
                f"both tables have. A test for shift needs {MIN_GROUP_COUNT}."
            )
    row_counts = {"reference": len(tables[0].values), "new": len(tables[1].values)}
    report = pd.DataFrame(
        [
            *_compare_srs(model, comparable_tables, seed),
            *_compare_flagged_fractions(model, tables),
            *missingness,
            *_compare_attributes(model, comparable_tables, rng),
            {"about": "tables", "measure": "rows", **row_counts},
        ],
        columns=REPORT_COLUMNS,
    )
    significant = (report["p_value"] <= alpha).astype("boolean")
    return report.assign(significant=significant.mask(report["p_value"].isna()))


def shift_findings(report: pd.DataFrame) -> list[str]:
    """Return sentences that summarise `report`, the result of `build_shift_report`."""
    overall = report[report["attribute"].isna()].set_index("measure")
    primary_test, effect = overall.loc["Kolmogorov-Smirnov"], overall.loc["standardised difference"]
    changed = report[report["attribute"].notna() & report["significant"].astype("boolean").fillna(False)]
    top_contributors = changed[
        (changed["measure"] == "typicality") & (changed["estimate"] * effect["estimate"] > 0)
    ]
    top_contributors = top_contributors.sort_values("estimate", ascending=bool(effect["estimate"] < 0))[
        "attribute"
    ][:3]
    sentences = [
        f"{'The values have shifted' if primary_test['significant'] else 'No shift in values was found'} "
        f"(Kolmogorov-Smirnov {format_p_value(primary_test['p_value'])}): the new rows' fit to the model (SRS) is "
        f"{effect['estimate']:+.2f} SD from the reference's "
        f"(95% interval {effect['low']:+.2f} to {effect['high']:+.2f})."
    ]
    if primary_test["significant"] and len(top_contributors):
        means = changed[changed["measure"] == "mean"].drop_duplicates("attribute").set_index("attribute")
        descriptions = [
            f"'{name}' (mean {_format_mean(means['new'][name])}, against {_format_mean(means['reference'][name])})"
            if name in means.index
            else f"'{name}'"
            for name in top_contributors
        ]
        prefix = (
            "The attributes that drive it most are"
            if len(descriptions) > 1
            else "The attribute that drives it is"
        )
        sentences.append(f"{prefix} {', '.join(descriptions)}.")
    changed_means = changed.loc[changed["measure"] == "mean", "attribute"]
    if not primary_test["significant"] and len(changed_means):
        sentences.append(
            f"But the mean or share of {quote_names(changed_means)} has changed: the classes' shares differ, "
            "or one class has come to look like another."
        )
    unseen_fractions = report[
        (report["measure"] == "mean") & report["attribute"].str.endswith("=(unseen)", na=False)
    ]
    if len(
        unseen_attributes := unseen_fractions.loc[unseen_fractions["new"] > 0, "attribute"].str.removesuffix(
            "=(unseen)"
        )
    ):
        sentences.append(
            f"Some new rows have levels that training never saw, in {quote_names(unseen_attributes)}."
        )
    if (missing_cells := overall.loc["missing cells"])["significant"]:
        attribute_list = quote_names(changed.loc[changed["about"] == "missingness", "attribute"])
        sentences.append(
            f"Missingness has changed{f' in {attribute_list}' if attribute_list else ''}: "
            f"{missing_cells['new']:.1%} of cells are missing, "
            f"against {missing_cells['reference']:.1%}. The values were compared through the same gaps."
        )
    flagged, undecided_fraction = (
        overall.loc["flagged against expected"],
        overall.loc["without a verdict", "new"],
    )
    if np.isnan(flagged["new"]):
        sentences.append("No new row has a verdict on its reliability.")
    else:
        row_count = round(overall.loc["rows", "new"])
        decided_count = row_count - round(undecided_fraction * row_count)
        expected = f", where {flagged['reference']:.1%} are expected" if flagged["reference"] >= 0 else ""
        sentences.append(
            f"Of {row_count:,} new rows, {row_count - decided_count:,} have no verdict. "
            f"Of the other {decided_count:,}, "
            f"{flagged['new']:.1%} are flagged as unreliable{expected}."
            if undecided_fraction
            else f"{flagged['new']:.1%} of the new rows are flagged as unreliable{expected}."
        )
    return sentences


def _format_mean(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _get_calibration_set(model: FittedModel) -> CalibrationSet:
    """Return the calibration set, or an empty one, with which the final classifier scores every row."""
    return model.calibration_set or CalibrationSet(
        model.classifier, np.empty((0, 0)), np.empty(0, int), np.empty(0), []
    )


def _build_shift_sample(
    model: FittedModel, values: pd.DataFrame | np.ndarray, groups: ArrayLike | None
) -> _ShiftSample:
    encoded = model.encode_table(values)
    matrix = encoded.matrix.astype(np.float64)
    fold_indices, training_indices = np.full((2, len(matrix)), -1)
    if (calibration_set := model.calibration_set) is not None:
        index_by_hash = pd.Series(
            np.arange(len(calibration_set.values)), _hash_rows(calibration_set.final_matrix)
        )
        matched_indices = (
            index_by_hash[~index_by_hash.index.duplicated()]
            .reindex(_hash_rows(matrix), fill_value=-1)
            .to_numpy()
        )
        matched_mask = (
            (matched_indices >= 0)
            & (calibration_set.folds[matched_indices] >= 0)
            & ~encoded.unseen_level_mask.any(axis=1)
        )
        fold_indices[matched_mask], training_indices[matched_mask] = (
            calibration_set.folds[matched_indices[matched_mask]],
            matched_indices[matched_mask],
        )
        if calibration_set.final_column_values is not None:
            matrix[matched_mask] = calibration_set.values[matched_indices[matched_mask]]
        if matched_count := (fold_indices >= 0).sum():
            log.info(
                "%s of %s rows are training rows, scored out of fold.",
                f"{matched_count:,}",
                f"{len(matrix):,}",
            )
    return _ShiftSample(
        encoded, matrix, None if groups is None else np.asarray(groups), fold_indices, training_indices
    )


def _hash_rows(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(round_to_float32(values)), index=False).to_numpy()


def _equalise_missingness(tables: list[_ShiftSample], rng: np.random.Generator) -> list[_ShiftSample]:
    """Add to each row the missing-value mask of a random row of the other table, to equalise the patterns."""
    masked = []
    for rows, other in zip(tables, reversed(tables), strict=True):
        missing_mask = other.encoded.missing_mask[rng.integers(len(other.values), size=len(rows.values))]
        masked.append(replace(rows, values=np.where(missing_mask, np.nan, rows.values)))
    return masked


def _build_report_row(
    about: str, measure: str, difference: TwoSampleResult, attribute: str | None = None
) -> dict:
    return {
        "about": about,
        "measure": measure,
        "attribute": attribute,
        "reference": difference.reference,
        "new": difference.new,
        "estimate": difference.estimate,
        "low": difference.low,
        "high": difference.high,
        "p_value": difference.p_value,
    }


def _compare_column_means(
    about: str, measure: str, names: list[str], tables: list[_ShiftSample], matrices: list[np.ndarray]
) -> list[dict]:
    """Run Welch's test on each column of the two `matrices`, with Bonferroni's correction."""
    entries = []
    # The mean of a column with few observed values would disclose them.
    matrices = [
        np.where((~np.isnan(matrix)).sum(axis=0) < MIN_GROUP_COUNT, np.nan, matrix) for matrix in matrices
    ]
    for index, name in enumerate(names):
        difference = run_welch_test(
            *(
                GroupedSample(matrix[:, index], rows.groups)
                for matrix, rows in zip(matrices, tables, strict=True)
            )
        )
        adjusted_p_value = np.minimum(difference.p_value * len(names), 1)
        entries.append(_build_report_row(about, measure, difference._replace(p_value=adjusted_p_value), name))
    return entries


def _compare_srs(model: FittedModel, tables: list[_ShiftSample], seed: int) -> list[dict]:
    """Test the SRS, adjusted to that of a complete row so that its units do not depend on missing values."""

    def compute_expected_srs(observed_mask: np.ndarray) -> np.ndarray:
        term_counts = np.maximum(observed_mask.sum(axis=1), 1)
        expected = compute_expected_conformity(model.classifier.density, observed_mask)
        return (expected.mean(axis=0) + np.log(term_counts)) / math.log(10)

    complete_row_srs = compute_expected_srs(np.ones((1, len(model.attributes)), dtype=bool))

    def compute_adjusted_srs(rows: _ShiftSample) -> GroupedSample:
        srs = rows.compute_scores(model, "exact").srs + (
            complete_row_srs - compute_expected_srs(~np.isnan(rows.values))
        )
        return GroupedSample(
            srs + UNSEEN_LEVEL_PENALTY * rows.encoded.unseen_level_mask.sum(axis=1), rows.groups
        )

    reference, new = map(compute_adjusted_srs, tables)
    means = run_welch_test(reference, new)
    standardised = estimate_standardised_difference(reference, new)
    return [
        _build_report_row("scores", "Kolmogorov-Smirnov", run_kolmogorov_smirnov_test(reference, new, seed)),
        _build_report_row("scores", "t", means),
        _build_report_row("scores", "Mann-Whitney", run_mann_whitney_test(reference, new)),
        _build_report_row("scores", "standardised difference", standardised),
    ]


def _compare_flagged_fractions(model: FittedModel, tables: list[_ShiftSample]) -> list[dict]:
    """Compare flagged fractions where `reliable` is not NA. Misclassified rows raise them above alpha."""
    reference, new = (rows.flag_unreliable_rows(model) for rows in tables)
    expected = GroupedSample(np.empty(0))
    if (calibration_set := model.calibration_set) is not None:
        encoded = EncodedTable(
            calibration_set.values,
            np.isnan(calibration_set.values),
            np.zeros(calibration_set.values.shape, dtype=bool),
        )
        training = _ShiftSample(
            encoded,
            calibration_set.values,
            None,
            calibration_set.folds,
            np.arange(len(calibration_set.folds)),
        )
        expected = training.select_rows(calibration_set.row_indices).flag_unreliable_rows(model)
    undecided = (sample._replace(values=np.isnan(sample.values).astype(float)) for sample in (reference, new))
    return [
        _build_report_row("reliability", "flagged", run_welch_test(reference, new)),
        # No p-value: the held-out rows' flagged fraction is fixed by their own ranks, and has no sampling variance.
        _build_report_row(
            "reliability", "flagged against expected", run_welch_test(expected, new)._replace(p_value=np.nan)
        ),
        _build_report_row("reliability", "without a verdict", run_welch_test(*undecided)),
    ]


def _compare_missingness(model: FittedModel, tables: list[_ShiftSample]) -> list[dict]:
    """Compare the overall missing fraction, whose p-value tests for any change, then each attribute's."""
    missing_masks = [rows.encoded.missing_mask.astype(float) for rows in tables]
    entries = _compare_column_means("missingness", "missing", model.attributes, tables, missing_masks)
    overall = run_welch_test(
        *(
            GroupedSample(mask.mean(axis=1), rows.groups)
            for mask, rows in zip(missing_masks, tables, strict=True)
        )
    )
    min_p_value = np.fmin.reduce([overall.p_value, *(entry["p_value"] for entry in entries)])
    return [
        _build_report_row(
            "missingness", "missing cells", overall._replace(p_value=np.minimum(2 * min_p_value, 1))
        ),
        *entries,
    ]


def _compare_attribute_means(model: FittedModel, tables: list[_ShiftSample]) -> list[dict]:
    """Compare numeric means, and the fractions of each level (named `attribute=level`) and of unseen levels."""

    def expand_columns(encoded: EncodedTable) -> dict[str, np.ndarray]:
        columns_by_name = {}
        if isinstance(panel := model.classifier, PanelClassifier):  # whose matrix is of scaled values
            encoded = encoded._replace(matrix=panel.scaler.restore_input_values(encoded.matrix))
        for name, column, missing_mask, unseen_level_mask in zip(
            model.attributes, *(part.T for part in encoded), strict=True
        ):
            if name not in model.levels:
                columns_by_name[name] = column
                continue
            mask_by_level = {
                level: column == level_index for level_index, level in enumerate(model.levels[name].names)
            }
            for level, rows in (mask_by_level | {"(unseen)": unseen_level_mask}).items():
                columns_by_name[f"{name}={level}"] = np.where(missing_mask, np.nan, rows)
        return columns_by_name

    reference, new = (expand_columns(rows.encoded) for rows in tables)
    matrices = [np.column_stack(list(side.values())) for side in (reference, new)]
    return _compare_column_means("attributes", "mean", list(reference), tables, matrices)


def _compare_attributes(
    model: FittedModel, tables: list[_ShiftSample], rng: np.random.Generator
) -> list[dict]:
    """Compare each attribute's mean contribution to typicality, and its mean value."""
    means = _compare_attribute_means(model, tables)
    tables = [rows.select_rows(rng.permutation(len(rows.values))[:MAX_EXPLAINED_ROWS]) for rows in tables]
    contributions = [np.empty(rows.values.shape) for rows in tables]
    for rows, table_contributions in zip(tables, contributions, strict=True):
        predicted_class = rows.predict_classes(model, rows.compute_scores(model))
        for classifier, fold_rows in _get_calibration_set(model).group_rows_by_fold(rows.fold_indices):
            values, unseen_level_mask = rows.values[fold_rows], rows.encoded.unseen_level_mask[fold_rows]
            table_contributions[fold_rows] = explain_typicality(
                classifier.density, values, unseen_level_mask, predicted_class[fold_rows], None
            )
        # NaN marks an attribute that was not compared, as distinct from one that is unchanged.
        table_contributions[:, (np.isnan(rows.values) & ~rows.encoded.unseen_level_mask).all(axis=0)] = np.nan
    typicality = _compare_column_means("attributes", "typicality", model.attributes, tables, contributions)
    return sorted(typicality, key=lambda entry: np.nan_to_num(entry["estimate"], nan=np.inf)) + means
