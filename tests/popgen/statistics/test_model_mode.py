import numpy as np
import pytest
from click.testing import CliRunner

from srsflow.cli import main


@pytest.mark.parametrize(("trained_on", "other"), [(["--unphased"], []), ([], ["--ancestral", "none"])])
def test_model_rejects_statistics_of_another_mode(case, trained_on, other):
    def run_cli(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    table, model = case.directory / "labelled.tsv", case.directory / "model.json"
    sites = case.run_command("--truncate", *trained_on)[1]
    sites.assign(label=np.where(sites.index % 2, "a", "b")).to_csv(table, sep="\t", index=False)
    run_cli(
        "train",
        table,
        "--label",
        "label",
        "--attributes",
        "iHH12_z,Fst_z",
        "--max-components",
        1,
        "-o",
        model,
    )
    score_arguments = "score", model, case.directory / "out.tsv", "-o", case.directory / "scores.tsv"
    assert run_cli(*score_arguments).exit_code == 0
    case.run_command("--truncate", *other)
    assert "The model is for " in run_cli(*score_arguments).output
