import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from srsflow.kinds.common.external_validation import ValidationOptions
from srsflow.kinds.common.new_row_validation import summarise_validations, validate_labelled_files
from srsflow.kinds.common.summary import add_common_summary
from srsflow.model.training import train_model
from srsflow.tables.training import read_dataset


def make_participants(row_count, seed, classes=("ill", "well"), coarse=False):
    rng, label = np.random.default_rng(seed), np.arange(row_count) % len(classes)
    values = rng.normal(size=(row_count, 2)) + label[:, np.newaxis]
    frame = pd.DataFrame(values.round(0 if coarse else 4), columns=["x", "y"])
    return frame.assign(id=[f"p{seed}-{row}" for row in range(row_count)], dx=np.array(classes)[label])


def train_and_validate(tmp_path, training, external, **options):
    training.to_csv(tmp_path / "old.csv", index=False)
    external.to_csv(tmp_path / "new.csv", index=False)
    data = read_dataset(tmp_path / "old.csv", "dx", with_words=True, **options)
    model = train_model(data.values, data.labels, max_components=1)
    validations = validate_labelled_files(
        model, data, [str(tmp_path / "new.csv")], ValidationOptions("dx"), 1
    )
    return model, *summarise_validations(validations)


def build_validation_sentence(rows, metrics):
    empty = pd.DataFrame(columns=["column", "association", "predicts_class"])
    shift = pd.DataFrame({"file": ["new.csv"], "finding": [""]})
    applied = pd.DataFrame([{"rows": 9, "trusted": 5, "unreliable": 1}])
    tables = {
        "confounding": empty,
        "applied": applied,
        "shift": shift,
        "validated": rows,
        "validation": metrics,
    }
    return add_common_summary([], tables)[-1]


@pytest.mark.parametrize("coarse", [False, True])
def test_validation_uses_only_new_rows_with_known_class(tmp_path, coarse):
    training, external = make_participants(200, 0, coarse=coarse), make_participants(120, 1, coarse=coarse)
    unusable_rows = make_participants(4, 2).assign(
        dx=["", "NA", "unsure", "ill"], x=[1, 2, 3, None], y=[1, 2, 3, None]
    )
    combined = pd.concat([training[:30], external.assign(dx=external["dx"].str.upper()), unusable_rows])
    model, rows, metrics, plots = train_and_validate(tmp_path, training, combined)
    assert rows.to_numpy().tolist() == [["new.csv", 154, 30, 3, 1, 120, 0]]
    assert list(plots) == ["new"]
    scores, value = model.score_table(external), metrics.set_index(["calls", "metric"])["value"]
    correct_mask = scores["predicted"] == external["dx"]
    assert value["all", "accuracy"] == pytest.approx(correct_mask.mean())
    assert value["reliable", "accuracy"] == pytest.approx(correct_mask[scores["reliable"]].mean())
    assert value["all", "roc_auc"] == pytest.approx(roc_auc_score(external["dx"] == "ill", scores["P(ill)"]))
    assert value["all", "brier"] == pytest.approx(brier_score_loss(external["dx"] == "ill", scores["P(ill)"]))
    assert ((metrics["low"] < metrics["value"]) & (metrics["value"] < metrics["high"])).all()
    assert "on 120 rows of new.csv" in build_validation_sentence(rows, metrics)
    assert "30 in the training table" in build_validation_sentence(rows, metrics)


def test_validation_skips_training_rows_and_unlabelled_files(tmp_path):
    training = make_participants(60, 0)
    assert "too few new rows" in build_validation_sentence(
        *train_and_validate(tmp_path, training, training.drop(columns="id"))[1:3]
    )
    assert train_and_validate(tmp_path, training, training.drop(columns="dx"))[1].empty


@pytest.mark.parametrize("retained_classes", [["a", "b", "c"], ["b"]])
def test_validation_handles_three_classes_single_class_and_known_groups(tmp_path, retained_classes):
    training, external = (make_participants(90, seed, list("abc")) for seed in (0, 1))
    training["family"], external["family"] = np.arange(90) // 2, np.arange(90) // 2 + 30
    external = external[external["dx"].isin(retained_classes)]
    _, rows, metrics, _ = train_and_validate(tmp_path, training, external, group="family")
    assert rows["known_group"][0] == len(external) / 3
    assert set(metrics["rows"][metrics["calls"] == "new groups"]) == {len(external) * 2 / 3}
    assert ("ROC area" in build_validation_sentence(rows, metrics)) == (len(retained_classes) > 1)
