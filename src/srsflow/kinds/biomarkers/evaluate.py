"""All result tables of a biomarker study."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from srsflow.evaluation.confounding import OutOfSampleScores, build_confounding_table
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import build_confusion_table
from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study import explain, performance
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix, StudyMatrix, build_matrix
from srsflow.kinds.biomarkers.study.feature_selection import FeatureContrast
from srsflow.kinds.biomarkers.study.performance import ModelKey, SplitResult
from srsflow.kinds.biomarkers.study.protocol import MAIN_SPLIT, build_test_masks
from srsflow.kinds.biomarkers.study.reading import SAMPLE_COLUMN
from srsflow.model.fitted_model import FittedModel
from srsflow.model.panel.classifier import PanelClassifier
from srsflow.tables.dataset import Dataset
from srsflow.tables.disclosure_control import compute_median

OUTCOMES = ["true positive", "false negative", "true negative", "false positive"]
FALSE_DISCOVERY_RATE = 0.05


def build_result_tables(
    data: Dataset,
    split: pd.DataFrame,
    tuning: pd.DataFrame,
    model: FittedModel,
    settings: Settings,
    threads: int,
) -> dict[str, pd.DataFrame]:
    """Return the result tables of `data` by file stem, for the main `split`, `tuning` and `settings`.

    `model` is the explained model as saved, so that `srsflow score` reproduces its predictions. Uses `threads` threads.
    """
    matrix = build_matrix(data, settings)
    groups, family = compute_split_groups(data), settings.explained_family
    test_masks = build_test_masks(matrix, split, groups, settings)
    split_results = performance.fit_split_models(matrix, test_masks, tuning, settings, threads)
    main_result, repeats = split_results[MAIN_SPLIT], performance.score_repeated_splits(split_results)
    metrics = performance.build_metric_table(matrix, main_result, repeats, tuning, groups, settings)
    assert isinstance(model.classifier, PanelClassifier)
    explanation = model.classifier.explain_prediction(main_result.X, model.get_prior_vector(), model.options)
    shap_result = explain.ShapResult(
        explanation.contributions, explanation.base_value, explanation.total, model.classifier.trees.unit
    )
    importance, ranks = (
        explain.build_importance_table(matrix, main_result, family, shap_result),
        explain.rank_features_by_repeat(matrix, split_results, family),
    )
    samples = _build_sample_table(data, main_result, family, shap_result, model)
    tuned_rows = tuning[(tuning["split"] == MAIN_SPLIT) & (tuning["role"] == "tuned")]
    selection = _build_selection_table(
        matrix, data.classes, main_result, np.flatnonzero(~test_masks[MAIN_SPLIT])
    )
    headline_scores = _collect_repeat_scores(split_results, performance.get_headline_model(settings))
    return {
        "study": _build_count_table(matrix, data.classes, split_results, selection),
        "selection": selection,
        "hyperparameters": tuned_rows[["family", "protocol", "parameters"]],
        "metrics": metrics,
        "performance": performance.build_performance_table(metrics),
        "repeats": repeats,
        "curves": performance.build_roc_curve_table(main_result, data.classes, family),
        "additivity": explain.measure_additivity_error(main_result),
        "importance": importance,
        "correlations": explain.correlate_importance_measures(importance),
        "ranks": ranks,
        "stability": explain.summarise_rank_stability(ranks),
        "samples": samples,
        "sample_key": _build_sample_key(samples),
        "shap": _build_shap_table(matrix, main_result, samples, shap_result),
        "confusion": build_confusion_table(
            samples["class"].to_numpy(), samples["predicted"].to_numpy(), data.classes
        ),
        "errors": _summarise_errors(samples, data.classes),
        "confounding": build_confounding_table(data, headline_scores, groups),
    }


def _collect_repeat_scores(split_results: list[SplitResult], key: ModelKey) -> OutOfSampleScores:
    """Return the test scores of the model `key` in all repeats."""
    repeats = split_results[1:]
    return OutOfSampleScores(
        np.concatenate([result.test_indices for result in repeats]),
        np.repeat(range(len(repeats)), [len(result.test_indices) for result in repeats]),
        np.concatenate([result.models[key].predict_proba(result.X) for result in repeats]),
    )


def _build_count_table(
    matrix: StudyMatrix, classes: list[str], split_results: list[SplitResult], selection: pd.DataFrame
) -> pd.DataFrame:
    main_result, class_sizes = split_results[MAIN_SPLIT], np.bincount(matrix.labels)
    class_counts = {f"samples of {name}": size for name, size in zip(classes, class_sizes, strict=True)}
    if len(classes) == 2:
        class_counts = {"positive samples": class_sizes[1], "negative samples": class_sizes[0]}
    counts = {
        "samples": len(matrix.labels),
        **class_counts,
        "test samples": len(main_result.test_indices),
        "features": len(matrix.feature_names),
        "missing cells": np.isnan(matrix.values).sum(),
        "zeros": (matrix.values == 0).sum(),
        "features tested": selection["q_value_all"].count(),
        "discoveries": (selection["q_value_all"] < FALSE_DISCOVERY_RATE).sum(),
        "features passing the filter": main_result.panel.passing_count,
        "features selected": len(main_result.panel.column_indices),
        "repeats": len(split_results) - 1,
        "repeats in which no feature passed": sum(
            not result.panel.passing_count for result in split_results[1:]
        ),
    }
    if main_result.panel.discriminant is not None:
        sizes = [len(result.panel.column_indices) for result in split_results[1:]]
        counts |= {"smallest panel of a repeat": min(sizes), "largest panel of a repeat": max(sizes)}
    return pd.DataFrame(counts.items(), columns=["quantity", "count"])


def _build_selection_table(
    matrix: StudyMatrix, classes: list[str], main_result: SplitResult, train_indices: np.ndarray
) -> pd.DataFrame:
    """The filter uses the training samples. The columns with the suffix `_all` use all samples, for publication."""
    contrast, all_rows, design_columns = (
        matrix.compute_contrast(train_indices),
        np.arange(len(matrix.labels)),
        {},
    )
    if isinstance(matrix, DesignedMatrix):
        fit = matrix.fit_study(all_rows)
        overall_contrast, layout = matrix.convert_to_contrast(fit), matrix.layout
        design_columns = {"removed": pd.Series(layout.removal_reasons).replace("", None).to_numpy()}
        design_columns |= {measure: np.array(column, float) for measure, column in layout.quality.items()}
        if len(classes) > 2:
            effects = np.full((len(classes), len(matrix.feature_names)), np.nan)
            effects[0, matrix.retained], effects[1:, matrix.retained] = 0, fit.test.effects
            highest_class = np.where(
                np.isnan(effects).any(axis=0), None, np.array(classes)[effects.argmax(axis=0)]
            )  # type: ignore[call-overload]
            differences = {
                f"difference_all({name})": row for name, row in zip(classes[1:], effects[1:], strict=True)
            }
            design_columns = {"highest_class": highest_class} | differences | design_columns
    else:
        overall_contrast = matrix.compute_contrast(all_rows)
    table = {
        "feature": matrix.feature_names,
        **_build_test_columns(matrix, contrast),
        "passes": matrix.compute_passing_mask(contrast),
        "selected": np.isin(np.arange(len(matrix.feature_names)), main_result.panel.column_indices),
        **{f"{name}_all": column for name, column in _build_test_columns(matrix, overall_contrast).items()},
        **design_columns,
    }
    return pd.DataFrame(table).sort_values("p_value", kind="stable", ignore_index=True)


def _build_test_columns(matrix: StudyMatrix, contrast: FeatureContrast) -> dict[str, np.ndarray]:
    tested_mask, q_value = ~np.isnan(contrast.p_value), contrast.p_value.copy()
    q_value[tested_mask] = false_discovery_control(contrast.p_value[tested_mask])
    effect = "log2_fold_change" if matrix.has_abundances else "standardised_difference"
    return {effect: contrast.effect, "p_value": contrast.p_value, "q_value": q_value}


def _build_sample_table(
    data: Dataset, main_result: SplitResult, family: str, shap_result: explain.ShapResult, model: FittedModel
) -> pd.DataFrame:
    # All rows are corrected together, so that the model recognises the training batches.
    values = model.correction.correct_frame(data.frame) if model.correction else data.frame
    scores = model.score_table(values.iloc[main_result.test_indices]).reset_index(drop=True)
    labels, predicted = (
        data.labels[main_result.test_indices],
        scores["predicted"].fillna(data.classes[0]).to_numpy(),
    )
    probabilities, is_binary = scores[[f"P({name})" for name in data.classes]], len(data.classes) == 2
    called = np.where(predicted == data.classes[1], "positive", "negative") if is_binary else predicted
    table = {
        "sample": data.frame[SAMPLE_COLUMN].to_numpy()[main_result.test_indices],
        "class": labels,
        "predicted": predicted,
        "outcome": np.where(labels == predicted, "true ", "false ").astype(object) + called,
        "probability": probabilities.iloc[:, 1] if is_binary else probabilities.max(axis=1),
        "model": performance.format_model_name((family, "tuned")),
        "unit": shap_result.unit,
        "base": shap_result.base_value,
        "output": shap_result.output,
    }
    trust_columns = scores.filter(regex="^(SRS|reliab|n_missing|trusted|reason|possible)")
    if not is_binary:
        trust_columns = pd.concat([probabilities, trust_columns], axis=1)
    return pd.concat([pd.DataFrame(table), trust_columns], axis=1).assign(
        **explain.embed_shap_values(shap_result.values)
    )


def _build_sample_key(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the numbers that replace sample names in figures. File order is not used: it could equal an identifier."""
    return samples.assign(number=samples["cluster_order"])[["number", "sample"]].sort_values("number")


