"""An ensemble as named arrays, for the model file and the calibration file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srsflow.errors import InputError
from srsflow.model.ensemble.boosting import LEAF_COUNT, TREE_DEPTH, SymmetricTrees
from srsflow.model.ensemble.classifier import MEMBER_NAMES, StackedEnsemble, StackingWeights
from srsflow.model.ensemble.design_matrix import DesignMatrixEncoder
from srsflow.model.ensemble.kernel import KernelRegression
from srsflow.model.ensemble.logistic import RidgeLogisticRegression
from srsflow.model.ensemble.logits import count_outputs
from srsflow.model.swifr.aode import Aode

INTEGER_ARRAY_KEYS = ("design.attribute", "design.level", "trees.columns")


def serialize_ensemble(ensemble: StackedEnsemble) -> dict[str, np.ndarray]:
    """Return the arrays of `ensemble`. The keys are part of the file format; the fingerprint depends on their order."""
    arrays = {
        "design.attribute": ensemble.design.attribute_indices,
        "design.level": ensemble.design.level_indices,
        "design.centre": ensemble.design.centre,
        "design.width": ensemble.design.width,
        "design.mean": ensemble.design.mean,
        "design.scale": ensemble.design.scale,
        "design.precision": ensemble.design.precision,
        "logistic.intercepts": ensemble.logistic.intercepts,
        "logistic.weights": ensemble.logistic.weights,
        "logistic.products": ensemble.logistic.interaction_weights,
        "trees.start": ensemble.trees.initial_logits,
        "trees.columns": ensemble.trees.split_columns,
        "trees.cuts": ensemble.trees.split_thresholds,
        "trees.leaves": ensemble.trees.leaf_values,
        "trees.shares": ensemble.trees.right_child_fractions,
        "mix.frequencies": ensemble.stacking.class_frequencies,
        "mix.offsets": ensemble.stacking.offsets,
        "mix.weights": ensemble.stacking.weights,
        "mix.usual_gaps": ensemble.stacking.training_missing_fraction,
    }
    if (kernel := ensemble.kernel) is not None:
        arrays |= {
            "kernel.gamma": kernel.gamma,
            "kernel.centres": kernel.centres,
            "kernel.intercepts": kernel.intercepts,
            "kernel.weights": kernel.weights,
        }
    return arrays


def deserialize_ensemble(stored_arrays: Mapping[str, Any], aode: Aode, prefix: str = "") -> StackedEnsemble:
    """Build the ensemble of `aode` from the keys of `stored_arrays` that start with `prefix`.

    It validates shapes and indices, since the kernels do no bounds checking.
    """
    class_count, output_count = aode.class_count, count_outputs(aode.class_count)
    column_count, tree_count = (
        len(stored_arrays[f"{prefix}design.attribute"]),
        len(stored_arrays[f"{prefix}trees.columns"]),
    )
    has_kernel = f"{prefix}kernel.centres" in stored_arrays
    shapes = {
        "design.attribute": (column_count,),
        "design.level": (column_count,),
        "design.centre": (column_count,),
        "design.width": (column_count,),
        "design.mean": (column_count,),
        "design.scale": (column_count,),
        "design.precision": (column_count, column_count)
        if np.size(stored_arrays[f"{prefix}design.precision"])
        else (0, 0),
        "logistic.intercepts": (output_count,),
        "logistic.weights": (output_count, column_count),
        "logistic.products": (output_count, column_count, column_count)
        if np.size(stored_arrays[f"{prefix}logistic.products"])
        else (output_count, 0, 0),
        "trees.start": (output_count,),
        "trees.columns": (tree_count, TREE_DEPTH),
        "trees.cuts": (tree_count, TREE_DEPTH),
        "trees.leaves": (tree_count, output_count, LEAF_COUNT),
        "trees.shares": (tree_count, LEAF_COUNT - 1),
        "mix.frequencies": (class_count,),
        "mix.offsets": (2, class_count),
        "mix.weights": (2, len(MEMBER_NAMES) - (not has_kernel)),
        "mix.usual_gaps": (),
    }
    if has_kernel:
        centre_count = len(stored_arrays[f"{prefix}kernel.centres"])
        shapes |= {
            "kernel.gamma": (),
            "kernel.centres": (centre_count, column_count),
            "kernel.intercepts": (output_count,),
            "kernel.weights": (output_count, centre_count),
        }
    arrays = {
        name: np.array(
            stored_arrays[prefix + name], np.int64 if name in INTEGER_ARRAY_KEYS else np.float64
        ).reshape(shape)
        for name, shape in shapes.items()
    }
    index_bounds = {"design.attribute": aode.attribute_count, "trees.columns": column_count}
    for name, array in arrays.items():
        is_out_of_range = name in index_bounds and not ((array >= 0) & (array < index_bounds[name])).all()
        must_be_positive = name in ("design.width", "design.scale", "mix.frequencies", "kernel.gamma")
        if is_out_of_range or not np.isfinite(array).all() or (must_be_positive and (array <= 0).any()):
            raise InputError(
                f"the array '{name}' under `pool` has a value that is out of range or not finite."
            )
    return StackedEnsemble(
        aode,
        DesignMatrixEncoder(
            attribute_indices=arrays["design.attribute"],
            level_indices=arrays["design.level"],
            centre=arrays["design.centre"],
            width=arrays["design.width"],
            mean=arrays["design.mean"],
            scale=arrays["design.scale"],
            precision=arrays["design.precision"],
        ),
        RidgeLogisticRegression(
            intercepts=arrays["logistic.intercepts"],
            weights=arrays["logistic.weights"],
            interaction_weights=arrays["logistic.products"],
        ),
        SymmetricTrees(
            initial_logits=arrays["trees.start"],
            split_columns=arrays["trees.columns"],
            split_thresholds=arrays["trees.cuts"],
            leaf_values=arrays["trees.leaves"],
            right_child_fractions=arrays["trees.shares"],
        ),
        KernelRegression(
            gamma=arrays["kernel.gamma"],
            centres=arrays["kernel.centres"],
            intercepts=arrays["kernel.intercepts"],
            weights=arrays["kernel.weights"],
        )
        if has_kernel
        else None,
        StackingWeights(
            class_frequencies=arrays["mix.frequencies"],
            offsets=arrays["mix.offsets"],
            weights=arrays["mix.weights"],
            training_missing_fraction=arrays["mix.usual_gaps"],
        ),
    )
