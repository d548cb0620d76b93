"""The sample file, which assigns a VCF's samples to populations."""

import logging
import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.tables.parsing.names import normalise_label
from srsflow.tables.read import Table, read_table
from srsflow.utils.files import StrPath

MAX_RARE_SAMPLE_COUNT = 2  # a population this small is more often a typing error than a population

log = logging.getLogger(__name__)


def select_samples(
    path: StrPath | None, populations: Sequence[str], vcf: StrPath, vcf_samples: Sequence[str]
) -> list[list[int]]:
    """Return, for each of `populations`, the indices of its samples in `vcf_samples`.

    `path` is the sample file; if None, all samples are the target. `vcf` names the VCF in messages.
    """
    if path is None:
        if populations:
            raise InputError(
                f"--samples (in a config, samples:) must say which samples of {vcf} are from '{populations[0]}'. "
                "Without a target or outgroups, all samples are scanned as one population."
            )
        log.info("All %s samples are the target.", f"{len(vcf_samples):,}")
        return [list(range(len(vcf_samples)))]
    return group_samples(read_table(path, header=False), populations, vcf, vcf_samples)


def group_samples(
    table: Table,
    populations: Sequence[str],
    vcf: StrPath,
    vcf_samples: Sequence[str],
    name_column: int | None = None,
) -> list[list[int]]:
    """As `select_samples` with `populations`, `vcf` and `vcf_samples`, for the sample file's `table`.

    `name_column` is the index of the column of samples. If None, it is the one that matches the most.
    """
    path = table.path
    if len(table.columns) < 2:
        raise InputError(f"{path} needs two columns, sample and population, but has one.")
    columns = [table.get_arrow_strings(column).to_pylist() for column in table.columns]
    sample_indices = {name: index for index, name in enumerate(vcf_samples)}
    names, name_column = (
        _find_name_column(columns, set(sample_indices))
        if name_column is None
        else (columns[name_column], name_column)
    )
    if sample_indices.keys().isdisjoint(names):
        raise InputError(
            f"{path}: no name in the first column ({quote_names(columns[0], 3)}), or in any other, is a sample of "
            f"{vcf} ({quote_names(vcf_samples, 3)})."
        )
    selected_keys = [normalise_label(population) for population in populations]
    matched_rows = [row for row, name in enumerate(names) if name in sample_indices]
    column = _find_population_column(
        path, [[cells[row] for row in matched_rows] for cells in columns], name_column, selected_keys
    )
    labels = columns[column]
    labels_by_key = {normalise_label(labels[row]): labels[row] for row in matched_rows}
    if not populations:
        raise InputError(
            f"--target (in a config, target:) must name one of {quote_names(labels_by_key.values())} in {path}."
        )
    sample_populations: dict[str, str] = {}
    for row, (name, label) in enumerate(zip(names, map(normalise_label, labels), strict=True)):
        previous_label = sample_populations.setdefault(name, label)
        if (
            previous_label != label
            and name in sample_indices
            and (previous_label in selected_keys or label in selected_keys)
        ):
            location = table.format_cell_location(row, table.columns[column])
            raise InputError(f"{location}: sample '{name}' is in two populations.")
    groups = []
    for population, key in zip(populations, selected_keys, strict=True):
        if key not in labels_by_key:
            raise InputError(
                f"{path} puts no sample of {vcf} in a population '{population}'. "
                + suggest_name(population, labels_by_key.values())
            )
        member_names = [name for name, label in sample_populations.items() if label == key]
        groups.append(sorted(sample_indices[name] for name in member_names if name in sample_indices))
        if missing_names := [name for name in member_names if name not in sample_indices]:
            log.warning(
                "%s lacks %d of the samples of %s: %s.",
                vcf,
                len(missing_names),
                population,
                quote_names(missing_names, 5),
            )
    formatted_sizes = ", ".join(
        f"{name} {len(group):,}" for name, group in zip(populations, groups, strict=True)
    )
    log.info("Samples, by column %d of %s: %s.", column + 1, path, formatted_sizes)
    if unlisted := [name for name in vcf_samples if name not in sample_populations]:
        log.info(
            "%s gives no population for %d of the samples: %s.", path, len(unlisted), quote_names(unlisted, 5)
        )
    unselected: dict[str, list[str]] = {}
    for name in vcf_samples:
        if name in sample_populations and sample_populations[name] not in selected_keys:
            unselected.setdefault(labels_by_key[sample_populations[name]], []).append(name)
    _log_unselected_samples(path, unselected, dict(zip(populations, map(len, groups), strict=True)))
    return groups


