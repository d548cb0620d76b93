"""Normalisation of column names and class labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# Matches Tg/tg, Tg/+, Aa and AaBb after case folding. Their letter case distinguishes the alleles.
_GENOTYPE = re.compile(r".*?(\w+) ?[/|] ?\1.*|.*\w/[-+]|[-+]/\w.*|(([a-z])\3 ?)+|([a-z]\w)\4")
FORMULA_ESCAPE_PATTERN = r"^'(\s*[-+=@])"  # the apostrophe that stops a spreadsheet from evaluating a cell


def remove_formula_escape(name: str) -> str:
    """Return `name` without the apostrophe that escapes a spreadsheet formula."""
    return re.sub(FORMULA_ESCAPE_PATTERN, r"\1", name) if name.startswith("'") else name


def normalise_name(name: str) -> str:
    """Return `name` in NFKC, case-folded, with single spaces and no formula escape."""
    return " ".join(unicodedata.normalize("NFKC", remove_formula_escape(name)).casefold().split())


def normalise_label(label: str) -> str:
    """Return the comparison key of `label`. 1.0 is pandas' form of the class 1, but 1,000 may be a thousand."""
    return re.sub(r"^(-?\d+)[.,](0|00|0{4,})$", r"\1", normalise_name(label).removesuffix("."))


def find_matching_class(label: str, classes: Sequence[str]) -> str | None:
    """Return the entry of `classes` that equals `label`, exactly or after normalisation, or None."""
    return (
        label
        if label in classes
        else {normalise_label(name): name for name in classes}.get(normalise_label(label))
    )


def is_genotype(key: str) -> bool:
    """Return whether the normalised label `key` is a genotype, whose letter case is significant."""
    return bool(_GENOTYPE.fullmatch(key))


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names` with the occurrence number appended to each duplicate, as in `leucine (2)`."""
    total_counts, running_counts, unique_names = Counter(names), Counter[str](), []
    for name in names:
        running_counts[name] += 1
        unique_names.append(name if total_counts[name] == 1 else f"{name} ({running_counts[name]})")
    return unique_names
