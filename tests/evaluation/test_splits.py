import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.evaluation.splits import assign_cv_folds, draw_test_masks, hold_out


def test_hold_out_and_folds_are_stratified():
    labels = np.repeat(["a", "b", "c"], [70, 200, 2])
    assert pd.Series(labels[hold_out(labels, 0.5, seed=1)]).value_counts().to_dict() == {
        "a": 35,
        "b": 100,
        "c": 1,
    }
    counts = pd.crosstab(assign_cv_folds(labels, 5, seed=1), labels)
    assert (counts.max() - counts.min() <= 1).all()


@pytest.mark.parametrize("seed", range(20))
def test_splits_keep_groups_intact_and_all_classes_in_both_sets(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(40), rng.geometric(0.2, 40))
    labels = np.where(rng.random(len(groups)) < 0.1, 3, groups % 3)
    test_mask = hold_out(labels, 0.25, groups=groups, seed=seed)
    assert not set(groups[test_mask]) & set(groups[~test_mask])
    assert set(labels[test_mask]) == set(labels[~test_mask])
    assert 0.15 < test_mask.mean() < 0.4
    assert (
        pd.Series(assign_cv_folds(labels, 5, groups=groups, seed=seed)).groupby(groups).nunique() == 1
    ).all()


def test_draw_test_masks_are_distinct_and_independent_of_repeat_count():
    labels = np.arange(40) % 2
    two_masks, four_masks = (draw_test_masks(labels, 0.5, repeat_count, seed=3) for repeat_count in (2, 4))
    assert np.array_equal(two_masks, four_masks[:2])
    assert len({mask.tobytes() for mask in four_masks}) == 4


def test_hold_out_rejects_class_with_one_group():
    with pytest.raises(InputError, match="'b' lies within one group"):
        hold_out(np.array(list("aabb")), 0.5, groups=np.array([1, 2, 3, 3]), seed=0)
