"""The fitted neutral model of a released version's scan loads completely."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from srsflow.kinds.selection_scan.regions.model_selection import (
    NeutralFitReport,
    format_demes_yaml,
    resolve_demography,
)
from srsflow.popgen.scan.genome.genotypes import SampleSpec
from srsflow.popgen.scan.serialization import load_neutral_model, save_neutral_model
from srsflow.workflow.config import load_config

DIRECTORY = Path(__file__).parent / "28ea925/scan"


def test_neutral_model_retains_every_array_after_load_and_save(tmp_path):
    save_neutral_model(load_neutral_model(DIRECTORY / "neutral.npz"), tmp_path / "neutral.npz")
    actual, expected = (dict(np.load(directory / "neutral.npz")) for directory in (tmp_path, DIRECTORY))
    assert actual.keys() >= expected.keys()
    for key, array in expected.items():
        np.testing.assert_array_equal(actual[key], array, err_msg=key, strict=True)


def test_neutral_model_retains_genetic_map(tmp_path):
    map_rate = np.linspace(0, 1e-8, 6660)
    np.savez(tmp_path / "mapped.npz", **np.load(DIRECTORY / "neutral.npz"), **{"layout.map_rate": map_rate})
    save_neutral_model(load_neutral_model(tmp_path / "mapped.npz"), tmp_path / "copy.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "copy.npz")["layout.map_rate"], map_rate)


def test_neutral_model_reproduces_released_demes_file():
    actual = format_demes_yaml(load_neutral_model(DIRECTORY / "neutral.npz").model)
    assert yaml.safe_load(actual) == yaml.safe_load((DIRECTORY / "neutral_model.yaml").read_bytes())


def test_demes_file_restores_fitted_sizes_and_recombination_rate():
    analysis = {
        "kind": "selection_scan",
        "vcfs": ["resources/simulated/genome.vcf.gz"],
        "demography": str(DIRECTORY / "neutral_model.yaml"),
    }
    actual = resolve_demography(
        load_config({"analyses": {"scan": analysis}}).analyses["scan"]
    ).fixed_parameters
    expected = load_neutral_model(DIRECTORY / "neutral.npz").model
    # The file has three significant digits of a rate and four of a size or time.
    assert actual.recombination_rate == pytest.approx(expected.mean_recombination_rate, rel=5e-3)
    times = expected.epochs.starts * 1.01 + 1
    np.testing.assert_allclose(
        actual.epochs.get_selected_deme_haploid_sizes(times),
        expected.epochs.get_selected_deme_haploid_sizes(times),
        rtol=1e-3,
    )


def test_fit_summary_retains_every_key_after_load_and_save(tmp_path):
    NeutralFitReport.read_json(DIRECTORY / "fit.json").write_json(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").read_text() == (DIRECTORY / "fit.json").read_text()


def test_genotype_index_retains_sample_after_load_and_save():
    expected = json.loads((DIRECTORY / "genotypes.json").read_bytes())["contigs"][0]["sample"]
    assert json.dumps(SampleSpec.from_json(expected).to_json()) == json.dumps(expected)
