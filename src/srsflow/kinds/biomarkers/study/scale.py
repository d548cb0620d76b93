"""Detection of whether a table holds abundances or their logarithms, which fold changes depend on."""

import numpy as np

from srsflow.errors import InputError
from srsflow.preprocessing.abundances import LOG_BASES
from srsflow.tables.dataset import Dataset

MAX_LOG_VALUE = 50  # no instrument reports abundances of 2**50
MIN_LINEAR_SKEW = 1  # the skewness of a log-normal with SD = mean / 3; that of logarithms is about 0
MAX_DECIMAL_EXPONENT = 100  # the square of 10**100 does not overflow a float
MAX_NEGATIVE_FRACTION = 0.25  # of a feature's abundances
# A feature with more zeros may be absent from an entire class, which is a real effect.
MAX_UNDETECTED_FRACTION = 0.35
SCALE_HINT = "Set `scale` to linear, log2, ln or log10."


def resolve_scale(data: Dataset, scale: str) -> tuple[str, list[str]]:
    """Validate `scale` against `data`, or infer it if "auto". Returns the scale and notes on the inference.

    Counts are "linear" here.
    """
    values = data.values.to_numpy()
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    if scale in LOG_BASES:
        magnitudes = np.maximum(maxima, -minima)
        if magnitudes.max() * np.log10(LOG_BASES[scale]) > MAX_DECIMAL_EXPONENT:
            raise InputError(
                f"{data.source}, column '{data.attributes[magnitudes.argmax()]}' reaches {magnitudes.max():g}, "
                f"so it is not on the {scale} scale. Correct `scale`, or ignore the column."
            )
        return scale, []
    # Blank subtraction makes a few abundances negative; centring or a log transform makes many negative.
    negative_fractions = (values < 0).sum(axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    exceeds_limit = negative_fractions.max() > MAX_NEGATIVE_FRACTION
    negative_text = (
        f"column '{data.attributes[negative_fractions.argmax()]}' has many negative values"
        if exceeds_limit
        else ""
    )
    if scale == "counts" and minima.min() < 0:
        raise InputError(
            f"{data.source}, column '{data.attributes[minima.argmin()]}' has negative values, but `scale` is counts."
        )
    if scale == "linear" and negative_text:
        raise InputError(
            f"{data.source}: {negative_text}, which abundances cannot have. If the values are logarithms, set "
            "`scale` to log2, ln or log10. If they are centred or scaled, set it to other."
        )
    if scale != "auto":
        return "linear" if scale == "counts" else scale, []
    if not negative_text and np.median(maxima) > MAX_LOG_VALUE:
        return "linear", []
    if not negative_text and _compute_median_skewness(values) > MIN_LINEAR_SKEW:
        return "linear", [f"The values are small but skewed, so they were taken as not logged. {SCALE_HINT}"]
    return "other", [
        f"The values look logged or scaled ({negative_text or 'they are small and not skewed'}), so no fold change "
        f"was computed. {SCALE_HINT}"
    ]


def find_undetected_zero_columns(logs: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `logs`, (samples, features), in which 0 means "not detected".

    There, 0 is far below all other values, whereas log-transformed counts extend down to 0.
    """
    zero_fractions, detected = (logs == 0).mean(axis=0), np.where(logs == 0, np.nan, logs)
    minima, maxima = np.fmin.reduce(detected), np.fmax.reduce(detected)
    separated_mask = (
        (minima > (maxima - minima) / 2)
        & (np.abs(detected - detected.round()) > 0).any(axis=0)
        & (maxima > minima)
    )
    is_majority = 2 * np.count_nonzero(separated_mask & (zero_fractions > 0)) > np.count_nonzero(
        zero_fractions
    )
    return separated_mask & (zero_fractions <= MAX_UNDETECTED_FRACTION) & is_majority


def _compute_median_skewness(values: np.ndarray) -> float:
    """Return the median skewness over features. Zeros are excluded: they mean "not detected" on either scale."""
    detected = (column[column > 0] for column in values.T[:: max(values.shape[1] // 200, 1)])
    non_constant = (column for column in detected if len(column) > 2 and np.ptp(column) > 0)
    skews = [np.mean(((column - column.mean()) / column.std()) ** 3) for column in non_constant]
    return float(np.median(skews)) if skews else 0
