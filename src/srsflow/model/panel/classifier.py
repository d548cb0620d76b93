"""A biomarker panel: a few log-transformed, standardised features, and trees that predict the class from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srsflow.model.interface import ClassScores, ScoringOptions, ShapleyExplanation, compute_posterior
from srsflow.model.panel.trees import TreeEnsemble, expand_probability
from srsflow.model.swifr.aode import Aode
from srsflow.preprocessing.abundances import SCALES
from srsflow.preprocessing.correction import SampleCorrection
from srsflow.preprocessing.scaling import FeatureScaler

MIN_PROBABILITY = 1e-300  # a unanimous forest predicts 0, whose logarithm is infinite


@dataclass(frozen=True)
class PanelClassifier:
    """A `Classifier` whose trees predict the class and whose mixtures give typicality. Both take scaled values."""

    density: Aode
    scaler: FeatureScaler
    trees: TreeEnsemble
    class_frequencies: np.ndarray  # of the training samples: the priors implicit in the trees' probabilities
    # For each training sample, from trees whose features were selected without it. Not written to the model file.
    out_of_fold_probability: np.ndarray | None = None
    correction: SampleCorrection | None = None  # of raw samples, before `scaler`

    def compute_scores(
        self, values: np.ndarray, formula: str = "exact", threads: int | None = 1
    ) -> ClassScores:
        """Return SWIF(r)'s scores of `values` under `formula`, with the trees' log-likelihood, using `threads`."""
        probability = expand_probability(
            self.trees.predict_probability(self.scaler.impute_missing_values(values))
        )
        probability[np.isnan(values).all(axis=1)] = self.class_frequencies  # an empty row gets the priors
        return self.density.compute_scores(values, formula, threads)._replace(
            log_likelihood=self.convert_to_log_likelihood(probability)
        )

    def convert_to_log_likelihood(self, probability: np.ndarray) -> np.ndarray:
        """Convert `probability`, as `trees` predict it, to log-likelihoods of shape (classes, rows)."""
        probability = expand_probability(probability)
        # A tied vote predicts the earlier class, regardless of rounding in the logarithms.
        is_tied = (probability == probability.max(axis=1, keepdims=True)).cumsum(axis=1) > 1
        return np.log(np.maximum(probability - 1e-14 * is_tied, MIN_PROBABILITY) / self.class_frequencies).T

    def explain_prediction(
        self, values: np.ndarray, priors: np.ndarray, options: ScoringOptions, threads: int | None = 1
    ) -> ShapleyExplanation:
        """Return Tree SHAP of `values` in `trees.unit`, for the positive class of two or else the predicted class.

        `priors` determine the predicted class. `options` and `threads` belong to the protocol and are unused.
        """
        imputed, rows = self.scaler.impute_missing_values(values), np.arange(len(values))
        output, contributions = self.trees.compute_output(imputed), self.trees.compute_shapley_values(imputed)
        if output.ndim == 1:
            return ShapleyExplanation(
                np.full(len(rows), self.trees.base_value), output, contributions, 0.0 * rows
            )
        log_likelihood = self.convert_to_log_likelihood(self.trees.predict_probability(imputed))
        predicted = compute_posterior(log_likelihood, priors).argmax(axis=0)
        return ShapleyExplanation(
            self.trees.base_value[predicted],
            output[rows, predicted],
            contributions[rows, :, predicted],
            0.0 * rows,
        )

    def describe_shap_unit(self, classes: list[str]) -> str:
        """Return the unit of `explain_prediction` for the model's `classes`, such as "log odds of case"."""
        return f"{self.trees.unit} of {classes[1] if len(classes) == 2 else 'the predicted class'}"

    def to_json(self) -> dict[str, Any]:
        """Return the value of the key `panel` of a model file."""
        scaling = {
            "scale": self.scaler.input_scale,
            "floor": None if self.scaler.zero_replacement is None else self.scaler.zero_replacement.tolist(),
            "mean": self.scaler.mean.tolist(),
            "sd": self.scaler.standard_deviation.tolist(),
            "fill": self.scaler.fill_values.tolist(),
        }
        frequencies = self.class_frequencies.tolist()
        return {
            **(
                {"positive_share": frequencies[1]} if len(frequencies) == 2 else {"class_shares": frequencies}
            ),
            "scaling": scaling,
            **self.trees.to_json(),
            **({"correction": self.correction.to_dict()} if self.correction else {}),
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any], density: Aode, class_count: int, feature_count: int) -> Self:
        """Build a panel from `density` and the JSON `entry`, validated against `class_count` and `feature_count`."""
        scale = entry["scaling"]["scale"]
        frequencies = np.array(
            entry.get("class_shares") or [1 - entry["positive_share"], entry["positive_share"]], float
        )
        names = ["mean", "sd", "fill"] if scale == "other" else ["floor", "mean", "sd", "fill"]
        arrays = {name: np.array(entry["scaling"][name], float) for name in names}
        is_complete = all(
            array.shape == (feature_count,) and np.isfinite(array).all() for array in arrays.values()
        )
        is_positive = all((arrays[name] > 0).all() for name in ("floor", "sd") if name in arrays)
        has_frequencies = frequencies.shape == (class_count,) and (frequencies > 0).all()
        if not (is_complete and is_positive and scale in SCALES and has_frequencies):
            raise ValueError(
                f"its panel needs a scale among {list(SCALES)}, a positive share for each class, and "
                "valid scaling values for each feature."
            )
        scaler = FeatureScaler(scale, arrays.get("floor"), arrays["mean"], arrays["sd"], arrays["fill"])
        trees = TreeEnsemble.from_json(entry, feature_count, class_count)
        correction = SampleCorrection.from_dict(entry["correction"]) if "correction" in entry else None
        return cls(density, scaler, trees, frequencies, correction=correction)
