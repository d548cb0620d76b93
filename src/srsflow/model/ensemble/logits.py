"""Logits of shape (outputs, rows). Two classes have one output: the log odds of the second."""

import numpy as np


def count_outputs(class_count: int) -> int:
    """Return the number of logits for `class_count` classes."""
    return 1 if class_count == 2 else class_count


def expand_to_classes(outputs: np.ndarray, class_count: int) -> np.ndarray:
    """Return `outputs` with `class_count` entries on axis 0, prepending zeros for a binary model."""
    return outputs if len(outputs) == class_count else np.concatenate([np.zeros_like(outputs), outputs])


def compute_log_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the log softmax of `logits` along axis 0."""
    shifted_logits = logits - logits.max(axis=0)
    return shifted_logits - np.log(np.exp(shifted_logits).sum(axis=0))


def compute_prior_logits(frequencies: np.ndarray) -> np.ndarray:
    """Return the logits, of shape (outputs,), that predict the class `frequencies`."""
    log_frequencies = np.log(frequencies)
    return log_frequencies[1:] - log_frequencies[0] if len(log_frequencies) == 2 else log_frequencies
