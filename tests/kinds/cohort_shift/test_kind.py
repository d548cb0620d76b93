import numpy as np
import pandas as pd
import pytest
from scipy import stats

from srsflow.errors import InputError
from srsflow.kinds.cohort_shift import figures
from srsflow.kinds.cohort_shift import kind as cohort_shift
from srsflow.kinds.cohort_shift.evaluate import CohortExperiment, build_result_tables
from srsflow.kinds.cohort_shift.prepare import read_participants, select_cohorts
from srsflow.kinds.cohort_shift.settings import Settings
from srsflow.kinds.cohort_shift.summary import build_summary
from srsflow.kinds.common.training import get_model_path, score_fits, train_fits
from srsflow.model.serialization import load_model
from srsflow.settings.validation import validate_settings


def make_participants(row_count=900):
    """Leeds and York have the same distribution; Hull is shifted in b and c."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    frame["person"] = [f"secret{number}" for number in range(row_count)]
    frame["family"] = [f"secret{number}" for number in rng.integers(row_count // 3, size=row_count)]
    frame["site"] = rng.choice(["Leeds", "York", "Hull"], row_count)
    frame["status"] = rng.choice(["ill", "well"], row_count)
    frame["a"] += 2 * (frame["status"] == "ill")
    frame.loc[frame["site"] == "Hull", ["b", "c"]] += [-1, 2]
    return frame


def prepare_dataset(directory, frame, **changes):
    frame.to_csv(path := directory / "people.csv", index=False)
    config = {"kind": "cohort_shift", "table": str(path), "label": "status", "max_components": 2}
    config |= {"cohort": "Site", "matched": "leeds", "mismatched": "Hull"} | changes
    settings = validate_settings(Settings, config | {"seed": 1}, "config")
    return select_cohorts(read_participants(settings, [path]), settings), settings


def run_experiment(directory, frame, **changes):
    data, settings = prepare_dataset(directory, frame, **changes)
    split = cohort_shift.split_dataset(data, settings, 0)
    train_fits(data, split, cohort_shift.KIND, settings, str(directory), 1)
    scores = score_fits(data, split, cohort_shift.KIND, str(directory), 1)
    models = {fit: load_model(get_model_path(directory, fit)) for fit in cohort_shift.FIT_NAMES}
    experiment = CohortExperiment(data, settings.cohort, split, scores, models)
    return experiment, build_result_tables(experiment, settings)


@pytest.fixture(scope="module")
def shifted_results(tmp_path_factory):
    return run_experiment(tmp_path_factory.mktemp("shifted"), make_participants())


def test_result_tables_include_categorical_attributes(tmp_path):
    frame = make_participants()
    frame["diet"] = np.where(frame["c"] > 1, "vegan", "mixed")
    frame.loc[frame["site"].eq("Hull").idxmax(), "diet"] = "secret diet"
    _, tables = run_experiment(tmp_path, frame, attributes=["a", "diet"])
    assert list(tables["attribute_differences"]["attribute"]) in (
        ["diet=mixed", "diet=vegan", "a"],
        ["diet=vegan", "diet=mixed", "a"],
    )
    assert (tables["srs_by_cohort"].query("model == 'matched'")["high"] < 0).all()
    assert set(tables["plane_scores"]["y_name"]) == {"diet (from 0: mixed, vegan)"}
    assert not any("secret" in table.to_csv() for table in tables.values())


def test_result_tables_detect_and_attribute_shift(shifted_results):
    experiment, tables = shifted_results
    tests = tables["srs_by_cohort"].set_index(["model", "class"])
    assert (tests.loc["matched", "high"] < 0).all()
    assert (tests.loc["both", "difference"] > tests.loc["matched", "difference"]).all()
    matched, mismatched = dict(experiment.iterate_test_scores())["matched", "ill"]
    expected = stats.ttest_ind(matched["SRS"], mismatched["SRS"], equal_var=False).pvalue
    assert tests.loc[("matched", "ill"), "p"] == pytest.approx(expected)
    assert tables["plane_scores"].iloc[0][["x_name", "y_name"]].tolist() == ["c", "b"]
    assert "finds a shift" in " ".join(build_summary(tables))


def test_result_tables_show_no_shift_for_different_class_fractions(tmp_path):
    frame = make_participants(1800)
    frame = frame.drop(frame.query("site == 'York' and status == 'ill'").index[60:])
    _, tables = run_experiment(tmp_path, frame, mismatched="York", group="family", plane=["A", "b"])
    assert (tables["srs_by_cohort"]["p"] > 0.01).all()
    assert (tables["shift"].query("measure == 'Kolmogorov-Smirnov'")["p_value"] > 0.01).all()


def test_figures_plot_minimal_cohorts(tmp_path):
    frame = make_participants().groupby(["site", "status"]).head(40).assign(constant=1.5)
    frame.loc[::7, "b"] = np.nan
    experiment, tables = run_experiment(tmp_path, frame, complete_only=False)
    names = experiment.data.classes, experiment.cohort_names
    matched_tables = {
        stem: table.query("model == 'matched'") for stem, table in tables.items() if "model" in table
    }
    for plot in (
        figures.plot_srs(matched_tables["srs_distributions"], matched_tables["srs_by_cohort"]),
        figures.plot_confusion(matched_tables["confusion"]),
        figures.plot_plane(tables["plane_bins"], tables["plane_scores"], *names, ""),
        figures.plot_principal_components(tables["principal_components"], *names),
    ):
        assert plot.figure.axes[0].has_data()
        assert "5" in plot.caption


def test_result_tables_disclose_no_participant_value(shifted_results):
    experiment, tables = shifted_results
    assert list(experiment.data.frame) == ["a", "b", "c", "status", "Site"]
    for name in ("srs_distributions", "plane_bins", "principal_components"):
        assert tables[name]["people"].min() >= 5
    assert not tables["confusion"]["rows"].between(1, 4).any()
    published_values = np.concatenate(
        [table.select_dtypes("number").to_numpy().ravel() for table in tables.values()]
    )
    assert not np.isin(
        published_values, [*experiment.scores["SRS"], *experiment.data.values.to_numpy().ravel()]
    ).any()


@pytest.mark.parametrize("group", [None, "family"])
@pytest.mark.parametrize("seed", range(4))
def test_split_dataset_gives_disjoint_training_and_test_subjects(tmp_path, seed, group):
    data, settings = prepare_dataset(
        tmp_path, make_participants(), group=group, training_size=50, test_size=60
    )
    split = cohort_shift.split_dataset(data, settings, seed)
    split["who"] = split["row"] if group is None else data.groups[split["row"]]
    split["site"] = data.frame["Site"].to_numpy()[split["row"]]
    trained = split["set"] == "train"
    assert not set(split["who"][trained]) & set(split["who"][~trained])
    assert split.groupby(["fit", "set", "site"]).size().to_dict() == {
        ("matched", "train", "leeds"): 100,
        ("both", "train", "leeds"): 50,
        ("both", "train", "Hull"): 50,
        **{(fit, "matched", "leeds"): 120 for fit in cohort_shift.FIT_NAMES},
        **{(fit, "mismatched", "Hull"): 120 for fit in cohort_shift.FIT_NAMES},
    }


@pytest.mark.parametrize("has_missing_values", [False, True])
def test_split_dataset_reports_counts_for_small_cohorts(tmp_path, has_missing_values):
    frame = make_participants(120)
    if has_missing_values:
        frame.loc[::2, "a"] = frame.loc[1::2, "b"] = np.nan
    count = 0 if has_missing_values else len(frame.query("site == 'Hull' and status == 'ill'"))
    with pytest.raises(InputError, match=rf"Too few people \(.*Hull, ill: {count};"):
        cohort_shift.split_dataset(*prepare_dataset(tmp_path, frame), 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mismatched": "Hul"}, "Did you mean 'Hull'"),
        ({"mismatched": "Leeds"}, "are both"),
        ({"cohort": "person"}, "has no 'leeds'"),
        ({"label": "person"}, "does not look like classes"),
        ({"label": "person", "classes": ["secret", "b"]}, "has no 'secret'"),
        ({"attributes": ["a", "person"]}, "no value repeats"),
        ({"withdrawn": "w.csv"}, "require 'uk_biobank'"),
    ],
)
def test_invalid_settings_raise_without_disclosing_participants(tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as error:
        prepare_dataset(tmp_path, make_participants(), **changes)
    assert not any(f"secret{digit}" in str(error.value) for digit in range(10))
