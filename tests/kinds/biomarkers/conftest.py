import numpy as np
import pandas as pd
import pytest

from srsflow.kinds.biomarkers.settings import Settings
from srsflow.kinds.biomarkers.study.reading import read_features
from srsflow.settings.validation import validate_settings


@pytest.fixture(scope="session")
def make_settings():
    def build_settings(**overrides):
        required = {"kind": "biomarkers", "table": "unused", "label": "status"}
        return validate_settings(Settings, required | overrides | {"seed": 1}, "test")

    return build_settings


@pytest.fixture(scope="session")
def make_abundances():
    """Return a factory of log-normal tables whose first `marker_count` features are higher in the cases."""

    def build_table(row_count=48, feature_count=12, marker_count=2, seed=0):
        case_mask = np.arange(row_count) % 2 == 1
        logs = np.random.default_rng(seed).normal(10, 1, (row_count, feature_count))
        logs[case_mask, :marker_count] += 1.5
        frame = pd.DataFrame(2**logs, columns=[f"m{index}" for index in range(feature_count)])
        names = {
            "id": [f"s{row}" for row in range(row_count)],
            "status": np.where(case_mask, "case", "control"),
        }
        return pd.concat([pd.DataFrame(names), frame], axis=1)

    return build_table


@pytest.fixture
def read_frame(tmp_path, make_settings):
    """Return a function that saves a frame as CSV, reads it as the workflow does, and returns `(data, settings)`."""

    def write_and_read(frame, **overrides):
        frame.to_csv(tmp_path / "table.csv", index=False)
        settings = make_settings(**overrides)
        return read_features(tmp_path / "table.csv", settings), settings

    return write_and_read


@pytest.fixture(scope="session")
def make_study():
    """Return a factory of tables of batches of 30 samples, with dilution and an age. m0 to m7 are markers."""

    def build_table(seed=0, effect=1.2, case_fractions=(0.5, 0.5, 0.5), has_qcs=True):
        rng, levels, batches = np.random.default_rng(seed), np.linspace(8, 14, 60), []
        qc_mask = np.arange(36) % 7 == 0
        for number, case_fraction in enumerate(case_fractions, 1):
            case_mask = np.zeros(36, bool)
            case_mask[~qc_mask] = rng.permutation(30) < 30 * case_fraction
            noise = rng.normal(0, 0.6, (36, 60)) + rng.normal(0, 0.5, (36, 1))
            logs = levels + rng.normal(0, 1, 60) + noise * np.where(qc_mask, 0.1, 1)[:, None]
            logs += has_qcs * np.outer(np.linspace(-1, 1, 36), rng.normal(0, 0.5, 60))
            logs[case_mask, :8] += effect * 0.6
            metadata = {
                "id": [f"s{seed}-{number}-{row}" for row in range(36)],
                "status": np.select([qc_mask, case_mask], ["QC", "case"], "control"),
                "batch": f"B{number}",
                "run_order": np.arange(36) + 1,
                "age": np.where(qc_mask, np.nan, rng.normal(50, 10, 36).round()),
            }
            batch = pd.concat([pd.DataFrame(metadata), pd.DataFrame(2**logs).add_prefix("m")], axis=1)
            batches.append(batch if has_qcs else batch[~qc_mask])
        return pd.concat(batches, ignore_index=True)

    return build_table
