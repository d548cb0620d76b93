"""The site classifier of a selection scan: simulation, input validation, evaluation and prediction."""

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.evaluation.metrics import compute_roc_auc
from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan.kind import (
    build_site_dataset,
    build_training_site_table,
    get_default_priors,
)
from srsflow.kinds.selection_scan.sites import prediction
from srsflow.kinds.selection_scan.sites.counts import summarise_by_source, summarise_by_srs
from srsflow.kinds.selection_scan.sites.evaluate import (
    compute_positive_rates,
    compute_roc_tables,
    sample_frequency_matches,
)
from srsflow.kinds.selection_scan.sites.figures import plot_genome
from srsflow.kinds.selection_scan.sites.simulation import plan_scenarios, simulate_batch
from srsflow.kinds.selection_scan.validation import validate_scan_inputs
from srsflow.model.training import train_model
from srsflow.popgen.statistics.scale import Scale
from srsflow.popgen.statistics.shards import VcfProfile
from srsflow.workflow.config import load_config

HAPLOTYPE_COUNTS = {"YRI": 24, "CEU": 16, "CHB": 15}


def build_settings(**overrides):
    entry = {
        "kind": "selection_scan",
        "populations": ["AFR", "EUR", "ASI"],
        "length": 50_000,
        "truncate": True,
    }
    entry |= {"training_replicates": 5, "test_replicates": 2, "sites_per_replicate": 30}
    return load_config({"analyses": {"scan": entry | overrides}}).analyses["scan"]


def simulate_dataset(settings, *batches):
    sites, scales = zip(
        *(simulate_batch(settings, VcfProfile(HAPLOTYPE_COUNTS), batch) for batch in batches), strict=True
    )
    pooled = [
        Scale.pool_scales(batch_scales[partition] for batch_scales in scales)
        for partition in ("train", "vcf_size")
    ]
    return build_site_dataset(pd.concat(sites, ignore_index=True), *pooled, settings), pooled


def test_plan_scenarios_uses_vcf_sample_sizes():
    scenarios, vcf_size_scenario = plan_scenarios(build_settings(), HAPLOTYPE_COUNTS)
    assert [scenario.individuals for scenario in scenarios.values()] == [{"AFR": 12, "EUR": 8, "ASI": 8}] * 2
    assert vcf_size_scenario is None
    with pytest.raises(InputError, match="stands for each of YRI, CEU, CHB"):
        plan_scenarios(build_settings(populations=None), HAPLOTYPE_COUNTS)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"outgroups": [], "populations": ["AFR"], "attributes": ["iHS", "DDAF"]}, "'DDAF' need an outgroup"),
        ({"outgroups": ["CEU"]}, "stands for each of YRI, CEU,"),
        ({"target": None}, "need a target"),
        ({"target": "YRU"}, "Did you mean 'YRI'"),
        ({"populations": ["AFR", "EUR", "ASIA"]}, "Did you mean 'ASI'"),
        ({"selection": {"mine": {"s": 0.1}}}, "give `age`"),
        ({"ancestral": "nowhere.fa"}, "nor an existing file"),
        ({"region": "22:9-5"}, "ends before"),
    ],
)
def test_validate_scan_inputs_rejects_invalid_settings(overrides, message):
    data = {"vcfs": "resources/1000g/chr22.vcf.gz", "samples": "resources/1000g/samples.tsv"}
    data |= {"target": "YRI", "outgroups": ["CEU", "CHB"]}
    validate_scan_inputs(build_settings(**data))
    with pytest.raises(InputError, match=message):
        validate_scan_inputs(build_settings(**data | overrides))


def test_plan_scenarios_uses_one_demography_for_all_classes():
    scenarios, _ = plan_scenarios(build_settings(selection={"young_balancing": None, "sweep": None}), {})
    assert [scenario.demography.graph.migrations for scenario in scenarios.values()] == [[]] * 3


@pytest.mark.slow
def test_site_dataset_is_independent_of_batching_and_scaled_by_sample_size():
    settings = build_settings(individuals={"AFR": 30})
    data, (training, vcf_size) = simulate_dataset(settings, range(7))
    pd.testing.assert_frame_equal(
        data.frame, simulate_dataset(settings, range(1), range(1, 4), range(4, 7))[0].frame
    )
    frame = data.frame
    for partition, haplotype_count in {"train": 60, "vcf_size": 24}.items():
        assert frame["daf"][frame["set"] == partition].min() == pytest.approx(1 / haplotype_count)
    assert training.sums["DDAF"][:, 0].sum() > vcf_size.sums["DDAF"][:, 0].sum() > 60
    assert "2 further neutral replicates" in data.notes[0]
    selected = frame[(frame["class"] == "balancing") & (frame["set"] != "linked")]
    assert list(selected["pos"]) == [25_000] * 7
    table = build_training_site_table(data)
    assert list(table.columns) == ["class", "replicate", "Beta", "iHS", "nSL", "XP-EHH", "DDAF"]
    assert table["class"].value_counts().to_dict() == {"neutral": 150, "balancing": 5}


