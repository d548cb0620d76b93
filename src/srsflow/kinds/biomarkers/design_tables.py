"""The tables of the method "design": what was fitted, the samples' principal components, and the panel's size."""

from ast import literal_eval

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from srsflow.errors import InputError, quote_names
from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix, StudyFit
from srsflow.kinds.biomarkers.study.discriminant import DISCRIMINANT, convert_to_trees
from srsflow.kinds.biomarkers.study.performance import compute_effective_sizes, summarise_repeat_scores
from srsflow.kinds.biomarkers.study.protocol import (
    MAIN_SPLIT,
    NESTED_PROTOCOL,
    build_test_masks,
    get_tuned_parameters,
)
from srsflow.kinds.biomarkers.study.reading import SAMPLE_COLUMN
from srsflow.kinds.biomarkers.study.tuning import compute_class_auc
from srsflow.numerics.proportions import compute_wilson_interval
from srsflow.preprocessing.normalisation import convert_to_log2
from srsflow.preprocessing.outliers import compute_pca
from srsflow.tables.column_roles.metadata import BATCH_REASON
from srsflow.tables.column_roles.text_columns import get_name_exclusion_reason
from srsflow.tables.dataset import Dataset

MAX_PCA_FEATURES = 2000
PCA_COLUMNS = [
    "stage",
    "number",
    "sample",
    "class",
    "batch",
    "pc1",
    "pc2",
    "pc1_share",
    "pc2_share",
    "outlying",
]


def build_design_tables(
    data: Dataset, split: pd.DataFrame, tuning: pd.DataFrame, settings: Settings
) -> dict[str, pd.DataFrame]:
    """Return the tables `design`, `pca`, `panel_size` and `added_value` of `data`, its main `split` and `tuning`."""
    matrix = DesignedMatrix.build_from_dataset(data, settings)
    fit = matrix.fit_study(np.arange(len(matrix.labels)))
    test_masks = build_test_masks(matrix, split, matrix.subjects, settings)
    pca = _build_pca_table(data, matrix, fit)
    return {
        "design": _describe_design(matrix, fit, pca),
        "pca": pca,
        "panel_size": _build_panel_size_table(matrix, tuning, ~test_masks[MAIN_SPLIT]),
        "added_value": _build_added_value_table(matrix, test_masks, tuning, settings.test_share),
    }


def _describe_design(matrix: DesignedMatrix, fit: StudyFit, pca: pd.DataFrame) -> pd.DataFrame:
    layout = matrix.layout
    steps = {"test": fit.design.describe_model(trend=layout.scale == "counts")}
    covariate_sentences = []
    if unrelated := [name for name in layout.covariates if name not in fit.design.terms]:
        covariate_sentences.append(
            f"Not adjusted for, as unrelated to the class: {quote_names(unrelated, 8)}."
        )
    if layout.restating:
        covariate_sentences.append(
            f"Not adjusted for, as restating the class: {quote_names(layout.restating, 8)}. "
            "`adjust_for` overrides this."
        )
    steps["covariates"] = " ".join(covariate_sentences)
    steps["normalisation"] = fit.normalisation.reason
    if layout.qc_count:
        use = f"corrected the drift along '{layout.run_order_column}' and " if layout.run_order_column else ""
        steps["quality control"] = f"{layout.qc_count} QC injections {use}measured each feature's stability."
    if removed_count := len(matrix.feature_names) - len(matrix.retained):
        steps["removed features"] = (
            f"{removed_count:,} of {len(matrix.feature_names):,} features were removed before the tests; `removed` in "
            "tables/selection.tsv says why."
        )
    if matrix.batches is not None:
        subject = f"The {len(set(matrix.batches))} batches of '{layout.batch_column}'"
        steps["batches"] = (
            f"{subject} are confounded with the class, so they were not aligned."
            if layout.is_batch_confounded
            else f"{subject} were aligned by their {'training means' if matrix.centres_batches else 'QC injections'}."
        )
    if len(pca):
        counts = pca.groupby("stage")["outlying"].sum()
        steps["outliers"] = (
            f"A PCA marks {counts['before']} samples as outlying before the corrections and {counts['after']} after "
            "them. None was removed."
        )
    return pd.DataFrame([item for item in steps.items() if item[1]], columns=["step", "description"])


