import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

from srsflow.cli.stats import stats
from srsflow.errors import InputError
from srsflow.popgen.statistics import site_tables
from srsflow.popgen.statistics.catalogue import STATISTICS
from srsflow.popgen.statistics.settings import Settings

Z_COLUMNS = [f"{name}_z" for name in STATISTICS]


def test_stats_writes_expected_columns_and_status_counts(case):
    result, table = case.run_command("--truncate")
    assert result.exit_code == 0
    assert list(table) == ["chrom", "pos", "daf", *STATISTICS, *Z_COLUMNS]
    assert (table[Z_COLUMNS].isna().to_numpy() == table[list(STATISTICS)].isna().to_numpy()).all()
    expected = case.compute_statistics()
    np.testing.assert_allclose(table[list(STATISTICS)], expected.sites[list(STATISTICS)])
    pd.testing.assert_frame_equal(pd.read_csv(case.directory / "out.account.tsv", sep="\t"), expected.account)


def test_stats_reports_omitted_statistics_for_minimal_vcf(create_case):
    case, rng = create_case(site_count=400, sample_counts=(20, 5, 5)), np.random.default_rng(0)
    for record in case.records:
        record[7:] = [
            ".",
            "GT",
            *("./." if rng.random() < 0.07 else call.replace("|", "/") for call in record[9:]),
        ]
    del case.header[1]
    options = [case.write_vcf(), "-o", case.directory / "out.tsv", "--windows", 5000, "--plot"]
    options += ["--ehh", f"1:{case.position[case.core_row]}"]
    result = CliRunner().invoke(stats, list(map(str, options)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    table, status_counts = (pd.read_table(case.directory / f"out{suffix}.tsv") for suffix in ("", ".account"))
    names = ["iHS", "nSL", "iHH12", "Beta_folded"]
    assert list(table) == ["chrom", "pos", "daf", *names, *(f"{name}_z" for name in names), "mode"]
    assert table[names].count().min() > 50
    assert table["daf"].max() == 0.5
    assert set(table["mode"]) == {"unphased_unpolarised"}
    outcomes = " ".join(status_counts["outcome"])
    assert all(
        phrase in outcomes
        for phrase in ("lack of an outgroup", "lack of ancestral", "minor allele", "Unphased")
    )
    assert pd.read_table(case.directory / "out.windows.tsv")["pi"].notna().all()
    assert (case.directory / "out.windows.png").stat().st_size > 10_000


def test_contigs_are_scored_separately_and_standardised_jointly(create_case):
    case, other = create_case(0), create_case(1)
    separate_tables = []
    for single_case, name in ((case, "one.json"), (other, "two.json")):
        separate_tables.append(single_case.run_command("--save-reference", case.directory / name)[1])
    _, pooled = case.run_command(
        "--reference", case.directory / "one.json", "--reference", case.directory / "two.json"
    )
    case.records += [["2", *record[1:]] for record in other.records]
    _, table = case.run_command()
    np.testing.assert_array_equal(table[list(STATISTICS)], pd.concat(separate_tables)[list(STATISTICS)])
    np.testing.assert_array_equal(table[Z_COLUMNS][: len(pooled)], pooled[Z_COLUMNS])
    assert not pooled[Z_COLUMNS].equals(separate_tables[0][Z_COLUMNS])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--region", "1:9-5"], "ends before it starts"),
        (["--region", "1:900000-990000"], "no usable SNP among 0 records"),
        (["--target", "B"], "must all differ"),
        (["--outgroups", "", "--statistics", "Fst"], "Fst needs an outgroup"),
        (["--statistics", "iSH"], "no statistic 'iSH'"),
        (["--ancestral", "nowhere.fa"], "nor an existing file"),
        (["--ancestral", "none", "--statistics", "Beta"], "Beta needs ancestral alleles"),
        (["--target", "", "--outgroups", ""], "must name one of 'A', 'B', 'C'"),
        (["--ehh", "1:1001"], "The nearest is at"),
    ],
)
def test_input_error_leaves_no_output(case, options, message):
    result, _ = case.run_command(*options)
    assert result.exit_code == 1
    assert message in result.output
    assert {path.name for path in case.directory.iterdir()} == {"case.vcf", "samples.txt"}


def test_plot_data_matches_sites_and_naive_ehh(case):
    position = case.position[case.core_row]
    _, table = case.run_command("--truncate", "--plot", "--ehh", f"chr1:{position}", "--maf", "0")
    assert (case.directory / "out.region.png").stat().st_size > 10_000
    assert pd.read_csv(case.directory / "out.region.tsv", sep="\t")["pos"].equals(table["pos"])
    curves = pd.read_csv(case.directory / "out.ehh.tsv", sep="\t")
    carriers = case.groups[0][:, case.groups[0][case.core_row] == 1]
    for name, haplotypes in {"A, derived": carriers, "B": case.groups[1]}.items():
        curve = curves[curves["haplotypes"] == name]
        assert curve["pos"].min() < position < curve["pos"].max()
        for end, value in zip(curve["pos"], curve["EHH"], strict=True):
            span = haplotypes[(case.position >= min(end, position)) & (case.position <= max(end, position))]
            identical_mask = (span[:, :, None] == span[:, None, :]).all(0)
            assert value == pytest.approx(identical_mask[np.triu_indices(len(identical_mask), 1)].mean())


def test_downsample_for_plot_retains_extremes(monkeypatch):
    monkeypatch.setattr(site_tables, "MAX_PLOTTED_SITES", 100)
    z = np.random.default_rng(0).normal(size=1003)
    z[:40] = np.nan
    downsampled = site_tables.downsample_for_plot(
        pa.table({"chrom": ["1"] * 1003, "pos": np.arange(1003), "iHS_z": z}), 1003
    )
    assert len(downsampled) <= 100
    assert {np.nanargmax(z), np.nanargmin(z)} <= set(downsampled["pos"].to_pylist())


def test_reference_with_different_settings_logs_warning(case, caplog):
    case.run_command("--save-reference", case.directory / "scale.json", "--maf", "0.2")
    case.run_command("--reference", case.directory / "scale.json")
    assert "scale.json has maf 0.2, and this run 0.05" in caplog.text


def test_setting_bounds_match_between_cli_and_python(case):
    result, _ = case.run_command("--maf", "5")
    assert result.exit_code
    assert "0<=x<0.5" in result.output
    with pytest.raises(InputError, match=r"maf: 5 should be less than 0\.5"):
        Settings(maf=5)
