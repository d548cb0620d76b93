"""The HbA1c table of Fig 3 of Ahlquist et al. (2023), shared by the UK Biobank and NHANES readers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from srsflow.errors import quote_names
from srsflow.tables.table import Table

# In the order of the paper's Methods, which say 22 and list these 23.
ATTRIBUTES = (
    "BMI", "MCV", "Platelet", "DBP", "SBP", "WBC", "RBC", "Hemoglobin", "Hematocrit", "MCH", "MCHC",
    "Lymphocyte", "Monocyte", "Neutrophil", "Eosinophil", "Basophil", "Urate", "eGFR", "CRP", "Triglyceride",
    "HDL", "LDL", "Cholesterol",
)  # fmt: skip
LABEL_COLUMN = "HbA1c"
COHORT_COLUMNS = ("sex", "ancestry")


@dataclass(frozen=True)
class ParticipantTable:
    """The table that cohorts are selected from. For a biobank, it has `HbA1c`, `sex`, `ancestry` and ATTRIBUTES."""

    table: Table
    source: str
    is_substitute: bool
    notes: list[str]


def compute_egfr(creatinine: pd.Series, age: pd.Series, sex: pd.Series) -> np.ndarray:
    """Return the eGFR in mL/min/1.73 m2 by CKD-EPI 2021, from serum `creatinine` (mg/dL), `age` (years) and `sex`.

    The paper names no equation. Unlike CKD-EPI 2009, this one has no race term, which would bias a comparison
    of ancestries.
    """
    female_mask = (sex == "Female").to_numpy()
    ratio = creatinine.where(creatinine > 0).to_numpy() / np.where(female_mask, 0.7, 0.9)
    exponent = np.where(ratio > 1, -1.2, np.where(female_mask, -0.241, -0.302))
    rate = 142 * ratio**exponent * 0.9938 ** age.to_numpy() * np.where(female_mask, 1.012, 1)
    return np.where(sex.notna(), rate, np.nan)


def build_labelled_table(
    path: Path, participants: pd.DataFrame, elevated_mask: pd.Series, normal_mask: pd.Series
) -> tuple[Table, list[str]]:
    """Return the `participants` in `elevated_mask` or `normal_mask` as a Table with source `path`, and notes.

    As in the paper, attributes are standardised over all participants first.
    """
    labelled_mask = (elevated_mask | normal_mask).to_numpy()
    columns = {
        LABEL_COLUMN: pa.DictionaryArray.from_arrays(
            normal_mask.to_numpy(np.int8)[labelled_mask], ["Elevated", "Normal"]
        )
    }
    columns |= {
        name: pa.array(participants[name][labelled_mask]) for name in COHORT_COLUMNS if name in participants
    }
    for name in ATTRIBUTES:
        if name in participants and (standard_deviation := participants[name].std()) > 0:
            columns[name] = (
                participants[name].to_numpy()[labelled_mask] - participants[name].mean()
            ) / standard_deviation

    unmeasured_count = participants[LABEL_COLUMN].isna().sum()
    notes = [
        f"Of {len(participants):,} people, {unmeasured_count:,} were left out for having no HbA1c, and "
        f"{len(participants) - labelled_mask.sum() - unmeasured_count:,} for a value between the two classes."
    ]
    if missing_attributes := [name for name in ATTRIBUTES if name not in columns]:
        notes.append(
            f"The data lacks {len(missing_attributes)} of the paper's attributes: "
            f"{quote_names(missing_attributes, len(missing_attributes))}."
        )
    return Table(path, pa.table(columns), 1 + np.flatnonzero(labelled_mask), confidential=True), notes
