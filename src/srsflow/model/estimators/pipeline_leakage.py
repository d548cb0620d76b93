"""Detection of supervised steps that precede an estimator in a scikit-learn Pipeline.

Such a step has seen the labels of the rows that the estimator holds out, so their error rate is too low. The
estimator's input cannot show this: columns that were selected from noise resemble weak predictors.
"""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

from srsflow.preprocessing.relevance import compute_relevance

# The probability that any column of noise is as relevant as the least relevant selected column.
MAX_NOISE_PROBABILITY = 0.01


def find_leaking_step(values: pd.DataFrame, labels: np.ndarray) -> str | None:
    """Return the class name of a step of the calling Pipeline that leaked `labels` into `values`, or None.

    `values` is the step's output, of shape (rows, columns). A selector does not leak if it retained every column,
    or only columns that are too relevant to be noise.
    """
    steps = _list_preceding_steps()
    supervised_steps = [step for step in steps if _is_supervised(step)]
    if not supervised_steps:
        return None
    if all(isinstance(step, SelectorMixin) for step in supervised_steps):
        if all(hasattr(step, "n_features_in_") and step.get_support().all() for step in supervised_steps):
            return None
        candidate_count = max(values.shape[1], *(getattr(step, "n_features_in_", 0) for step in steps))
        relevance = compute_relevance(values.select_dtypes("number"), labels)
        p_value = chdtrc(len(set(labels)) - 1, relevance.min(initial=np.inf))
        if p_value * candidate_count < MAX_NOISE_PROBABILITY:
            return None
    return type(supervised_steps[0]).__name__


def _list_preceding_steps() -> list[Any]:
    """Return the transformers, also nested ones, of the Pipelines whose `fit` is on the call stack.

    scikit-learn gives a step no reference to its Pipeline.
    """
    steps, frame = list[Any](), inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "fit" and isinstance(pipeline := frame.f_locals.get("self"), Pipeline):
            steps += pipeline[:-1].get_params().values()
    return [step for step in steps if isinstance(step, BaseEstimator) and hasattr(step, "transform")]


def _is_supervised(step: BaseEstimator) -> bool:
    # TargetEncoder cross-fits. A selector's tags do not say whether it uses the labels.
    if isinstance(step, VarianceThreshold | TargetEncoder):
        return False
    return isinstance(step, SelectorMixin) or get_tags(step).target_tags.required
