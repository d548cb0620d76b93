"""Readers of NHANES, the public substitute for UK Biobank in Fig 3."""

import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from srsflow.errors import InputError, quote_names
from srsflow.kinds.cohort_shift.datasets.hba1c import (
    LABEL_COLUMN,
    ParticipantTable,
    build_labelled_table,
    compute_egfr,
)
from srsflow.tables.read import read_table
from srsflow.utils.files import StrPath

# In %, to the 1 decimal that is reported. Equivalent to the paper's 48 and 42 mmol/mol.
MIN_ELEVATED_HBA1C, MAX_NORMAL_HBA1C = 6.5, 6.0
MIN_ADULT_AGE = 18
SEX_CODES = {1: "Male", 2: "Female"}
ETHNICITY_CODES = {
    1: "Mexican American",
    2: "Other Hispanic",
    3: "White",
    4: "Black",
    5: "Other",
}  # 3, 4: non-Hispanic
SYSTOLIC_VARIABLES, DIASTOLIC_VARIABLES = (
    [f"BPX{kind}{reading}" for reading in range(1, 5)] for kind in ("SY", "DI")
)
# Column names by CDC table and variable. Units may differ from UK Biobank's, because all are standardised.
VARIABLES_BY_TABLE = {
    "DEMO": {"RIAGENDR": "sex", "RIDRETH1": "ancestry", "RIDAGEYR": "age"},
    "GHB": {"LBXGH": LABEL_COLUMN},
    "BMX": {"BMXBMI": "BMI"},
    "BPX": {name: name for name in SYSTOLIC_VARIABLES + DIASTOLIC_VARIABLES},
    "CBC": {
        "LBXMCVSI": "MCV", "LBXPLTSI": "Platelet", "LBXWBCSI": "WBC", "LBXRBCSI": "RBC",
        "LBXHGB": "Hemoglobin", "LBXHCT": "Hematocrit", "LBXMCHSI": "MCH", "LBXMC": "MCHC",
        "LBDLYMNO": "Lymphocyte", "LBDMONO": "Monocyte", "LBDNENO": "Neutrophil", "LBDEONO": "Eosinophil",
        "LBDBANO": "Basophil",
    },
    "BIOPRO": {"LBDSUASI": "Urate", "LBXSCR": "creatinine", "LBDSTRSI": "Triglyceride"},
    "CRP": {"LBXCRP": "CRP"},
    "HSCRP": {"LBXHSCRP": "CRP"},
    "HDL": {"LBDHDDSI": "HDL"},
    "TRIGLY": {"LBDLDLSI": "LDL"},
    "TCHOL": {"LBDTCSI": "Cholesterol"},
}  # fmt: skip


def read_extract(path: StrPath) -> ParticipantTable:
    """Read the packaged 2017-2018 extract at `path`."""
    table = read_table(path)
    return _build_participant_table(
        table.path, pd.DataFrame(table.numbers(table.columns), columns=table.columns), "2017-2018"
    )


def read_cdc_files(paths: Iterable[StrPath]) -> ParticipantTable:
    """Read the CDC's 2005-2018 files at `paths`, named `<table>_<cycle letter>`, such as DEMO_J.xpt.gz."""
    files = list(map(Path, paths))
    cycles: dict[str, list[pd.DataFrame]] = {}
    for path in files:
        name, cycle = path.name.split(".")[0].split("_")
        table = (
            _read_xport(path, ["SEQN", *VARIABLES_BY_TABLE[name]])
            .set_index("SEQN")
            .rename(columns=VARIABLES_BY_TABLE[name])
        )
        if name == "CRP":
            table["CRP"] *= 10  # mg/dL until 2010, mg/L from 2015
        if (name, cycle) == ("BIOPRO", "D"):
            table["creatinine"] = -0.016 + 0.978 * table["creatinine"]  # the codebook's correction
        cycles.setdefault(cycle, []).append(table)
    participants = pd.concat(pd.concat(tables, axis=1) for tables in cycles.values()).sort_index()
    return _build_participant_table(files[0].parent, participants, "2005-2018")


def _read_xport(path: Path, variables: list[str]) -> pd.DataFrame:
    try:
        table = pd.read_sas(path, format="xport")
    except (ValueError, EOFError, OSError, zlib.error, struct.error) as error:
        raise InputError(
            f"{path} is not a complete SAS transport file ({error}). Delete it, and it will be downloaded again."
        ) from None
    if missing_variables := [name for name in variables if name not in table]:
        raise InputError(
            f"{path} has no variable {quote_names(missing_variables)}. Delete it, and it will be downloaded again."
        )
    return table[variables].round(20)  # pandas reads a zero as 5.4e-79


def _build_participant_table(path: Path, participants: pd.DataFrame, years: str) -> ParticipantTable:
    adults = participants[participants["age"] >= MIN_ADULT_AGE]
    adults = adults.assign(
        sex=adults["sex"].map(SEX_CODES),
        ancestry=adults["ancestry"].map(ETHNICITY_CODES),
        SBP=adults.filter(SYSTOLIC_VARIABLES).mean(axis=1),
        # A diastolic reading of 0 is not a pressure: it means that the Korotkoff sounds did not cease.
        DBP=adults.filter(DIASTOLIC_VARIABLES).where(lambda readings: readings > 0).mean(axis=1),
    )
    if "creatinine" in adults:
        adults["eGFR"] = compute_egfr(adults["creatinine"], adults["age"], adults["sex"])
    hba1c = adults[LABEL_COLUMN].round(1)
    table, notes = build_labelled_table(path, adults, hba1c >= MIN_ELEVATED_HBA1C, hba1c <= MAX_NORMAL_HBA1C)
    if minor_count := len(participants) - len(adults):
        notes.insert(0, f"Left out {minor_count:,} people under {MIN_ADULT_AGE}.")
    source = f"NHANES {years} adults, in place of UK Biobank; groups are self-reported, not genetic ancestry"
    return ParticipantTable(table, source, True, notes)
