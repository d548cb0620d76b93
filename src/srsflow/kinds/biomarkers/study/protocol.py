"""The study's splits, and hyperparameter tuning on each split's training samples."""

from ast import literal_eval
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d
from scipy.special import log_softmax

from srsflow.evaluation.splits import (
    assign_cv_folds,
    build_cv_splits,
    count_groups_per_class,
    draw_test_masks,
)
from srsflow.kinds.biomarkers.study.designed_matrix import DesignedMatrix, StudyMatrix
from srsflow.kinds.biomarkers.study.discriminant import DISCRIMINANT, PANEL_SIZES, fit_slope
from srsflow.kinds.biomarkers.study.feature_selection import FeaturePanel
from srsflow.kinds.biomarkers.study.models import BASELINE_PARAMETERS, Hyperparameters
from srsflow.kinds.biomarkers.study.settings import StudySettings
from srsflow.kinds.biomarkers.study.tuning import (
    TuningFold,
    compute_class_auc,
    expand_parameter_grid,
    find_best_candidate,
    score_candidates,
)
from srsflow.utils.seeds import derive_seed

MAIN_SPLIT = 0  # the explained split; the repeats are numbered from 1
# Feature selection runs inside each fold, or once before cross-validation.
NESTED_PROTOCOL, PAPER_PROTOCOL = "inside_folds", "paper"
MIN_PANEL_FOLDS = 5
# Cross-validation is repeated up to this many folds in all: with fewer, noise in the curve selects too small a panel.
PANEL_FIT_COUNT = 20
MAX_CELLS_PER_REPEAT = 800_000  # samples x features x folds: a repeat of a large table has fewer rounds


def build_test_masks(
    matrix: StudyMatrix, split: pd.DataFrame, groups: np.ndarray | None, settings: StudySettings
) -> list[np.ndarray]:
    """Return test masks over the samples of `matrix`: that of the main `split`, then `settings.repeats` random ones.

    Samples with the same code in `groups` stay together.
    """
    main_mask = np.isin(np.arange(len(matrix.labels)), split.loc[split["set"] == "test", "row"])
    test_fraction, seed = settings.test_share, derive_seed(settings.seed, "repeats")
    return [
        main_mask,
        *draw_test_masks(matrix.labels, test_fraction, settings.repeats, groups=groups, seed=seed),
    ]


def derive_model_seed(settings: StudySettings, split: int) -> int:
    """Return the estimator seed for the split number `split`, derived from `settings.seed`."""
    return derive_seed(settings.seed, "models", split)


def prepare_tuning_folds(
    matrix: StudyMatrix,
    rows: np.ndarray,
    groups: np.ndarray | None,
    fold_count: int,
    seed: int,
    panel: FeaturePanel | None = None,
) -> list[TuningFold]:
    """Return up to `fold_count` folds of the samples `rows` of `matrix`, assigned by `groups` and `seed`.

    Each fold selects, imputes and scales on its training part, unless `panel` is given.
    """
    return [
        _build_tuning_fold(matrix, panel or matrix.select_panel(train_rows), train_rows, validation_rows)
        for train_rows, validation_rows in _split_rows(matrix, rows, groups, fold_count, seed)
    ]


