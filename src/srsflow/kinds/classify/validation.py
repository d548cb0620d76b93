"""The clinical validation of the kind `classify`: subgroups, left-out sites and a logistic regression as baseline."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from srsflow.errors import quote_names
from srsflow.evaluation.bootstrap import CV_VARIANCE_INFLATION
from srsflow.evaluation.cohorts import Cohort, build_cohort_table
from srsflow.evaluation.leakage import compute_split_groups
from srsflow.evaluation.metrics import compute_mean_roc_auc, estimate_auc_difference, stack_tables
from srsflow.evaluation.splits import build_split_table, count_groups_per_class, encode_groups
from srsflow.evaluation.subgroups import (
    MISSING_LEVEL,
    build_subgroup_masks,
    find_site_column,
    read_subgroup_columns,
    select_subgroup_columns,
)
from srsflow.evaluation.validation import LabelledScores, count_outcomes
from srsflow.figures.style import Plot
from srsflow.kinds.classify.kind import KIND, MIN_GROUPS_PER_CLASS
from srsflow.kinds.classify.names import (
    CV_SPLIT,
    DEVELOPMENT_FIT,
    FINAL_FIT,
    HELD_OUT_SPLIT,
    SITE_SPLIT,
    TEST_SPLIT,
)
from srsflow.kinds.classify.settings import Settings
from srsflow.kinds.common.positive_class import select_positive_class
from srsflow.kinds.common.training import get_model_path, score_fits, train_fits
from srsflow.kinds.common.validation_tables import build_validation_plots, evaluate_subgroups
from srsflow.model.screening import ScreeningRule, add_screening_column
from srsflow.model.serialization import load_model
from srsflow.preprocessing.levels import encode_one_hot
from srsflow.tables.dataset import Dataset
from srsflow.tables.table import Table

MAX_SITE_FITS = 12  # more sites are left out several at a time


def validate_classifier(
    data: Dataset,
    split: pd.DataFrame,
    scores: pd.DataFrame,
    model_directory: str,
    settings: Settings,
    threads: int,
) -> tuple[dict[str, pd.DataFrame], dict[str, Plot]]:
    """Return the validation tables and plots by file stem, from the held-out `scores` of `data`.

    The fits of `split` are loaded from `model_directory`. Those that leave out a site are trained with `settings` on
    `threads` threads. `outcomes` is of the test set. The subgroups use every row, each scored by a model that was not
    trained on it.
    """
    groups = encode_groups(compute_split_groups(data), len(data.frame))
    model = load_model(get_model_path(model_directory, DEVELOPMENT_FIT))
    rule = ScreeningRule.fit(model, settings.min_sensitivity)
    screened_class = rule.class_name if rule else None
    positive, notes = select_positive_class(model, settings.positive or screened_class)

    def label_scores(part: pd.DataFrame, variance_inflation: float) -> LabelledScores:
        indices = part["row"].to_numpy()
        return LabelledScores(
            data.labels[indices],
            part,
            data.classes,
            groups[indices],
            positive,
            None,
            settings.seed,
            variance_inflation,
        )

    scores = scores.sort_values("row", ignore_index=True)
    test_mask = (scores["set"] == TEST_SPLIT).to_numpy()
    held_out_rows = label_scores(scores, CV_VARIANCE_INFLATION)
    test_scores = add_screening_column(scores[test_mask], rule)
    test_rows = replace(label_scores(test_scores, 1), screened_class=screened_class)
    site = find_site_column(name for name in data.frame if name not in [data.label, *data.attributes])
    columns = _read_columns(data, select_subgroup_columns(data, settings.by))
    masks, subgroup_notes = build_subgroup_masks(columns, groups)
    results = {
        TEST_SPLIT: evaluate_subgroups(test_rows, {}),
        HELD_OUT_SPLIT: evaluate_subgroups(held_out_rows, masks),
    }
    if site is not None:
        site_masks, _ = build_subgroup_masks(_read_columns(data, [site]), groups)
        site_masks.pop(f"{site}={MISSING_LEVEL}", None)
        site_scores, site_notes = score_left_out_sites(data, site_masks, groups, settings, threads)
        notes += site_notes
        if site_scores is not None:
            site_masks = {name: mask[site_scores["row"]] for name, mask in site_masks.items()}
            results[SITE_SPLIT] = evaluate_subgroups(
                label_scores(site_scores, 1), {name: mask for name, mask in site_masks.items() if mask.any()}
            )
    attributes = load_model(get_model_path(model_directory, FINAL_FIT)).attributes
    characteristics = pd.concat(
        [columns.drop(columns=attributes, errors="ignore"), data.frame[attributes]], axis=1
    )
    cohorts = {
        name: Cohort(data.labels[mask], characteristics[mask], groups[mask])
        for name, mask in {DEVELOPMENT_FIT: ~test_mask, TEST_SPLIT: test_mask}.items()
    }
    tables = {
        stem: stack_tables({name: result[key] for name, result in results.items()}, "split")
        for stem, key in {
            "subgroup_metrics": "metrics",
            "subgroups": "subgroups",
            "net_benefit": "net_benefit",
            "calibration_curve": "calibration_curve",
        }.items()
    } | {
        "outcomes": count_outcomes(test_rows),
        "cohorts": build_cohort_table(cohorts),
        "baseline": compare_with_logistic_regression(data, split, held_out_rows, model_directory),
        "validation_notes": pd.DataFrame(
            {"note": [*notes, *subgroup_notes, *([rule.description] if rule else [])]}
        ),
    }
    plots = build_validation_plots(
        results[HELD_OUT_SPLIT] | {"outcomes": tables["outcomes"]},
        held_out_rows,
        f"all {len(scores):,} rows, each scored by a model that was not trained on it",
    )
    return tables, plots


def _read_columns(data: Dataset, names: list[str]) -> pd.DataFrame:
    text = data.frame[[data.label, *(name for name in names if name not in [data.label, *data.attributes])]]
    table = Table(
        Path(data.source), pa.Table.from_pandas(text, preserve_index=False), np.arange(len(text)) + 2
    )
    return read_subgroup_columns(table, names, data.values)


def score_left_out_sites(
    data: Dataset, site_masks: dict[str, np.ndarray], groups: np.ndarray, settings: Settings, threads: int
) -> tuple[pd.DataFrame | None, list[str]]:
    """Score the rows of each of `site_masks` with a model trained on the other rows of `data`.

    Rows that share one of `groups` with the left-out site are not trained on. Returns the scores, or None if no site
    can be left out, and a note on the sites whose complement has too few rows of a class.
    """
    if len(site_masks) < 2:
        return None, []
    fits, skipped_names = {}, []
    for fit_index in range(min(len(site_masks), MAX_SITE_FITS)):
        names = list(site_masks)[fit_index::MAX_SITE_FITS]
        site_mask = np.any([site_masks[name] for name in names], axis=0)
        training_mask = ~np.isin(groups, groups[site_mask])
        group_counts = count_groups_per_class(data.labels[training_mask], groups[training_mask])
        if group_counts.reindex(data.classes, fill_value=0).min() >= MIN_GROUPS_PER_CLASS:
            fits[f"site{fit_index + 1}"] = {"train": training_mask, SITE_SPLIT: site_mask}
        else:
            skipped_names += names
    note = (
        f"Not validated by leaving it out, because the other sites have under {MIN_GROUPS_PER_CLASS} subjects of a "
        f"class: {quote_names(skipped_names, 5)}."
    )
    notes = [note] if skipped_names else []
    if not fits:
        return None, notes
    split = build_split_table(fits)
    with tempfile.TemporaryDirectory() as model_directory:
        train_fits(data, split, KIND, settings, model_directory, threads)
        return score_fits(data, split, KIND, model_directory, threads), notes


def compare_with_logistic_regression(
    data: Dataset, split: pd.DataFrame, rows: LabelledScores, model_directory: str
) -> pd.DataFrame:
    """Return for each `split` the `roc_auc` of `rows`, the `logistic_roc_auc`, and their `difference`, `low`, `high`.

    For each fit of `split`, an untuned logistic regression is trained on the same rows of `data`, and on the attributes
    of that fit's model in `model_directory`.
    """
    baseline = pd.DataFrame(0.0, rows.scores.index, data.classes)
    for fit, scored_rows in rows.scores.groupby("fit")["row"]:
        training_rows = split["row"][(split["fit"] == fit) & (split["set"] == "train")].to_numpy()
        values = data.frame[load_model(get_model_path(model_directory, str(fit))).attributes]
        matrix = encode_one_hot(values, values.iloc[training_rows]).to_numpy()
        pipeline = make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True),
            StandardScaler(),
            LogisticRegression(max_iter=1000),
        ).fit(matrix[training_rows], data.labels[training_rows])
        baseline.loc[scored_rows.index, pipeline.classes_] = pipeline.predict_proba(matrix[scored_rows])
    test_mask, records = (rows.scores["set"] == TEST_SPLIT).to_numpy(), []
    for name, mask, inflation in ((TEST_SPLIT, test_mask, 1), (CV_SPLIT, ~test_mask, CV_VARIANCE_INFLATION)):
        labels, pair = rows.labels[mask], (rows.probabilities[mask], baseline[mask])
        records.append(
            (
                name,
                *(compute_mean_roc_auc(labels, probabilities) for probabilities in pair),
                *estimate_auc_difference(labels, *pair, rows.groups[mask], rows.seed, inflation),
            )
        )
    return pd.DataFrame(
        records, columns=["split", "roc_auc", "logistic_roc_auc", "difference", "low", "high"]
    )
