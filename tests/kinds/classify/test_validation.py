from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from srsflow.kinds.classify import kind as classify
from srsflow.kinds.classify.validation import score_left_out_sites, validate_classifier
from srsflow.kinds.common.validation_summary import describe_outcomes


def test_left_out_sites_expose_site_effect_and_baseline_matches_scikit_learn(
    make_gaussian_dataset, make_kind_settings, fit_kind, tmp_path
):
    data, rng = make_gaussian_dataset([150, 150], 3), np.random.default_rng(0)
    # The attributes depend on the site alone, and the sites differ in prevalence.
    sites = np.where(rng.random(300) < np.where(data.labels == "c1", 0.85, 0.15), "A", "B")
    frame = data.frame.assign(
        x0=data.frame["x0"] + 4 * (sites == "A"), site=sites, sex=rng.choice(["F", "M"], 300)
    )
    data = replace(data, frame=frame)
    settings = make_kind_settings(
        classify, folds=2, classifier="swifr", max_components=1, min_sensitivity={"c1": 0.8}
    )
    split, scores = fit_kind(classify, data, settings, tmp_path)
    tables, plots = validate_classifier(data, split, scores, str(tmp_path), settings, 1)
    aucs = tables["subgroup_metrics"].query("metric == 'roc_auc' and `class` == 'all'")
    aucs = aucs.set_index(["split", "subgroup"])["value"]
    assert list(aucs["held_out"].index) == ["all", "sex=F", "sex=M", "site=A", "site=B"]
    assert aucs["held_out", "all"] > 0.75
    assert aucs["leave_one_site_out"].max() < 0.65
    training, test = (
        split.query(f"fit == 'development' and set == '{name}'")["row"] for name in ("train", "test")
    )
    baseline = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        data.values.iloc[training], data.labels[training]
    )
    expected = roc_auc_score(data.labels[test], baseline.decision_function(data.values.iloc[test]))
    assert tables["baseline"]["difference"][0] == pytest.approx(aucs["test", "all"] - expected)
    assert "The screening threshold finds" in describe_outcomes(tables["outcomes"], 0.05)[-1]
    assert list(plots) == ["overview", "clinical_utility", "subgroups"]


def test_site_that_holds_a_whole_class_is_not_left_out(make_gaussian_dataset, make_kind_settings):
    data = make_gaussian_dataset([20, 20], 2)
    masks = {f"site={name}": data.labels == name for name in data.classes}
    scores, notes = score_left_out_sites(data, masks, np.arange(40), make_kind_settings(classify), 1)
    assert scores is None
    assert "'site=c0', 'site=c1'" in notes[0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_minimal_classes_are_validated(make_gaussian_dataset, make_kind_settings, fit_kind, tmp_path):
    data, settings = (
        make_gaussian_dataset([3, 3, 4], 3, shift=4),
        make_kind_settings(classify, classifier="swifr"),
    )
    tables, _ = validate_classifier(
        data, *fit_kind(classify, data, settings, tmp_path), str(tmp_path), settings, 1
    )
    assert tables["outcomes"]["rows"].tolist() == [1, 1, 1]
    assert "No call is trusted" in describe_outcomes(tables["outcomes"], 0.05)[-1]