def _split_rows(
    matrix: StudyMatrix, rows: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    labels, groups = matrix.labels[rows], None if groups is None else groups[rows]
    fold_count = min(fold_count, count_groups_per_class(labels, groups).min())
    splits = build_cv_splits(assign_cv_folds(labels, fold_count, groups=groups, seed=seed))
    return [(rows[train_indices], rows[validation_indices]) for train_indices, validation_indices in splits]


def _build_tuning_fold(
    matrix: StudyMatrix, panel: FeaturePanel, train_rows: np.ndarray, validation_rows: np.ndarray
) -> TuningFold:
    return TuningFold(
        panel.X[train_rows],
        matrix.labels[train_rows],
        panel.X[validation_rows],
        matrix.labels[validation_rows],
    )


def choose_panel_size(
    matrix: DesignedMatrix,
    rows: np.ndarray,
    groups: np.ndarray | None,
    fold_count: int,
    seed: int,
    fit_count: int = PANEL_FIT_COUNT,
) -> tuple[pd.DataFrame, list[TuningFold]]:
    """Cross-validate panels of each size within the samples `rows` of `matrix`, folded by `groups` and `seed`.

    Returns rows of the tuning table, in which the `tuned` one is the smallest panel within one standard error of the
    best, and the first round's folds, up to `fold_count`, with panels of that size. There are about `fit_count`
    folds in all rounds.
    """
    max_size = min(matrix.thresholds.max_features, len(matrix.retained))
    sizes = [*(size for size in PANEL_SIZES if size < max_size), max_size]
    splits = _split_rows(matrix, rows, groups, fold_count, seed)
    fold_count = len(splits)
    for round_index in range(1, fit_count // fold_count):
        splits += _split_rows(matrix, rows, groups, fold_count, derive_seed(seed, round_index))
    paths = [matrix.fit_path(train_rows, sizes) for train_rows, _ in splits]
    max_candidate_count = max(len(path.candidates.column_indices) for path in paths)
    sizes = sizes[: np.searchsorted(sizes, max_candidate_count) + 1]
    scores = [
        np.array(
            [path.discriminants[size].compute_scores(path.candidates.X[validation_rows]) for size in sizes]
        )
        for path, (_, validation_rows) in zip(paths, splits, strict=True)
    ]
    labels = [matrix.labels[validation_rows] for _, validation_rows in splits]
    areas = np.column_stack(
        [compute_class_auc(y, log_softmax(score, axis=2)) for y, score in zip(labels, scores, strict=True)]
    )
    areas = areas[:, ~np.isnan(areas).any(axis=0)]
    selected_index, smoothed_areas, standard_errors = apply_one_standard_error_rule(areas)
    parameters: list[Hyperparameters] = [{"feature_count": size} for size in sizes]
    parameters[selected_index]["slope"] = fit_slope(
        np.vstack([score[selected_index] for score in scores]), np.concatenate(labels)
    )
    roles = np.where(np.arange(len(sizes)) == selected_index, "tuned", "candidate")
    folds = [
        _build_tuning_fold(matrix, path.get_panel(sizes[selected_index]), *split_rows)
        for path, split_rows in zip(paths[:fold_count], splits, strict=False)
    ]
    table = _tabulate_scores(DISCRIMINANT, roles, parameters, areas)
    return table.assign(smoothed_roc_auc=smoothed_areas, standard_error=standard_errors), folds


def apply_one_standard_error_rule(areas: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Select the first row of `areas`, (ascending sizes, folds), that is within one standard error of the best.

    Each size but the smallest is averaged with its neighbours, with weights 1, 2, 1. Returns the selected index, the
    smoothed means, and the standard errors of their differences from the best, paired by fold.
    """
    smoothed = convolve1d(areas, [0.25, 0.5, 0.25], axis=0, mode="nearest")
    smoothed[0] = areas[0]
    differences = smoothed[find_best_candidate(smoothed)] - smoothed
    standard_errors = differences.std(axis=1) / np.sqrt(max(areas.shape[1] - 1, 1))
    selected_index = int(np.argmax(differences.mean(axis=1) <= standard_errors + 1e-12))
    return selected_index, smoothed.mean(axis=1), standard_errors


def _tabulate_scores(
    family: str, roles: np.ndarray, candidates: list[Hyperparameters], areas: np.ndarray
) -> pd.DataFrame:
    columns = {"family": family, "role": roles, "parameters": list(map(repr, candidates))}
    return pd.DataFrame(
        columns
        | {"roc_auc": np.nanmean(areas, axis=1), "sd": np.nanstd(areas, axis=1), "folds": areas.shape[1]}
    )


def tune_hyperparameters(
    matrix: StudyMatrix,
    test_masks: list[np.ndarray],
    groups: np.ndarray | None,
    settings: StudySettings,
    threads: int,
) -> pd.DataFrame:
    """Return the cross-validated ROC AUC of each candidate in `settings.grids`; `role` marks the baseline and the best.

    Each split of `test_masks` is tuned on its training samples of `matrix`, folded by `groups`, in `threads` threads.
    """
    searches = [(split, NESTED_PROTOCOL) for split in range(len(test_masks))]
    if settings.method == "paper":
        searches.insert(1, (MAIN_SPLIT, PAPER_PROTOCOL))
    parts, grids = {}, asdict(settings.grids)
    for split, protocol in searches:
        rows, seed = np.flatnonzero(~test_masks[split]), derive_seed(settings.seed, "folds", split)
        fold_count = settings.folds if split == MAIN_SPLIT else settings.repeat_folds
        tables, folds = [], list[TuningFold]()
        if isinstance(matrix, DesignedMatrix):
            affordable_count = (
                PANEL_FIT_COUNT if split == MAIN_SPLIT else MAX_CELLS_PER_REPEAT // matrix.logs.size
            )
            size_table, folds = choose_panel_size(
                matrix,
                rows,
                groups,
                max(fold_count, MIN_PANEL_FOLDS),
                seed,
                min(affordable_count, PANEL_FIT_COUNT),
            )
            tables, folds = [size_table], folds[:fold_count]
        elif fold_count:
            panel = matrix.select_panel(rows) if protocol == PAPER_PROTOCOL else None
            folds = prepare_tuning_folds(matrix, rows, groups, fold_count, seed, panel)
        for family, baseline in BASELINE_PARAMETERS.items() if folds else ():
            grid, model_seed = expand_parameter_grid(grids[family]), derive_model_seed(settings, split)
            candidates = [*grid, baseline] if split == MAIN_SPLIT else grid
            areas = score_candidates(family, candidates, folds, model_seed, threads, settings.method)
            roles = np.where(np.arange(len(candidates)) < len(grid), "candidate", "baseline")
            roles[find_best_candidate(areas[: len(grid)])] = "tuned"
            tables.append(_tabulate_scores(family, roles, candidates, areas))
        if tables:
            parts[split, protocol] = pd.concat(tables)
    return (
        pd.concat(parts, names=["split", "protocol"])
        .reset_index(["split", "protocol"])
        .reset_index(drop=True)
    )


def get_tuned_parameters(tuning: pd.DataFrame) -> dict[tuple[int, str, str], Hyperparameters]:
    """Return all hyperparameters of each best candidate in `tuning`, keyed by (split, protocol, family)."""
    tuned_rows = tuning.loc[
        tuning["role"] == "tuned", ["split", "protocol", "family", "parameters"]
    ].to_numpy()
    return {
        (split, protocol, family): BASELINE_PARAMETERS.get(family, {}) | literal_eval(text)
        for split, protocol, family, text in tuned_rows
    }
