import re

import pandas as pd
import pytest

from srsflow.figures.style import Plot, create_figure, save_plot
from srsflow.kinds.common.interface import AnalysisKind
from srsflow.report.claim import Claim
from srsflow.report.claim_evaluation import evaluate_claims
from srsflow.report.page import describe_analysis, render_report

MARKUP = '<b id="x">&'
CLAIM = Claim(claim="It works.", source="Fig 2", paper="yes", not_run="No data.")
SAMPLE_SIZE_CLAIM = Claim(
    claim="It has 9 rows.", source="Table 1", paper=9, not_run="No data.", type="sample size"
)


def render_page(results, text="Fine."):
    kind = AnalysisKind(
        split_dataset=None, table_captions={"summary": "A summary."}, build_summary=lambda tables: [text]
    )
    return render_report(
        [describe_analysis(results, kind)],
        evaluate_claims({"paper": [CLAIM, SAMPLE_SIZE_CLAIM, SAMPLE_SIZE_CLAIM]}, [results]),
        1,
    )


def test_report_escapes_user_text_and_loads_no_external_resources(make_results):
    settings = {"claims": None, "label": MARKUP}
    results = make_results({"summary": {MARKUP: [MARKUP]}}, settings, MARKUP, source=MARKUP, notes=[MARKUP])
    png_path = results.dataset_path.parent / "figures" / "a.png"
    save_plot(
        Plot(create_figure(size=(3, 2))[0], pd.DataFrame({"x": [1]}), MARKUP, f"µ {MARKUP}"), png_path, MARKUP
    )
    results.output_paths.append(png_path)
    page = render_page(results, MARKUP)
    assert MARKUP not in page
    assert "µ &lt;b id=&#34;x&#34;&gt;&amp;" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_report_omits_participant_rows_and_directory_names(make_results):
    tables = {"summary": {"auc": [0.91234], "name": ["-ve control"]}, "predictions": {"id": ["patient-17"]}}
    page = render_page(make_results(tables, {"claims": None, "table": "/secret/study/rows.csv"}))
    assert "0.912<" in page
    assert ">-ve control<" in page
    assert "rows.csv" in page
    assert "patient-17" not in page
    assert "secret" not in page


def test_report_shows_claims_only_if_requested(make_results):
    assert "It works." not in render_page(make_results({}))
    page = render_page(make_results({}, {"claims": "paper"}))
    assert "It works." in page
    assert "config/paper.yaml" in page
    assert re.findall(r'(Findings|sample sizes):</span> <span class="count">(\d)', page) == [
        ("Findings", "1"),
        ("sample sizes", "2"),
    ]


def test_report_anonymises_single_patient_file(make_results):
    files = ["cohort.csv", "Ann_Smith.csv"]
    applied = {
        "file": files,
        "scores": ["tables/scored/cohort.tsv", "tables/scored/Ann_Smith.tsv"],
        "rows": [80, 1],
    }
    results = make_results(
        {"applied": applied, "shift": {"file": files}}, {"claims": None, "apply_to": files}
    )
    kind = AnalysisKind(
        split_dataset=None,
        table_captions={"applied": "", "shift": ""},
        build_summary=lambda tables: list(tables["shift"]["file"]),
    )
    page = render_report([describe_analysis(results, kind)], evaluate_claims({}, [results]), 1)
    assert "Smith" not in page
    assert "cohort.csv" in page
    assert "file 2 of applied.tsv" in page


@pytest.mark.parametrize("public_data", [False, True])
def test_private_figure_is_embedded_only_for_public_data(make_results, public_data):
    results = make_results({}, {"claims": None, "public_data": public_data})
    png_path = results.dataset_path.parent / "figures" / "row.png"
    plot = Plot(
        create_figure(size=(3, 2))[0], pd.DataFrame({"x": [1]}), "Called ill", "One row.", private=True
    )
    save_plot(plot, png_path, "Data: test")
    results.output_paths.append(png_path)
    page = render_page(results)
    assert "mine/figures/row.png" in page
    assert ("base64," in page) == public_data
    assert ("Called ill" in page) == public_data
    assert {path.stat().st_mode & 0o777 for path in png_path.parent.iterdir()} == {0o600}