def _build_pca_table(data: Dataset, matrix: DesignedMatrix, fit: StudyFit) -> pd.DataFrame:
    """Return each sample's position before and after the corrections of `fit`; no row if too few features vary."""
    columns = np.arange(len(matrix.retained))[:: -(-len(matrix.retained) // MAX_PCA_FEATURES)]
    stages = {
        "before": convert_to_log2(matrix.values[:, matrix.retained[columns]], matrix.layout.scale),
        "after": convert_to_log2(
            matrix.correct_abundances(fit, columns), "linear" if matrix.has_abundances else "other"
        ),
    }
    try:
        results = {stage: compute_pca(logs) for stage, logs in stages.items()}
    except InputError:
        return pd.DataFrame(columns=PCA_COLUMNS)
    # Numbered from the most outlying. File order is not used: it could equal an identifier.
    distances = [
        np.maximum(pca.score_distance / pca.score_limit, pca.orthogonal_distance / pca.orthogonal_limit)
        for pca in results.values()
    ]
    numbers, parts = stats.rankdata(-np.max(distances, axis=0), "ordinal").astype(int), []
    batch_names = None
    if matrix.batches is not None:  # as the file spells them
        spellings = data.frame[str(matrix.layout.batch_column)]
        batch_names = spellings.groupby(matrix.batches).transform("first").to_numpy()
    for stage, pca in results.items():
        scores, variance_fractions = (
            np.pad(pca.scores, [(0, 0), (0, 1)]),
            np.pad(pca.explained, (0, 1)),
        )  # for one feature
        samples = data.frame[SAMPLE_COLUMN].to_numpy(), data.labels, batch_names
        cells = (
            stage,
            numbers,
            *samples,
            scores[:, 0],
            scores[:, 1],
            variance_fractions[0],
            variance_fractions[1],
            pca.outlying,
        )
        parts.append(pd.DataFrame(dict(zip(PCA_COLUMNS, cells, strict=True))).sort_values("number"))
    return pd.concat(parts, ignore_index=True)


def _build_panel_size_table(
    matrix: DesignedMatrix, tuning: pd.DataFrame, train_mask: np.ndarray
) -> pd.DataFrame:
    """Return the cross-validated ROC AUC of each size within the main split's training samples, with 95% intervals."""
    rows = tuning[(tuning["split"] == MAIN_SPLIT) & (tuning["family"] == DISCRIMINANT)]
    area, freedom = rows["roc_auc"].to_numpy(), np.maximum(rows["folds"].to_numpy() - 1, 1)
    subjects = None if matrix.subjects is None else matrix.subjects[train_mask]
    effective_size = (
        compute_effective_sizes(matrix.labels[train_mask], subjects)["roc_auc"] / CV_VARIANCE_INFLATION
    )
    low, high = np.transpose([compute_wilson_interval(value, effective_size) for value in area])
    half_width = stats.t.ppf(0.975, freedom) * rows["sd"].to_numpy() / np.sqrt(freedom)
    table = {
        "feature_count": [literal_eval(text)["feature_count"] for text in rows["parameters"]],
        "roc_auc": area,
        "low": np.clip(area - half_width, 0, low),
        "high": np.clip(area + half_width, high, 1),
        "smoothed_roc_auc": rows["smoothed_roc_auc"].to_numpy(),
        "standard_error": rows["standard_error"].to_numpy(),
        "chosen": (rows["role"] == "tuned").to_numpy(),
    }
    return pd.DataFrame(table)


def _build_added_value_table(
    matrix: DesignedMatrix, test_masks: list[np.ndarray], tuning: pd.DataFrame, test_fraction: float
) -> pd.DataFrame:
    """Return the repeats' test ROC AUC of the covariates alone and with the panel; no row without covariates.

    The covariates' model is a logistic regression. The panel, whose weights are adjusted for them, adds its log odds.
    """
    columns = ["predictors", "roc_auc", "low", "high", "covariates"]
    names = [name for name in matrix.layout.covariates if get_name_exclusion_reason(name) != BATCH_REASON]
    if not names:
        return pd.DataFrame(columns=columns)
    covariates = pd.get_dummies(pd.DataFrame({name: matrix.covariates[name] for name in names}), dtype=float)
    tuned, labels, areas = get_tuned_parameters(tuning), matrix.labels, []
    for split, test_mask in enumerate(test_masks[1:], 1):
        training, parameters = covariates[~test_mask], tuned[split, NESTED_PROTOCOL, DISCRIMINANT]
        X = ((covariates - training.mean()) / training.std().replace(0, 1)).fillna(0).to_numpy()
        alone = LogisticRegression().fit(X[~test_mask], labels[~test_mask]).predict_log_proba(X[test_mask])
        panel = matrix.select_panel(np.flatnonzero(~test_mask), parameters["feature_count"])
        assert panel.discriminant is not None
        trees = convert_to_trees(
            panel.discriminant, parameters["slope"], panel.X[~test_mask], labels[~test_mask]
        )
        panel_alone = np.log(trees.predict_proba(panel.X[test_mask]).clip(1e-300))
        both = log_softmax(alone + panel_alone - np.log(np.bincount(labels[~test_mask])), axis=1)
        areas.append(compute_class_auc(labels[test_mask], np.array([alone, panel_alone, both])))
    scores, size = np.transpose(areas), compute_effective_sizes(labels, matrix.subjects)["roc_auc"]
    records = [
        {"predictors": name} | summarise_repeat_scores(row, test_fraction, size)
        for name, row in zip(("covariates", "panel", "covariates and panel"), scores, strict=True)
    ]
    gains = scores[2] - scores[0]
    standard_error = gains.std(ddof=1) * np.sqrt(1 / len(gains) + test_fraction / (1 - test_fraction))
    half_width = stats.t.ppf(0.975, len(gains) - 1) * standard_error
    low, high = np.clip([gains.mean() - half_width, gains.mean() + half_width], -1, 1)
    records.append({"predictors": "gain from the panel", "value": gains.mean(), "low": low, "high": high})
    return (
        pd.DataFrame(records)
        .rename(columns={"value": "roc_auc"})
        .assign(covariates=", ".join(names))[columns]
    )
