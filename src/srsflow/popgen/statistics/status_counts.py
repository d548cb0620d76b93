"""Counts of each record status, and of each reason for an undefined score."""

import logging
from collections import Counter
from enum import IntEnum

import numpy as np

from srsflow.errors import InputError
from srsflow.popgen.io.sites import RecordStatus
from srsflow.popgen.statistics.catalogue import STATISTICS

StatusCounts = Counter[tuple[str, str]]  # by subject, which is one of these or a statistic, and outcome
RECORDS_SUBJECT, FILTER_SUBJECT, CALLS_SUBJECT, METHOD_SUBJECT = "records", "FILTER", "calls", "method"
MASKED_CALL_LABELS = (
    "without reads (DP=0), so taken as missing",
    "failing FORMAT/FT, so taken as missing",
    "heterozygous in an inbred line, so taken as missing",
)
IMPUTED_CALL_LABEL = "missing or unphased, and filled in for the haplotype statistics"

log = logging.getLogger(__name__)


class UndefinedReason(IntEnum):
    """Why a score is undefined. If the two sides of a site have different reasons, the larger value is reported."""

    DEFINED = 0
    END = 1
    OFF_MAP = 2
    GAP = 3
    FEW_HOMOZYGOTES = 4
    ZERO_INTEGRAL = 5
    RARE = 6
    FIXED = 7
    FEW_CARRIERS = 8
    FEW_CALLS = 9
    MISSING = 10
    EMPTY_WINDOW = 11


RECORD_STATUS_LABELS = {
    RecordStatus.USED: "used",
    RecordStatus.SHARED_POSITION: "shares its position with another record",
    RecordStatus.INVARIANT: "invariant: no ALT allele",
    RecordStatus.NOT_SNP: "not a SNP",
    RecordStatus.MULTIALLELIC: "multiallelic",
    RecordStatus.FILTERED: "failed a FILTER",
    RecordStatus.MASKED: "outside the mask",
    RecordStatus.NO_ANCESTRAL: "ancestral allele unknown",
    RecordStatus.OTHER_ANCESTRAL: "ancestral allele is neither REF nor ALT",
    RecordStatus.NOT_CALLED: "no called genotype in the target",
    RecordStatus.MONOMORPHIC: "monomorphic: no chosen population has the derived allele",
    RecordStatus.NOT_IN_TARGET: "derived allele only in the outgroups",
}
REASON_LABELS = {
    UndefinedReason.DEFINED: "defined",
    UndefinedReason.END: "too near the end of the data",
    UndefinedReason.OFF_MAP: "reaches beyond the genetic map",
    UndefinedReason.GAP: "reaches a gap longer than max_gap",
    UndefinedReason.FEW_HOMOZYGOTES: "fewer than 2 homozygotes of an allele",
    UndefinedReason.ZERO_INTEGRAL: "zero integral, as where the genetic map is flat",
    UndefinedReason.RARE: "minor allele too rare",
    UndefinedReason.FIXED: "derived allele fixed",
    UndefinedReason.FEW_CARRIERS: "fewer than 2 carriers of an allele",
    UndefinedReason.FEW_CALLS: "too few called haplotypes",
    UndefinedReason.MISSING: "missing genotypes",
    UndefinedReason.EMPTY_WINDOW: "no other SNP within beta_window",
}


def count_statuses(subject: str, codes: np.ndarray) -> StatusCounts:
    """Count `codes` by label: `RecordStatus` values if `subject` is RECORDS_SUBJECT, else `UndefinedReason` values."""
    labels: dict = RECORD_STATUS_LABELS if subject == RECORDS_SUBJECT else REASON_LABELS
    codes = codes[codes != RecordStatus.EXTRA_ALLELE] if subject == RECORDS_SUBJECT else codes
    return Counter(
        {(subject, labels[code]): int(count) for code, count in enumerate(np.bincount(codes)) if count}
    )


def build_status_columns(status_counts: StatusCounts) -> dict[str, list]:
    """Convert `status_counts` to table columns. Each subject starts with its success count, even if that is 0."""
    subjects = {subject for subject, _ in status_counts}
    keys = [(RECORDS_SUBJECT, label) for label in RECORD_STATUS_LABELS.values()]
    keys += sorted(key for key in status_counts if key[0] in (FILTER_SUBJECT, CALLS_SUBJECT, METHOD_SUBJECT))
    keys += [(name, label) for name in STATISTICS if name in subjects for label in REASON_LABELS.values()]
    keys = [
        key
        for key in keys
        if status_counts[key]
        or key[1] in (RECORD_STATUS_LABELS[RecordStatus.USED], REASON_LABELS[UndefinedReason.DEFINED])
    ]
    return {
        "subject": [subject for subject, _ in keys],
        "outcome": [outcome for _, outcome in keys],
        "count": [status_counts[key] for key in keys],
    }


def report_status_counts(status_counts: StatusCounts, source: str) -> int:
    """Log `status_counts` and return the number of used sites. Raises InputError, naming `source`, if it is 0."""
    subjects: dict[str, dict[str, int]] = {RECORDS_SUBJECT: {}}
    for (subject, outcome), count in status_counts.most_common():
        subjects.setdefault(subject, {})[outcome] = count
    records = subjects.pop(RECORDS_SUBJECT)
    record_count, used_count = sum(records.values()), records.pop(RECORD_STATUS_LABELS[RecordStatus.USED], 0)
    if filters := subjects.pop(FILTER_SUBJECT, None):
        log.info("Records were dropped for their FILTER%s.", _format_counts(dict(list(filters.items())[:10])))
    for outcome, count in subjects.pop(CALLS_SUBJECT, {}).items():
        log.info("%s calls are %s.", f"{count:,}", outcome)
    subjects.pop(METHOD_SUBJECT, None)  # already logged by `build_plan`
    if not used_count:
        hint = (
            " Try another --ancestral, or 'none'."
            if RECORD_STATUS_LABELS[RecordStatus.NO_ANCESTRAL] in records
            else ""
        )
        raise InputError(
            f"{source} has no usable SNP among {record_count:,} records{_format_counts(records)}.{hint}"
        )
    log.info("%s of %s records are used%s.", f"{used_count:,}", f"{record_count:,}", _format_counts(records))
    for name, outcomes in sorted(subjects.items(), key=lambda item: item[0].casefold()):
        defined = outcomes.pop(REASON_LABELS[UndefinedReason.DEFINED], 0)
        level = logging.INFO if defined else logging.WARNING
        log.log(level, "%s is defined at %s sites%s.", name, f"{defined:,}", _format_counts(outcomes))
    return used_count


def _format_counts(counts: dict[str, int]) -> str:
    return f" ({'; '.join(f'{outcome}: {count:,}' for outcome, count in counts.items())})" if counts else ""
