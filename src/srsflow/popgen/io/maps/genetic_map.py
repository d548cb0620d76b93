"""Genetic positions, from maps or a uniform rate."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from srsflow.errors import InputError, quote_names
from srsflow.popgen.io.maps.parsing import ContigMap, read_map
from srsflow.popgen.io.region import normalise_contig_name
from srsflow.utils.files import StrPath

DEFAULT_RECOMBINATION_RATE = 1e-8  # per bp and generation, which is 1 cM/Mb
PLINK_CONTIG_CODES = {"x": "23", "y": "24", "mt": "26"}  # for humans; in cattle, say, these are autosomes
HUMAN_X_LENGTHS = {154_913_754, 155_270_560, 156_040_895, 154_259_566}  # builds 36 to 38, and CHM13

log = logging.getLogger(__name__)


class GeneticMap:
    """Genetic positions from `source`: map files, a uniform rate per bp and generation, or None for the default rate.

    `contig_lengths` are those that the VCF declares. `unit` is "cM", "Morgans", or None for cM with a range check.
    """

    def __init__(
        self,
        source: StrPath | Sequence[StrPath] | float | None,
        contig_lengths: Mapping[str, int] | None = None,
        unit: str | None = None,
    ) -> None:
        self.rate = DEFAULT_RECOMBINATION_RATE
        self.contig_lengths = {
            normalise_contig_name(name): length for name, length in (contig_lengths or {}).items()
        }
        self.contig_maps: dict[str, ContigMap] = {}
        self.assumed_contigs: list[str] = []  # the contig assigned to a map that names none
        if isinstance(source, int | float):
            if not source > 0:
                raise InputError(f"The recombination rate must be above 0, not {source}.")
            self.rate, source = source, None
        for path in map(Path, [source] if isinstance(source, str | os.PathLike) else source or []):
            for contig, knots in read_map(path, unit).items():
                existing_map = self.contig_maps.setdefault(
                    contig or self._infer_contig_from_path(path), knots
                )
                if existing_map.path != path:
                    contig_description = (
                        f"contig '{contig}'" if contig else "one contig, as far as their names tell"
                    )
                    raise InputError(
                        f"{existing_map.path} and {path} are both maps of {contig_description}. Give only one."
                    )

    def interpolate_centimorgans(self, contig: str, position: np.ndarray) -> np.ndarray:
        """Return the cM at each `position` (bp) of `contig`; NaN outside the map's range."""
        if not self.contig_maps:
            return position * (100 * self.rate)
        path, knots, distance = self._get_contig_map(contig)
        if distance[0] == distance[-1]:
            raise InputError(
                f"{path}: every genetic position on contig '{contig}' is {distance[0]:g}, so this is no genetic "
                "map. Leave the map out to use physical distance instead."
            )
        return np.interp(position, knots, distance, left=np.nan, right=np.nan)

    def _infer_contig_from_path(self, path: Path) -> str:
        """As in map_chr10A.txt, or LG5.map if the VCF declares LG5. Empty if there is none."""
        name = path.name.casefold()
        match = re.search(r"chr(?:om(?:osome)?)?[_-]?(\d+(?:[a-z](?![a-z\d]))?|[ivxyzw]+(?![a-z]))", name)
        if match:
            return match[1] if match[1] in self.contig_lengths else match[1].lstrip("0")
        delimited_name = f"_{re.sub(r'[^a-z0-9]', '_', name)}_"
        matching_keys = [
            key for key in self.contig_lengths if f"_{re.sub(r'[^a-z0-9]', '_', key)}_" in delimited_name
        ]
        return max(matching_keys, key=len, default="")

    def _get_contig_map(self, contig: str) -> ContigMap:
        key = normalise_contig_name(contig)
        if list(self.contig_maps) == [""]:  # an unnamed map applies only to the first contig requested
            log.info(
                "%s names no contig, and is taken as the map of '%s'.", self.contig_maps[""].path, contig
            )
            self.contig_maps, self.assumed_contigs = {key: self.contig_maps[""]}, [key]
        if knots := self.contig_maps.get(key) or self.contig_maps.get(key.lstrip("0")):
            return knots
        plink_coded_map = self.contig_maps.get(PLINK_CONTIG_CODES.get(key, key))
        if plink_coded_map and (
            self._is_human() or self._infer_contig_from_path(plink_coded_map.path) == key
        ):
            return plink_coded_map
        files = ", ".join(dict.fromkeys(str(knots.path) for knots in self.contig_maps.values()))
        hint = "Give a map for each contig, or choose a region."
        if plink_coded_map:
            hint = (
                f"PLINK's {PLINK_CONTIG_CODES[key]} is {contig} only in humans: write '{contig}' in its rows."
            )
        raise InputError(
            f"{files}: the map is for contig {quote_names(self.contig_maps)}, but the genotypes are on "
            f"'{contig}'. {hint}"
        )

    def _is_human(self) -> bool:
        def get_max_contig_number(contigs: Mapping) -> int:
            return max((int(key) for key in contigs if key.isdecimal()), default=0)

        has_human_contigs = (
            get_max_contig_number(self.contig_lengths) == 22
            or self.contig_lengths.get("x") in HUMAN_X_LENGTHS
        )
        return has_human_contigs and get_max_contig_number(self.contig_maps) <= 26
