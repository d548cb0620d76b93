"""Reader of a UK Biobank export for Fig 3. Messages never contain an identifier or a participant's value."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from srsflow.errors import InputError
from srsflow.kinds.cohort_shift.datasets.hba1c import (
    LABEL_COLUMN,
    ParticipantTable,
    build_labelled_table,
    compute_egfr,
)
from srsflow.tables.column_roles.labels import normalise_label, read_labels
from srsflow.tables.read import MISSING_TOKENS, Table, read_table
from srsflow.utils.files import StrPath

ELEVATED_HBA1C_THRESHOLD, MAX_NORMAL_HBA1C = 48, 42  # mmol/mol, from the paper's Methods
CREATININE_UMOL_PER_MG_DL = 88.4

# The paper gives no field IDs, so these are matched by name. A second field replaces missing values of the first:
# manual blood pressure readings, and the age at recruitment.
MEASUREMENT_FIELDS = {
    LABEL_COLUMN: [30750], "BMI": [21001], "MCV": [30040], "Platelet": [30080], "DBP": [4079, 94], "SBP": [4080, 93],
    "WBC": [30000], "RBC": [30010], "Hemoglobin": [30020], "Hematocrit": [30030], "MCH": [30050],
    "MCHC": [30060], "Lymphocyte": [30120], "Monocyte": [30130], "Neutrophil": [30140], "Eosinophil": [30150],
    "Basophil": [30160], "Urate": [30880], "CRP": [30710], "Triglyceride": [30870], "HDL": [30760],
    "LDL": [30780], "Cholesterol": [30690], "creatinine": [30700], "age": [21003, 21022],
}  # fmt: skip
# Each category with its codes and labels. The ancestry is the self-reported ethnic background (coding 1001).
SEX_CODES = {"Female": "0|Female", "Male": "1|Male"}
ETHNICITY_CODES = {
    "White": "1|1001|1002|1003|White|British|Irish|Any other white background",
    "Mixed": "2|2001|2002|2003|2004|Mixed|White and Black Caribbean|White and Black African|White and Asian"
    "|Any other mixed background",
    "Asian": "3|3001|3002|3003|3004|Asian or Asian British|Indian|Pakistani|Bangladeshi"
    "|Any other Asian background",
    "Black": "4|4001|4002|4003|Black or Black British|Caribbean|African|Any other Black background",
    "Chinese": "5|Chinese",
    "Other": "6|Other ethnic group",
}
CATEGORICAL_FIELDS = {"sex": (31, SEX_CODES), "ancestry": (21000, ETHNICITY_CODES)}
NO_ANSWER_TOKENS = (*MISSING_TOKENS, "-1", "-3", "Do not know", "Prefer not to answer")

_IDENTIFIER_PATTERN = re.compile(r"(f\.|participant\.)?eid", re.IGNORECASE)
# Baseline-visit column names of ukbconv csv, ukbconv r, and the Table Exporter or dx extract_dataset.
_BASELINE_PATTERN = re.compile(
    r"(\d+)-0\.\d+|f\.(\d+)\.0\.\d+|(?:participant\.)?p(\d+)(?:_i0)?(?:_a\d+)?", re.IGNORECASE
)
# The header style FIELD-TITLE, and the downloads of the Cohort Browser.
_TITLE_PATTERN = re.compile(r"Participant.ID|Glycated.h.*Instance.0", re.IGNORECASE)
_REQUIRED_FIELDS = {*(field for fields in MEASUREMENT_FIELDS.values() for field in fields), 31, 21000}


def read_uk_biobank(
    export: StrPath, withdrawn: StrPath | None = None, ancestry: StrPath | None = None
) -> ParticipantTable:
    """Read the baseline visit from the file `export`, excluding the identifiers in the file `withdrawn`.

    The file `ancestry`, with columns `eid` and `ancestry`, replaces the self-reported ethnic background.
    """
    table = read_table(
        export, columns=lambda name: _is_required_column(name) or bool(_TITLE_PATTERN.fullmatch(name))
    )
    if not any(map(_parse_field_id, table.columns)) and any(map(_TITLE_PATTERN.fullmatch, table.columns)):
        raise InputError(
            f"{export} names its fields by title, which cannot be matched safely. Export it again from the Table "
            "Exporter with the header style FIELD-NAME, which gives columns such as 'eid' and 'p30750_i0'."
        )
    table = replace(table, confidential=True)
    eids = _read_identifiers(table)
    participants = _read_participant_fields(table)
    if ancestry is not None:
        participants["ancestry"] = _read_ancestry(ancestry).reindex(eids).array

    # UK Biobank also marks those who have withdrawn with a negative identifier.
    withdrawn_mask = (eids < 0) | np.isin(eids, [] if withdrawn is None else _read_withdrawn(Path(withdrawn)))
    if withdrawn_mask.any():
        participants = participants[~withdrawn_mask]
    labelled_table, notes = build_labelled_table(
        table.path,
        participants,
        participants[LABEL_COLUMN] > ELEVATED_HBA1C_THRESHOLD,
        participants[LABEL_COLUMN] <= MAX_NORMAL_HBA1C,
    )
    if withdrawn is not None or withdrawn_mask.any():
        notes.insert(0, f"Left out {withdrawn_mask.sum():,} of the participants for having withdrawn.")
    ancestry_source = (
        "self-reported ethnic background" if ancestry is None else f"as in {Path(ancestry).name}"
    )
    return ParticipantTable(
        labelled_table, f"UK Biobank, baseline visit; ancestry is {ancestry_source}", False, notes
    )


def _is_required_column(column: str) -> bool:
    return _is_identifier(column) or _parse_field_id(column) in _REQUIRED_FIELDS


def _is_identifier(column: str) -> bool:
    return bool(_IDENTIFIER_PATTERN.fullmatch(column))


def _parse_field_id(column: str) -> int | None:
    match = _BASELINE_PATTERN.fullmatch(column)
    return int(match[1] or match[2] or match[3]) if match else None


def _read_identifiers(table: Table) -> np.ndarray:
    column = next(filter(_is_identifier, table.columns), None)
    if column is None:
        raise InputError(f"{table.path} has no column 'eid', 'f.eid' or 'participant.eid'.")
    eids = table.numbers([column])[:, 0]
    for invalid_mask, cause in (
        (np.isnan(eids), "is missing"),
        (pd.Index(eids).duplicated(), "is in an earlier row too"),
    ):
        if invalid_mask.any():
            raise InputError(
                f"{table.format_cell_location(int(np.argmax(invalid_mask)), column)}: the identifier {cause}."
            )
    return eids


def _read_participant_fields(table: Table) -> pd.DataFrame:
    columns: dict[int | None, list[str]] = {}
    for name in table.columns:
        columns.setdefault(_parse_field_id(name), []).append(name)
    if MEASUREMENT_FIELDS[LABEL_COLUMN][0] not in columns:
        raise InputError(
            f"{table.path} has no HbA1c column for the baseline visit, such as '30750-0.0' or 'p30750_i0'."
        )
    measurements: dict[str, np.ndarray] = {}
    for name, fields in MEASUREMENT_FIELDS.items():
        for field in filter(columns.__contains__, fields):
            mean = _average_readings(table.numbers(columns[field]))
            measurements[name] = (
                np.where(np.isnan(measurements[name]), mean, measurements[name])
                if name in measurements
                else mean
            )
    frame = pd.DataFrame(measurements, copy=False)
    for name, (field, coding) in CATEGORICAL_FIELDS.items():
        if field in columns:
            frame[name] = _decode_categorical_field(table, columns[field][0], coding)
    if {"creatinine", "age", "sex"} <= set(frame):
        frame["eGFR"] = compute_egfr(
            frame["creatinine"] / CREATININE_UMOL_PER_MG_DL, frame["age"], frame["sex"]
        )
    return frame


def _average_readings(readings: np.ndarray) -> np.ndarray:
    if readings.shape[1] == 1:
        return readings[:, 0]
    readings = np.ascontiguousarray(readings.T)
    counts = (~np.isnan(readings)).sum(axis=0)
    return np.nansum(readings, axis=0) / np.where(counts, counts, np.nan)


def _decode_categorical_field(table: Table, column: str, coding: Mapping[str, str]) -> pd.Categorical:
    code_by_token = {normalise_label(token): -1 for token in NO_ANSWER_TOKENS}
    for code, tokens in enumerate(coding.values()):
        code_by_token |= dict.fromkeys(map(normalise_label, tokens.split("|")), code)
    encoded = pc.dictionary_encode(table.get_arrow_strings(column).combine_chunks())
    dictionary_codes = [
        code_by_token.get(normalise_label(token), len(coding)) for token in encoded.dictionary.to_pylist()
    ]
    codes = np.array(dictionary_codes, dtype=int)[encoded.indices.to_numpy()]
    if (invalid_mask := codes == len(coding)).any():
        raise InputError(
            f"{table.format_cell_location(int(np.argmax(invalid_mask)), column)}: the value is not a code or label of "
            "this field."
        )
    return pd.Categorical.from_codes(codes, list(coding))


def _read_ancestry(path: StrPath) -> pd.Series:
    try:
        table = read_table(path, columns=lambda name: _is_identifier(name) or name.lower() == "ancestry")
        table = replace(table, confidential=True)
        labels, _ = read_labels(table, table.resolve_column_name("ancestry"))
        return pd.Series(labels, _read_identifiers(table), dtype="str")
    except InputError as error:
        raise InputError(f"{error} An ancestry file has the columns 'eid' and 'ancestry'.") from None


def _read_withdrawn(path: Path) -> list[int]:
    """Read UK Biobank's withdrawal list: one identifier per line, with an optional header."""
    eids = []
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if (token := line.strip(' \t",;')).isdecimal():
            eids.append(int(token))
        elif token and (line_number > 1 or re.search(r"\d|\0", token)):
            raise InputError(
                f"{path}, row {line_number}: expected one participant identifier a line, in plain text."
            )
    if not eids:
        raise InputError(f"{path} lists no identifiers. If no participant has withdrawn, omit `withdrawn`.")
    return eids
