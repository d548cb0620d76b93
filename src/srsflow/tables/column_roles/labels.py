"""Reading of label columns, such as classes and cohorts, whose values may have typing variants."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow.compute as pc

from srsflow.errors import InputError, quote_names, suggest_name
from srsflow.tables.parsing.missing import (
    MISSING_TOKENS,
    MissingValueSpec,
    format_numeric_code,
    parse_numeric_code,
)
from srsflow.tables.parsing.names import is_genotype, normalise_label
from srsflow.tables.table import Table

LABEL_VARIANT_HINT = (
    "If they are one class, spell them alike. If not, list each under `classes` or `--classes`."
)


def read_labels(
    table: Table, column: str, missing: Iterable[str] = (), requested_classes: Sequence[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Return `column` of `table` with one string per class and "" for missing, and a note per merged variant.

    `missing` has the user's missing tokens. A class in `requested_classes` takes the form given there, and must occur.
    """
    encoded = pc.dictionary_encode(table.get_arrow_strings(column).combine_chunks())
    codes, raw_labels = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    counts = dict(zip(raw_labels, np.bincount(codes), strict=True))
    user_missing_keys, missing_spec = (
        {normalise_label(str(token)) for token in missing},
        MissingValueSpec.parse_tokens(missing, MISSING_TOKENS),
    )
    missing_keys = set(
        map(normalise_label, [*missing_spec.tokens, *map(format_numeric_code, missing_spec.codes)])
    )
    missing_keys -= (user_missing_keys - set(map(normalise_label, MISSING_TOKENS))) | set(
        map(normalise_label, requested_classes)
    )
    variants_by_key: dict[str, list[str]] = {}
    # The most frequent variant comes first, then the shortest encoding.
    for raw_label in sorted(counts, key=lambda text: (-counts[text], len(text.encode()))):
        if normalise_label(raw_label) not in missing_keys:
            variants_by_key.setdefault(normalise_label(raw_label), []).append(raw_label)

    def build_error(raw_label: str, cause: str) -> InputError:
        return InputError(
            f"{table.format_cell_location(int(np.argmax(codes == raw_labels.index(raw_label))), column)}: {cause}"
        )

    label_by_variant: dict[str, str] = {}
    for key, variants in variants_by_key.items():
        matching_classes = [name for name in requested_classes if normalise_label(name) == key]
        if (
            key in user_missing_keys
            and not requested_classes
            and not _is_class_code(key, list(variants_by_key))
        ):
            raise build_error(
                variants[0],
                f"'{variants[0]}' is listed as missing, but may be a class here. List the classes, with or "
                "without it, under `classes` or `--classes`.",
            )
        if (
            len(matching_classes) > 1
            or (requested_classes and not matching_classes)
            or (len(variants) > 1 and is_genotype(key))
        ):
            label_by_variant |= {variant: variant for variant in variants}
        elif len(variants) > 1 and key.isalpha() and len(variants_by_key) == 1:
            raise build_error(
                variants[1], f"{quote_names(variants)} differ only in case. {LABEL_VARIANT_HINT}"
            )
        else:
            label_by_variant |= dict.fromkeys(
                variants, matching_classes[0] if matching_classes else variants[0]
            )
    labels = np.array([label_by_variant.get(raw_label, "") for raw_label in raw_labels], dtype=object)[codes]
    for name in requested_classes:
        if name not in label_by_variant.values():
            hint = (
                suggest_name(name, options)
                if (options := table.list_disclosable_values(labels))
                else "Is it the right column?"
            )
            raise InputError(f"{table.path}, column '{column}' has no '{name}'. {hint}")
    notes = [
        f"Read '{variant}' as '{name}' in {counts[variant]:,} of the rows of column '{column}'."
        for variant, name in label_by_variant.items()
        if variant != name
    ]
    return labels, notes


def validate_merged_labels(table: Table, column: str, labels: np.ndarray, values: np.ndarray) -> None:
    """Raise InputError if case variants merged in `labels` differ in `values` (Mann-Whitney U test).

    `labels`, of shape (rows,), was read from `column` of `table`; `values` is (rows, attributes).
    """
    raw_labels = table.get_strings(column)
    for label, variant in sorted(
        set(zip(labels[labels != raw_labels], raw_labels[labels != raw_labels], strict=True))
    ):
        label_values, variant_values = values[raw_labels == label], values[raw_labels == variant]
        if variant.lower() != label.lower() or min(len(label_values), len(variant_values)) < 5:
            continue
        from scipy.stats import mannwhitneyu

        tested_mask = ~np.isnan(label_values).all(axis=0) & ~np.isnan(variant_values).all(axis=0)
        p_values = mannwhitneyu(
            label_values[:, tested_mask], variant_values[:, tested_mask], nan_policy="omit"
        ).pvalue
        if (p_values < 1e-3 / values.shape[1]).any():
            location = table.format_cell_location(int(np.argmax(raw_labels == variant)), column)
            raise InputError(
                f"{location}: '{variant}' and '{label}' differ only in case, but the measurements of their rows "
                f"differ too. {LABEL_VARIANT_HINT}"
            )


def _is_class_code(key: str, keys: list[str]) -> bool:
    """Return whether the missing code `key` is a class: one of only two `keys`, 0, or next to another code."""
    code = parse_numeric_code(key)
    return (
        len(keys) <= 2
        or code == 0
        or (
            code is not None
            and bool({format_numeric_code(code - 1), format_numeric_code(code + 1)} & set(keys))
        )
    )