def test_simulate_batch_uses_phase_and_polarity_of_vcf():
    vcf_profile = VcfProfile(HAPLOTYPE_COUNTS, polarised=False, inferred_settings={"unphased": True})
    sites, scales = simulate_batch(build_settings(attributes=["iHS", "XP-nSL"]), vcf_profile, range(2, 3))
    assert set(sites["mode"]) == {scales["train"].provenance["mode"]} == {"unphased_unpolarised"}
    assert sites["daf"].max() <= 0.5


def test_frequency_matching_reduces_frequency_only_auc_to_one_half():
    rng = np.random.default_rng(1)
    common, rare = rng.integers(20, 35, 200) / 40, np.ceil(40 * rng.random(20_000) ** 4) / 40
    matched = rare[sample_frequency_matches(common, rare, rng)]
    assert np.abs(matched - common.repeat(20)).mean() < 0.002
    sites = pd.DataFrame({"daf": np.r_[common, rare], "class": ["sweep"] * 200 + ["neutral"] * 20_000})
    sites["replicate"] = np.arange(len(sites)) % 400 + 400 * (sites["class"] == "sweep")
    # A model that uses only the frequency.
    sites["P(sweep)"], sites["P(neutral)"] = sites["daf"] / 2, 1 - sites["daf"] / 2
    auc = compute_roc_tables(sites, sites, ["neutral", "sweep"], 1)[0].set_index(["split", "model"])["value"]
    assert auc["test", "SWIF(r)"] == pytest.approx(compute_roc_auc(sites["class"] == "sweep", sites["daf"]))
    assert auc["test"].min() > 0.85
    assert list(auc["frequency_matched"]) == pytest.approx([0.5, 0.5], abs=0.03)


def test_positive_rates_are_binned_by_frequency_at_both_priors():
    probability = np.array([0.0001, 0.01, 0.9, 0.0001])
    sites = pd.DataFrame({"class": "neutral", "daf": [0.05, 0.55, 0.6, 1], "called": probability > 0.5})
    sites = sites.assign(**{"P(neutral)": 1 - probability, "P(sweep)": probability})
    table = compute_positive_rates(sites, get_default_priors(["neutral", "sweep"]))
    assert table.iloc[:, 1:].to_numpy().tolist() == [
        [0, 0.05, 1, 0, 0],
        [0.5, 0.6, 2, 0.5, 1],
        [0.9, 1, 1, 0, 0],
    ]


@pytest.fixture
def run_site_scan(tmp_path):
    """Return a function that scans sites with a model in which Beta is about 0 if neutral and 10 if selected."""

    def scan_table(sites, selected_row_count=100):
        rng = np.random.default_rng(2)
        training = pd.DataFrame({"daf": 0.5, "Beta": rng.normal(size=1000 + selected_row_count)})
        scale = Scale.of(training, bins=1)
        training.loc[1000:, "Beta"] += 10
        labels = np.array(["neutral"] * 1000 + ["my class"] * selected_row_count, object)
        values = pd.DataFrame(scale.standardise(training))
        model = train_model(values, labels, classes=["neutral", "my class"], max_components=1)
        sites.assign(daf=0.5).to_parquet(tmp_path / "in.parquet")
        model = model.replace_options(get_default_priors(model.classes))
        result = prediction.scan_sites(tmp_path / "in.parquet", model, scale, tmp_path / "out.tsv", 1)
        return result, pd.read_table(tmp_path / "out.tsv")

    return scan_table


SITES = pd.DataFrame(
    [
        ("2", 100, 10),
        ("2", 200, 0),
        ("2", 10_100, 10.5),
        ("2", 20_101, 10),
        ("2", 25_000, 40),  # a confident prediction, but an outlier to every class
        ("2", 26_000, np.nan),
        ("10", 20_200, 10),
        ("10", 30_000, -8),
    ],
    columns=["chrom", "pos", "Beta"],
)


def test_scan_sites_predicts_and_counts_across_chunks(run_site_scan, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK_SITE_COUNT", 2)
    monkeypatch.setattr(prediction, "PLOTTED_SITE_COUNT", 2)
    result, table = run_site_scan(SITES)
    assert list(table["reliable_call"]) == [True, True, True, True, False, False, True, False]
    assert table["P(my class)"][4] > 0.99
    [total] = summarise_by_source(result.counts).to_dict("records")
    assert [total[key] for key in ("sites", "flagged", "called", "called_reliably")] == [8, 2, 5, 4]
    assert total["lowest_SRS"] == pytest.approx(table["SRS"].min(), abs=0.05)
    assert summarise_by_srs(result.counts).set_index("SRS").loc["no attributes", "missing(Beta)"] == 1
    save_plot(plot_genome(result.plot_data, ["neutral", "my class"]), tmp_path / "genome.png", "test")
    assert len(pd.read_table(tmp_path / "genome.tsv")) == 5


def test_class_with_too_few_training_sites_has_no_reliable_predictions(run_site_scan):
    result, _ = run_site_scan(SITES, selected_row_count=10)
    assert result.plot_data["called"].sum() == 5
    assert not (result.plot_data["called"] & result.plot_data["reliable_call"]).any()
