"""Standardisation within bins of derived allele frequency, against sums that can be saved and pooled."""

import json
import logging
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.tables.statistics_mode import DEFAULT_MODE, detect_non_default_mode, format_mode
from srsflow.utils.files import StrPath, write_atomically

DEFAULT_BIN_COUNT = 100
MIN_SITES_PER_BIN = 20
FORMAT_VERSION = 1
# Sums are in fixed point: an integer part and two digits in this base. Integer addition is exact, so the
# result is independent of the order and batching of the sites.
FIXED_POINT_BASE = 2.0**30
FIXED_POINT_DIGITS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scale:
    """For each statistic and bin: the count of defined scores, their sum and their sum of squares."""

    sums: dict[str, np.ndarray] = field(default_factory=dict)  # (bins, 1 + 2 * FIXED_POINT_DIGITS)
    provenance: dict[str, Any] = field(default_factory=dict)  # settings and sample sizes, if recorded

    @classmethod
    def of(cls, sites: Any, bins: int = DEFAULT_BIN_COUNT) -> Scale:
        """Return the scale of `sites`, a DataFrame or dict with `daf` and statistics, in `bins` frequency bins."""
        sums = {}
        for name in (name for name in STATISTICS if name in sites):
            values = np.asarray(sites[name], float)
            defined = np.isfinite(values)
            values, bin_count = values[defined], bins if STATISTICS[name].is_binned_by_frequency else 1
            index = _compute_bin_indices(np.asarray(sites["daf"])[defined], bin_count)
            sums[name] = np.zeros((bin_count, 1 + 2 * FIXED_POINT_DIGITS), np.int64)
            for column, terms in enumerate(
                [np.ones_like(index), *_convert_to_fixed_point(values), *_convert_to_fixed_point(values**2)]
            ):
                np.add.at(sums[name][:, column], index, terms)
        return cls(sums, {"mode": mode} if (mode := detect_non_default_mode(sites.get("mode", ()))) else {})

    def __add__(self, other: Scale) -> Scale:
        if self.sums and other.sums:
            self.validate_mode(other.provenance.get("mode", DEFAULT_MODE), "One scale")
        return Scale(
            self.sums | {name: sums + self.sums.get(name, 0) for name, sums in other.sums.items()},
            self.provenance | other.provenance,
        )

    @classmethod
    def pool_scales(cls, scales: Iterable[Scale]) -> Scale:
        """Return the sum of `scales`."""
        return reduce(operator.add, scales, cls())

    def standardise(self, sites: Any) -> dict[str, np.ndarray]:
        """The columns `<name>_z`, for the statistics that both this scale and `sites` have."""
        columns = {}
        if hasattr(sites, "columns") and len(sites):  # only a whole table would have the column of its mode
            self.validate_mode(detect_non_default_mode(sites.get("mode", ())) or DEFAULT_MODE, "The scale")
        for name in (name for name in STATISTICS if name in self.sums and name in sites):
            mean, deviation = self._moments[name]
            index = _compute_bin_indices(np.asarray(sites["daf"]), len(mean))
            columns[f"{name}_z"] = (np.asarray(sites[name], float) - mean[index]) / deviation[index]
        return columns

    @cached_property
    def _moments(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {name: self.compute_moments(name) for name in self.sums}

    def compute_moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of `name`, each of shape (bins,); NaN if all scores are equal.

        A bin with too few sites or zero variance is widened symmetrically until it has neither.
        """
        bins = np.arange(len(self.sums[name]))
        cumulative = np.cumsum(np.pad(self.sums[name], [(1, 0), (0, 0)]), axis=0)
        mean, deviation = np.full((2, len(bins)), np.nan)
        for radius in bins:
            sums = (
                cumulative[np.minimum(bins + radius + 1, len(bins))]
                - cumulative[np.maximum(bins - radius, 0)]
            )
            count = np.maximum(sums[:, 0], 1)
            total, squares = (
                (
                    sums[:, 1:].reshape(-1, 2, FIXED_POINT_DIGITS)
                    / FIXED_POINT_BASE ** np.arange(FIXED_POINT_DIGITS)
                )
                .sum(2)
                .T
            )
            squared_deviations = squares - total**2 / count
            # The scores must vary by more than the rounding error.
            varies = (count > 1) & (squared_deviations > 1e-12 * squares + count / FIXED_POINT_BASE**2)
            resolved_mask = np.isnan(mean) & varies & (count >= min(MIN_SITES_PER_BIN, cumulative[-1, 0]))
            mean[resolved_mask], deviation[resolved_mask] = (
                total[resolved_mask] / count[resolved_mask],
                np.sqrt(squared_deviations[resolved_mask] / (count[resolved_mask] - 1)),
            )
            if not np.isnan(mean).any():
                break
        return mean, deviation

    def validate_mode(self, mode: str, name: StrPath) -> None:
        """Reject scores of a `mode` other than that of this scale, called `name`. Phase matters only for haplotypes."""
        scale_mode = self.provenance.get("mode", DEFAULT_MODE)
        phase_matters = any(STATISTICS[statistic].uses_haplotypes for statistic in self.sums)
        if scale_mode != mode if phase_matters else scale_mode.split("_")[1] != mode.split("_")[1]:
            raise InputError(
                f"{name} is for {format_mode(scale_mode)} statistics, and these are "
                f"{format_mode(mode)}. Make both in one way: --unphased and --ancestral none take any "
                "data as unphased and as unpolarised."
            )

    def compare_provenance(self, reference: Scale, name: StrPath) -> None:
        """Log a warning for each setting that differs in `reference`, which is called `name`."""
        for key, value in reference.provenance.items():
            if self.provenance.get(key, value) != value and key != "mode":
                log.warning(
                    "%s has %s %s, and this run %s, which shifts z.", name, key, value, self.provenance[key]
                )

    def write_json(self, path: StrPath) -> None:
        """Write the scale to `path` atomically."""
        content = {
            "format_version": FORMAT_VERSION,
            "sums": {name: sums.tolist() for name, sums in self.sums.items()},
        }
        with write_atomically(path) as temporary:
            temporary.write_text(json.dumps(content | {"basis": self.provenance}, sort_keys=True))

    @classmethod
    def read_json(cls, path: StrPath) -> Scale:
        """Read the scale that `write_json` wrote to `path`."""
        try:
            content = json.loads(Path(path).read_bytes())
            if content["format_version"] == FORMAT_VERSION:
                sums = content["sums"].items()
                return cls(
                    {
                        name: np.array(rows, np.int64).reshape(-1, 1 + 2 * FIXED_POINT_DIGITS)
                        for name, rows in sums
                    },
                    dict(content["basis"]),
                )
        except ValueError, KeyError, TypeError, AttributeError:
            raise InputError(
                f"{path} is not a reference written by srsflow stats --save-reference."
            ) from None
        raise InputError(f"{path} was written by a newer srsflow. Upgrade, or save the reference again.")

    @classmethod
    def load_references(
        cls, paths: Sequence[StrPath], statistics: Sequence[str], require_all: bool
    ) -> dict[StrPath, Scale]:
        """Read poolable scales of `statistics` from `paths`, by path.

        A statistic that is missing from any of them gets no z-score, or is an error if `require_all`.
        """
        scales = {path: cls.read_json(path) for path in paths}
        sums: dict[StrPath, dict[str, np.ndarray]] = {path: {} for path in paths}
        for name in statistics:
            if incomplete_paths := [path for path, scale in scales.items() if name not in scale.sums]:
                path = incomplete_paths[0]
                message = f"{path} has no scale for {name}, only for {quote_names(scales[path].sums)}"
                if require_all:
                    raise InputError(f"{message}.")
                log.warning("%s, so %s_z is NA.", message, name)
            for path, scale in scales.items():
                sums[path][name] = (
                    np.zeros((1, 1 + 2 * FIXED_POINT_DIGITS), np.int64)
                    if incomplete_paths
                    else scale.sums[name]
                )
                if len(sums[path][name]) != len(sums[paths[0]][name]):
                    raise InputError(
                        f"{paths[0]} and {path} have different numbers of bins, so cannot be pooled."
                    )
        return {path: cls(sums[path], scale.provenance) for path, scale in scales.items()}


def _compute_bin_indices(frequency: np.ndarray, bin_count: int) -> np.ndarray:
    """The edges are computed as selscan does, so that a frequency on an edge goes the same way."""
    return np.searchsorted(np.arange(1, bin_count) * (1.0 / bin_count), frequency, "right")


def _convert_to_fixed_point(values: np.ndarray) -> list[np.ndarray]:
    digits = []
    for _ in range(FIXED_POINT_DIGITS):
        integer_part = np.rint(values)
        digits.append(integer_part.astype(np.int64))
        values = (values - integer_part) * FIXED_POINT_BASE
    return digits
