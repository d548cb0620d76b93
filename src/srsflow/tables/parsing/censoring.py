"""Censored values such as <10, < LOD and >2000, which are low or high, not missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.tables.parsing.numbers import NUMBER_PATTERN, compute_missing_mask, stack_columns

BELOW, ABOVE = "below", "above"
TAIL_RANK = 5  # of the order statistics, from each end, that the substitutes are computed from
SUBSTITUTION_DESCRIPTIONS = {
    BELOW: "'<10' counts as 5, and '<LOD' as about half the lowest values in training",
    ABOVE: "'>2000' counts as 2000, and '>ULOQ' as about the highest values in training",
}

_INEQUALITY_SIGNS = {
    BELOW: "[<\uff1c]=?|=<|[≤≦]",
    ABOVE: "[>\uff1e]=?|=>|[≥≧]",
}  # including CJK full-width forms
_LIMIT_NAME = r"(the )?([lu]?lo[dq]|[lmu]?[dq]l|(detection |quantification )?(limit|range).*|detection)"
_UNSTATED_LIMIT_PATTERNS = {
    BELOW: rf"({_INEQUALITY_SIGNS[BELOW]})[ \xa0]*[a-z][^>]*|below {_LIMIT_NAME}|b(dl|ld|lq|ql|l?lo[dq])|oor ?<"
    "|not detected|undetect(ed|able)",
    ABOVE: rf"({_INEQUALITY_SIGNS[ABOVE]})[ \xa0]*[a-z].*|above {_LIMIT_NAME}|a(lq|ql|u?loq)|oor ?>",
}
UNSTATED_LIMIT_PATTERN = rf"(?i)^\s*({_UNSTATED_LIMIT_PATTERNS[BELOW]}|{_UNSTATED_LIMIT_PATTERNS[ABOVE]})\s*$"
INEQUALITY_PATTERN = rf"^\s*({_INEQUALITY_SIGNS[BELOW]}|{_INEQUALITY_SIGNS[ABOVE]})\s*"
# Also matches 1 200 and <0.5.
VALUE_PATTERN = (
    rf"({INEQUALITY_PATTERN}|^\s*){NUMBER_PATTERN}([\s'\x{{a0}}\x{{202f}}\x{{2019}}]\d[\d.,]*)*\s*$"
)


class CensoredCells(NamedTuple):
    cells: pa.Table  # a censored cell is replaced by its limit, or is empty if it states none
    masks_by_side: dict[str, np.ndarray]  # masks of shape (rows, columns)


def split_censored_cells(cells: pa.Table, missing: list[str]) -> CensoredCells:
    """Separate the inequality signs of `cells` from their limits. Tokens in `missing` are not censored."""
    text = stack_columns(cells)
    observed_mask, masks_by_side = pc.invert(compute_missing_mask(text, missing)), {}
    for side in (BELOW, ABOVE):
        stated_mask = pc.and_(
            observed_mask,
            pc.match_substring_regex(text, rf"^\s*({_INEQUALITY_SIGNS[side]})\s*[-\x{{2212}}.,]?\d"),
        )
        unstated_mask = pc.and_(
            observed_mask, pc.match_substring_regex(text, rf"(?i)^\s*({_UNSTATED_LIMIT_PATTERNS[side]})\s*$")
        )
        text = pc.if_else(
            unstated_mask,
            "",
            pc.if_else(stated_mask, pc.replace_substring_regex(text, INEQUALITY_PATTERN, ""), text),
        )
        masks_by_side[side] = pc.or_(stated_mask, unstated_mask).to_numpy().reshape(cells.num_columns, -1).T
    columns = [text.slice(index * cells.num_rows, cells.num_rows) for index in range(cells.num_columns)]
    return CensoredCells(pa.table(columns, names=cells.column_names), masks_by_side)


def impute_censored_values(
    stated_limits: np.ndarray, side: str, column_limits: Sequence[float]
) -> np.ndarray:
    """Return the substitutes of cells censored on `side` (BELOW or ABOVE) at `stated_limits`.

    Where a limit is NaN, the substitute is from `column_limits`, the pair from `estimate_column_limits`.
    """
    if side == ABOVE:
        return np.where(np.isnan(stated_limits), column_limits[1], stated_limits)
    return np.where(
        np.isnan(stated_limits),
        column_limits[0],
        np.where(stated_limits > 0, stated_limits / 2, stated_limits),
    )


@np.errstate(over="ignore", invalid="ignore")  # training rejects values that overflow
def estimate_column_limits(values: np.ndarray) -> np.ndarray:
    """Return the substitutes for cells below and above an unstated limit, of shape (columns, 2).

    `values` is (rows, columns), with NaN for missing. The result is stored in a shareable model file, so it is
    independent of the most extreme rows: it is extrapolated from the values of rank TAIL_RANK from each end (down
    to rank 2 with fewer than 20 values), and rounded outwards. The lower substitute of a positive column is half
    that value, but at most one trimmed range below it, for values far from zero such as logarithms.
    """
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    ranks = np.minimum(np.clip(counts // 4, 2, TAIL_RANK), (counts + 1) // 2)
    lower, upper = np.take_along_axis(np.sort(values, axis=0), np.stack([ranks - 1, counts - ranks]), axis=0)
    trimmed_range = np.where(upper > lower, upper - lower, 1)
    # Approximately the distance from that order statistic to the extreme of a Gaussian sample.
    margin = 1.5 * np.sqrt(ranks / counts) * trimmed_range
    low = np.select(
        [lower > 0, lower < 0], [np.maximum(lower / 2, lower - trimmed_range), lower - margin], lower
    )
    step = 10 ** np.floor(np.log10(trimmed_range))
    low_step = np.minimum(step, 10 ** np.floor(np.log10(np.where(low > 0, low, np.inf))))
    return np.column_stack([np.floor(low / low_step) * low_step, np.ceil((upper + margin) / step) * step])
