"""Parsing of a text column into categories, with one canonical string per level."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from srsflow.tables.parsing.missing import MissingValueSpec, parse_numeric_code
from srsflow.tables.parsing.names import is_genotype, normalise_label

if TYPE_CHECKING:
    import pandas as pd

TRUE_TOKENS = ("yes", "y", "true", "t", "1", "ja", "wahr", "oui", "vrai", "sí", "verdadero", "checked")
FALSE_TOKENS = ("no", "n", "false", "f", "0", "nein", "falsch", "non", "faux", "falso", "unchecked")
_MALE, _FEMALE = ("male", "m", "man", "männlich"), ("female", "f", "woman", "w", "weiblich")
_SYNONYMS = [
    {token: tokens[0] for tokens in pair for token in tokens}
    for pair in ((TRUE_TOKENS, FALSE_TOKENS), (_MALE, _FEMALE), (("positive", "pos"), ("negative", "neg")))
]


def parse_categories(
    text: pa.ChunkedArray,
    known_levels: Sequence[str],
    missing: MissingValueSpec,
    token_counts: Counter[Any] | None = None,
) -> pd.Categorical:
    """Return `text` as a Categorical whose levels are `known_levels`, verbatim, and then any others, sorted.

    Cells that match `missing` are NaN, and are counted in `token_counts`.
    """
    import pandas as pd

    encoded = pc.dictionary_encode(text.combine_chunks())
    codes, variants = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    counts = Counter(dict(zip(variants, np.bincount(codes).tolist(), strict=True)))
    missing_tokens = {token.lower() for token in missing.tokens}
    for variant in variants:
        is_allele = variant in ("null", "Null")  # a database writes NULL
        if (variant.lower() in missing_tokens and not is_allele) or parse_numeric_code(
            variant
        ) in missing.codes:
            missing_count = counts.pop(variant)
            if token_counts is not None:
                token_counts[variant] += missing_count

    synonyms = _select_synonyms(set(map(normalise_label, known_levels or counts)))
    levels: dict[str, str] = {}
    level_by_variant = {}
    for variant in [*known_levels, *(variant for variant, _ in counts.most_common())]:
        key = normalise_label(variant)
        canonical = levels.setdefault(synonyms.get(key, key), variant)
        level_by_variant[variant] = variant if variant in known_levels or is_genotype(key) else canonical
    new_levels = sorted(
        set(level_by_variant.values()).difference(known_levels),
        key=lambda level: (parse_numeric_code(level) or 0, level),
    )
    code_by_level = {level: code for code, level in enumerate([*known_levels, *new_levels])}
    recoded = [code_by_level[level_by_variant[variant]] if variant in counts else -1 for variant in variants]
    return pd.Categorical.from_codes(
        np.array(recoded, dtype=int)[codes], pd.Index(list(code_by_level), dtype="str")
    )


def _select_synonyms(keys: set[str]) -> dict[str, str]:
    """Return the synonyms for `keys`: Y is yes only among yes, no and at most one longer token such as unsure."""
    for synonyms in _SYNONYMS:
        others = keys - synonyms.keys()
        meanings = {synonyms[key] for key in keys - others}
        if len(meanings) == 2 and len(others) <= 1 and all(len(key) > 1 for key in others):
            return synonyms
    return {}
