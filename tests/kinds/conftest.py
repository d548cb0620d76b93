from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from srsflow.evaluation.leakage import validate_split
from srsflow.kinds.common.settings import load_settings_class
from srsflow.kinds.common.training import score_fits, train_fits
from srsflow.tables.dataset import Dataset


@pytest.fixture(scope="session")
def make_kind_settings():
    def build_settings(kind, **changes):
        name = kind.__name__.split(".")[2]
        return load_settings_class(name)(kind=name, table="unused", label="y", seed=1, **changes)

    return build_settings


@pytest.fixture(scope="session")
def make_gaussian_dataset():
    def build_dataset(sizes, column_count, shift=0.0, missing=0.0, seed=0):
        """Return Gaussian noise, with the means of the first two columns `shift` apart between classes."""
        rng, code = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
        values = rng.normal(size=(len(code), column_count))
        values[:, :2] += shift * code[:, np.newaxis]
        frame = pd.DataFrame(values).add_prefix("x").mask(rng.random(values.shape) < missing)
        classes = [f"c{c}" for c in range(len(sizes))]
        return Dataset(frame.assign(y=np.array(classes)[code]), list(frame), "y", classes, source="t.csv")

    return build_dataset


@pytest.fixture(scope="session")
def fit_kind():
    def train_and_score(kind, data, settings, directory):
        split = kind.split_dataset(data, settings, settings.seed)
        validate_split(data, split)
        train_fits(data, split, kind.KIND, settings, directory, 1)
        return split, score_fits(data, split, kind.KIND, directory, 1)

    return train_and_score


@pytest.fixture(scope="session")
def categorise_attributes():
    def convert_columns(data):
        """Return `data` with its two informative columns as categories, in an uninformative level order."""
        coded = {
            name: pd.qcut(data.frame[name], 4, list("bdac")).cat.reorder_categories(list("abcd"))
            for name in ("x0", "x1")
        }
        return replace(data, frame=data.frame.assign(**coded))

    return convert_columns
