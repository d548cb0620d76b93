"""Validation of class priors. It has no slow imports, since a config is validated before any job starts."""

from collections.abc import Mapping, Sequence

from srsflow.errors import InputError, quote_names, suggest_name

PRIOR_SUM_TOLERANCE = 1e-3 + 1e-12  # 0.333 three times passes


def validate_priors(priors: Mapping[str, float], classes: Sequence[str]) -> list[float]:
    """Return `priors` in the order of `classes`. Raises InputError unless they are a distribution over them."""
    for name in priors:
        if name not in classes:
            raise InputError(f"The priors name '{name}', not a class. {suggest_name(name, classes)}")
    if missing_classes := [name for name in classes if name not in priors]:
        raise InputError(
            f"The priors need a value for every class, but have none for {quote_names(missing_classes)}."
        )
    values = [float(priors[name]) for name in classes]
    if not all(value >= 0 for value in values):
        raise InputError(f"Priors must be numbers from 0 to 1, not {values}.")
    if abs(sum(values) - 1) > PRIOR_SUM_TOLERANCE:
        raise InputError(f"The priors must sum to 1, and {values} sum to {sum(values):g}.")
    return values
