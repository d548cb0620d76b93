"""The populations of a PLINK fileset: those of the sample file, or else its family column."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.popgen.io.plink.file import PlinkFile
from srsflow.popgen.io.samples import group_samples, select_samples
from srsflow.tables.parsing.names import normalise_label
from srsflow.tables.read import Table, read_table
from srsflow.utils.files import StrPath

MIN_POPULATION_SIZE = 6  # a smaller family is more often a pedigree than a population

log = logging.getLogger(__name__)


def select_plink_samples(
    path: StrPath | None, populations: Sequence[str], file: PlinkFile
) -> list[list[int]]:
    """Return, for each of `populations`, the indices of its samples in `file`.

    The sample file `path` may name samples by IID or by FID_IID. If it is None, the populations are the families.
    """
    samples = file.samples
    if path is not None:
        table = read_table(path, header=False)
        cells = {cell for column in table.columns for cell in table.get_strings(column)}
        names = max(samples.names, samples.qualified_names, key=lambda names: len(cells.intersection(names)))
        return group_samples(table, populations, file.path, names)
    family_sizes = Counter(filter(None, samples.families))
    if not populations:
        if len(families := [name for name, size in family_sizes.items() if size >= MIN_POPULATION_SIZE]) > 1:
            log.warning(
                "All samples are the target, although %s has the families %s. If these are populations, choose one "
                "with --target (in a config, target:).",
                *(file.sample_path, quote_names(families)),
            )
        return select_samples(None, [], file.path, samples.names)
    for population in populations:
        if normalise_label(population) not in map(normalise_label, family_sizes):
            raise InputError(
                f"{file.sample_path} has no family '{population}', and no --samples (in a config, samples:) gives "
                f"other populations. {suggest_name(population, family_sizes) if family_sizes else ''}".strip()
            )
    columns = pa.table({"1": samples.families, "2": samples.names})
    return group_samples(
        Table(file.sample_path, columns, np.arange(len(columns)) + 1),
        populations,
        file.path,
        samples.names,
        name_column=1,
    )
