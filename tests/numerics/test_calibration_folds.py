"""Assignment of rows to calibration folds."""

import numpy as np
import pandas as pd

from srsflow.numerics.folds import assign_calibration_folds


def test_assign_calibration_folds_preserves_groups_and_stratifies_classes():
    groups = np.random.default_rng(0).integers(60, size=500)
    folds = assign_calibration_folds(groups % 3, groups.astype(str), seed=0)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert (pd.crosstab(folds, groups % 3) > 0).all(axis=None)
