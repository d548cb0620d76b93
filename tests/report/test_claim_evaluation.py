import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.report.claim import Claim
from srsflow.report.claim_evaluation import evaluate_claim, evaluate_claims
from srsflow.settings.validation import validate_settings

TABLES = {
    "auc": {
        "method": ["SRS", "SRS", "LOF", "LOF", "None"],
        "class": ["007", "1", "007", "1", "1"],
        "auc": [0.95, 0.85, 0.9, 0.7, np.nan],
    }
}
CLAIM = {"claim": "It works.", "source": "Fig 2", "paper": 0.9, "table": "auc", "column": "auc"}
SRS = {"where": {"method": "SRS"}}


def parse_and_evaluate_claim(claim, results):
    return evaluate_claim(validate_settings(Claim, claim, "claim"), results)


@pytest.mark.parametrize(
    ("claim", "expected_value", "expected_status"),
    [
        (SRS | {"rule": {"above": 0.8}}, "[0.95, 0.85]", "reproduced"),
        (SRS | {"rule": {"above": 0.85}}, "[0.95, 0.85]", "not reproduced"),
        (SRS | {"rule": {"at_least": 0.85, "at_most": 0.9}}, "[0.95, 0.85]", "not reproduced"),
        (SRS | {"rule": {"within": 0.05}}, "[0.95, 0.85]", "reproduced"),
        (SRS | {"rule": {"within": 0.04}}, "[0.95, 0.85]", "not reproduced"),
        (SRS | {"summary": "mean", "rule": {"within": 0.001}}, "0.9", "reproduced"),
        (SRS | {"minus": {"where": {"method": "LOF"}}, "rule": {"above": 0}}, "[0.05, 0.15]", "reproduced"),
        (
            {"where": {"class": "007"}, "column": "method", "rule": {"equals": "SRS"}},
            "[SRS, LOF]",
            "not reproduced",
        ),
        ({"where": {"method": "None"}, "rule": {"below": 1}}, "NA", "not reproduced"),
        ({"summary": "max", "rule": {"below": 1}}, "NA", "not reproduced"),
        ({"where": {"method": ["SRS", "forest"]}, "rule": {"above": 0}}, None, "not run"),
        (
            {"where": {"method": "forest"}, "must_exist": True, "rule": {"above": 0}},
            "absent",
            "not reproduced",
        ),
        ({"table": "other", "rule": {"above": 0}}, None, "not run"),
        ({"not_run": "The data is restricted."}, None, "not run"),
    ],
)
def test_evaluate_claim_applies_rule(make_results, claim, expected_value, expected_status):
    row = parse_and_evaluate_claim(CLAIM | claim, make_results(TABLES))
    assert (row.get("ours"), row["verdict"]) == (expected_value, expected_status)


def test_substitute_data_qualifies_success_but_not_failure(make_results):
    results = make_results(TABLES, is_substitute=True, source="a survey")
    passed, failed = (
        parse_and_evaluate_claim(CLAIM | SRS | {"rule": {"above": bound}}, results) for bound in (0, 1)
    )
    assert (passed["verdict"], passed["data"]) == ("reproduced on stand-in data", "a survey")
    assert failed["verdict"] == "not reproduced"
    assert failed["rule"] == "each auc in auc.tsv where method is SRS: above 1"


def test_evaluate_claims_lists_only_requested_claim_sets(make_results):
    claim_sets = {
        name: [Claim(claim=name, source="", paper=1, not_run="No data.")] for name in ("ours", "other")
    }
    for requested, expected_claims in ((None, []), ("ours", ["ours"])):
        assert (
            evaluate_claims(claim_sets, [make_results(TABLES, {"claims": requested})])["claim"].tolist()
            == expected_claims
        )


@pytest.mark.parametrize(
    ("value", "claim", "expected_status"),
    [
        (0.28, {"paper": 0.53, "rule": {"within": 0.38}, "chance": 0.5}, "inconclusive"),
        (0.10, {"paper": 0.53, "rule": {"within": 0.38}, "chance": 0.5}, "not reproduced"),
        (0.7, {"paper": 0.74, "rule": {"within": 0.1}, "test_rows": 14}, "inconclusive"),
        (0.7, {"paper": 0.74, "rule": {"within": 0.1}, "test_rows": 31}, "reproduced"),
        (0.85, {"rule": {"within": 0.1}, "chance": 0.5}, "reproduced"),
        (-0.2, {"rule": {"below": 0}, "error": "interval"}, "reproduced"),
        (-0.05, {"rule": {"below": 0}, "error": "interval"}, "inconclusive"),
        (0.05, {"rule": {"below": 0}, "error": "interval"}, "inconclusive"),
        (0.2, {"rule": {"below": 0}, "error": "interval"}, "not reproduced"),
        (0.2, {"rule": {"below": 0}, "error": 0.3}, "inconclusive"),
        (0.0, {"rule": {"above": 0.01, "at_most": 0.05}, "error": "interval"}, "inconclusive"),
        (0.6, {"rule": {"above": 0.5}, "error": "binomial"}, "inconclusive"),  # 30 of 50: 0.46 to 0.74
        (0.6, {"rule": {"above": 0.45}, "error": "binomial"}, "reproduced"),
        (0.2, {"rule": {"below": 0.001}, "needs": {"rows": 31}}, "inconclusive"),
        (0.2, {"rule": {"below": 0.001}, "needs": {"rows": 30}}, "not reproduced"),
        (1e-4, {"rule": {"below": 0.001}, "needs": {"rows": 31}}, "reproduced"),
    ],
)
def test_underpowered_claim_is_inconclusive(make_results, value, claim, expected_status):
    table = {"auc": [value], "low": [value - 0.1], "high": [value + 0.1], "rows": [30]}
    assert parse_and_evaluate_claim(CLAIM | claim, make_results({"auc": table}))["verdict"] == expected_status


@pytest.mark.parametrize(
    ("paper", "splits", "expected_status"),
    [
        (0.9, [0.8, 0.85, 0.9] * 10, "reproduced"),
        (0.97, [0.8, 0.85, 0.9] * 10, "not reproduced"),
        (0.69, [0.5, 0.7, 0.9] * 10, "inconclusive"),
        (0.9, [0.89, 0.9, 0.91], "inconclusive"),
    ],
)
def test_among_splits_compares_paper_value_with_prediction_interval(
    make_results, paper, splits, expected_status
):
    claim = CLAIM | {"paper": paper, "rule": {"among_splits": 0.95}, "chance": 0.5}
    assert (
        parse_and_evaluate_claim(claim, make_results({"auc": {"auc": splits}}))["verdict"] == expected_status
    )


def test_evaluate_claim_ignores_stale_table(make_results):
    make_results(TABLES)
    assert (
        parse_and_evaluate_claim(CLAIM | SRS | {"rule": {"above": 0}}, make_results({}))["verdict"]
        == "not run"
    )


def test_evaluate_claim_rejects_unknown_column(make_results):
    with pytest.raises(InputError, match="Did you mean 'method'"):
        parse_and_evaluate_claim(
            CLAIM | {"where": {"metod": "SRS"}, "rule": {"above": 0}}, make_results(TABLES)
        )