def _log_unselected_samples(
    path: StrPath, unselected: Mapping[str, list[str]], selected_counts: Mapping[str, int]
) -> None:
    """Count the samples of each population in `unselected`, and warn of those whose label may be an error."""
    if unselected:
        log.info(
            "Not used, as their population is not selected: %s.",
            "; ".join(
                f"{len(names):,} of '{label}' ({quote_names(names, 3)})"
                for label, names in unselected.items()
            ),
        )
    rare_samples = []
    for label, names in unselected.items():
        similar = [
            population
            for population, sample_count in selected_counts.items()
            if _is_probable_misspelling(label, population, len(names) / sample_count)
        ]
        if similar:
            log.warning(
                "%s: population '%s' may be a misspelling of %s. Its samples are not used (%d): %s.",
                *(path, label, quote_names(similar), len(names), quote_names(names)),
            )
        elif not label or len(names) <= MAX_RARE_SAMPLE_COUNT:
            rare_samples += [f"{name} ({label or 'no population'})" for name in names]
    if rare_samples:
        log.warning(
            "%s: samples with no population, or one of at most %d samples, are not used (%d): %s. Check the "
            "spelling if they belong to %s.",
            *(
                path,
                MAX_RARE_SAMPLE_COUNT,
                len(rare_samples),
                quote_names(rare_samples),
                quote_names(selected_counts),
            ),
        )


def _is_probable_misspelling(label: str, population: str, size_ratio: float) -> bool:
    """`size_ratio` is the sample count of `label` over that of `population`.

    Distinct populations often differ by a number (pop1, pop2) or, at similar sizes, by one letter (CHB, CHS).
    """
    if re.findall(r"\d+", label) != re.findall(r"\d+", population):
        return False
    similarity = SequenceMatcher(None, normalise_label(label), normalise_label(population)).ratio()
    return similarity >= (0.6 if size_ratio <= 0.5 else 0.8)


def _find_name_column(columns: list[list[str]], vcf_samples: set[str]) -> tuple[list[str], int]:
    """Return the column that matches the most samples, and its index. PLINK may join its first two by '_'."""
    candidates = [(cells, column_index) for column_index, cells in enumerate(columns)]
    candidates.append((list(map("{}_{}".format, *columns[:2], strict=False)), 1))
    names, column_index = max(candidates, key=lambda candidate: len(vcf_samples.intersection(candidate[0])))
    family_is_sample = column_index == 0 and columns[0][1:] == columns[1][1:] and len(columns) > 2
    return names, 1 if family_is_sample else column_index


def _find_population_column(
    path: StrPath, columns: list[list[str]], name_column: int, selected_keys: list[str]
) -> int:
    """Return the index of the column that matches the most `selected_keys`. Ties go to `name_column + 1`."""
    candidate_columns = [column_index for column_index in range(len(columns)) if column_index != name_column]
    match_counts = {
        column_index: len(set(map(normalise_label, columns[column_index])).intersection(selected_keys))
        for column_index in candidate_columns
    }
    best_columns = [
        column_index
        for column_index in candidate_columns
        if match_counts[column_index] == max(match_counts.values())
    ]
    if name_column + 1 in best_columns:
        return name_column + 1
    if any(match_counts.values()) and any(
        columns[column_index] != columns[best_columns[0]] for column_index in best_columns
    ):
        raise InputError(
            f"{path}: the populations could be those of column {best_columns[0] + 1} or of column "
            f"{best_columns[1] + 1}. Give --samples (in a config, samples:) a file of two columns, sample and "
            "population."
        )
    return best_columns[0]