def _build_shap_table(
    matrix: StudyMatrix, main_result: SplitResult, samples: pd.DataFrame, shap_result: explain.ShapResult
) -> pd.DataFrame:
    columns = main_result.panel.column_indices
    table = {
        "sample": np.repeat(samples["sample"].to_numpy(), len(columns)),
        "feature": np.tile(matrix.feature_names[columns], len(samples)),
        "value": main_result.X.ravel(),
        "imputed": np.isnan(matrix.values[np.ix_(main_result.test_indices, columns)]).ravel(),
        "shap": shap_result.values.ravel(),
    }
    return pd.DataFrame(table)


def _summarise_errors(samples: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Return the sample count and reliability statistics of each prediction outcome."""
    reliable = samples["reliable"].astype("boolean")
    outcomes = (
        OUTCOMES
        if len(classes) == 2
        else [f"{prefix} {name}" for name in classes for prefix in ("true", "false")]
    )
    outcome_masks = {name: samples["outcome"] == name for name in outcomes}
    outcome_masks |= {
        "right": samples["class"] == samples["predicted"],
        "wrong": samples["class"] != samples["predicted"],
    }
    records = [
        (
            name,
            mask.sum(),
            compute_median(samples["reliability"][mask].dropna().to_numpy()),
            (~reliable[mask]).sum(),
            reliable[mask].isna().sum(),
        )
        for name, mask in outcome_masks.items()
    ]
    return pd.DataFrame(
        records, columns=["outcome", "samples", "median_reliability", "unreliable", "no_verdict"]
    )
