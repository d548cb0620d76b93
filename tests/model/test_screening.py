from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.model.screening import ScreeningRule, add_screening_column
from srsflow.model.training import train_model


def draw_rows(row_count, rng):
    ill_mask = np.arange(row_count) % 4 == 0
    values = pd.DataFrame(rng.normal(size=(row_count, 2)) + ill_mask[:, np.newaxis], columns=["x", "y"])
    return values, np.where(ill_mask, "ill", "well").astype(object)


def test_threshold_reaches_sensitivity_on_new_rows():
    rng, sensitivities = np.random.default_rng(0), []
    new_values, new_labels = draw_rows(4000, rng)
    for _ in range(20):
        model = train_model(*draw_rows(400, rng), classifier="swifr", max_components=1)
        scores = model.score_table(new_values[new_labels == "ill"], assess_trust=False)
        sensitivities.append(
            add_screening_column(scores, ScreeningRule.fit(model, {"ill": 0.9}))["screen_positive"].mean()
        )
    assert np.mean(np.array(sensitivities) >= 0.9) >= 0.75
    assert 0.9 < np.mean(sensitivities) < 0.96


def test_row_without_values_is_not_screened_and_calibration_is_required():
    model = train_model(*draw_rows(200, np.random.default_rng(0)), classifier="swifr", max_components=1)
    scores = model.score_table(pd.DataFrame({"x": [3, -3, np.nan], "y": [3, -3, np.nan]}))
    column = add_screening_column(scores, ScreeningRule.fit(model, {"ill": 0.8}))["screen_positive"]
    assert column.tolist() == [True, False, pd.NA]
    with pytest.raises(InputError, match="requires held-out training rows"):
        ScreeningRule.fit(replace(model, calibration_set=None), {"ill": 0.8})
