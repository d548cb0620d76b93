"""Input files as other programs write them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow.cli.stats import stats
from srsflow.errors import InputError
from srsflow.popgen.io.maps.genetic_map import GeneticMap
from srsflow.popgen.io.samples import select_samples

CASES = Path(__file__).parent / "cases"
A_AGAINST_B = "--samples pops.txt --target A --outgroups B"


@pytest.fixture
def run_stats(tmp_path, monkeypatch):
    """A function that runs `srsflow stats` in a copy of a case directory, returning the table or the error."""

    def run_in_directory(case_name, options):
        monkeypatch.chdir(shutil.copytree(CASES / case_name, tmp_path, dirs_exist_ok=True))
        result = CliRunner().invoke(stats, [*options.split(), "-o", "o.tsv"], catch_exceptions=False)
        return result.output if result.exit_code else pd.read_table("o.tsv").set_index("pos")

    return run_in_directory


def test_calls_without_reads_are_missing(run_stats):
    site = run_stats("depth-zero", f"in.vcf.gz {A_AGAINST_B}").loc[69808]
    assert (site["daf"], round(site["Fst"], 3)) == (0.5, -0.121)
    assert pd.read_table("o.account.tsv").query("outcome.str.contains('DP=0')")["count"].item() > 100


@pytest.mark.parametrize(
    ("keys", "call", "is_called"),
    [
        ("GT:AD:DP:GQ:PL", "0/0:0,0:0:0:0,0,0", False),
        ("GT:GQ:DP", "0/0:0:0", False),
        ("GT:DP", "0/0:0", False),
        ("GT:DP:GQ", "0/0:0:.", False),
        ("GT:AD", "0/0:0,0", False),
        ("GT:AD", "0/0:0,10", True),
        ("GT:DP:GQ", "0/0:10:0", True),
        ("GT:DP:GQ", "0/0:0:30", True),
        ("GT:DP:GQ", "0/0:.:.", True),
        ("GT:DP:GQ", "0/0", True),
        ("GT:DP:GQ", "0|0:0:0", True),
        ("GT:DP:DS", "0/0:0:0.01", True),
        ("GT:GP:DP", "0/0:1,0,0:0", True),
        ("GT:DPX", "0/0:0", True),
        ("GT:DP:GQ", "0/0:0:3", False),
        ("GT:GQ:MIN_DP", "0/0:1:0", False),
        ("GT:PL", "0/0:0,0,0", False),
        ("GT:PL", "0/0:0", True),
        ("GT:PL:AD", "0/0:0,0,0:4,0", True),
        ("GT:FT:DP", "0/0:q10;DP3:9", False),
        ("GT:DS:FT", "0|0:0.01:PASSABLE", False),
        ("GT:FT:DP", "0/0:PASS:9", True),
        ("GT:FT", "0/0:.", True),
    ],
)
def test_format_fields_determine_whether_call_is_missing(case, keys, call, is_called):
    case.records[case.core_row][8:10] = keys, call
    derived = case.groups[0][case.core_row, 2:].sum()
    daf = case.compute_statistics().sites.set_index("pos")["daf"][case.position[case.core_row]]
    assert daf == derived / (16 if is_called else 14)


@pytest.mark.parametrize("ancestral", ["", "--ancestral ref"])
def test_fst_does_not_depend_on_which_allele_is_ref(run_stats, ancestral):
    table = run_stats("fixed-differences", f"in.vcf {A_AGAINST_B} --statistics Fst {ancestral}")
    assert table["Fst"].round(4).tolist() == [-0.0407, 1, 1, 0.4737]


@pytest.mark.parametrize("unphased", [False, True])
def test_without_ancestral_alleles_no_value_depends_on_ref(case, unphased):
    for record in case.records[::7]:
        record[10] = record[11] = ".|."

    def compute_scores():
        vcf = case.write_file("bare.vcf", case.format_vcf().replace("AA=A", ".").replace("##INFO", "##note"))
        return case.compute_statistics(vcf, unphased=unphased).sites

    before = compute_scores()
    for record in case.records:
        record[3:5], record[9:] = "GA", [call.translate({48: 49, 49: 48}) for call in record[9:]]
    pd.testing.assert_frame_equal(compute_scores(), before)
    assert before["iHS"].notna().any()
    assert before["daf"].between(0, 0.5).all()


def test_imputation_server_filter_values_pass(run_stats, case, caplog):
    assert len(run_stats("typed-sites", f"in.vcf.gz {A_AGAINST_B}")) == 234
    values = ["GENOTYPED", "GENOTYPED_ONLY", "LowQual", "LowQual", "GENOTYPED;R2", "PASSED"]
    for record, value in zip(case.records, values, strict=False):
        record[6] = value
    case.run_command()
    assert "FILTER (LowQual: 2; GENOTYPED;R2: 1; PASSED: 1)" in caplog.text


def test_numeric_alleles_are_accepted(run_stats):
    assert len(run_stats("binary-alleles", f"in.vcf.gz {A_AGAINST_B} --ancestral ref")) == 48


def test_cattle_x_does_not_use_map_of_autosome_23(run_stats):
    options = "x.vcf.gz --samples s.tsv --target P --statistics iHH12 --ancestral ref --map"
    assert "23 is X only in humans" in run_stats("cattle-x", f"{options} cow.map")
    assert run_stats("cattle-x", f"{options} x.map")["iHH12"].quantile(0.25) == pytest.approx(
        0.0073, abs=5e-5
    )


@pytest.mark.parametrize(
    ("name", "lengths"), [("plink.chrX.map", {}), ("a.map", {"22": 0}), ("a.map", {"chrX": 155_270_560})]
)
def test_human_x_uses_plink_code_23(tmp_path, name, lengths):
    (tmp_path / name).write_text("23 . 0 0\n23 . 2 1000000\n")
    assert GeneticMap(tmp_path / name, lengths).interpolate_centimorgans("X", np.array([500_000])) == 1


@pytest.mark.parametrize(
    ("name", "contig", "expected"),
    [
        ("shapeit2_chr1.txt", "1", [0.5, 1]),
        ("pyrho.rmap", "7", [0.5, 1]),
        ("map_chr10A.txt", "chr10A", [0.5, 1]),
    ],
)
def test_shapeit_pyrho_and_named_maps_are_interpolated(name, contig, expected):
    genetic_map = GeneticMap(CASES / "maps" / name)
    assert genetic_map.interpolate_centimorgans(contig, np.array([500_100, 1_000_100])) == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="but the genotypes are on '10'"):
        genetic_map.interpolate_centimorgans("10", np.array([500_100]))


def test_map_named_after_contig_applies_only_to_it(tmp_path):
    paths = [shutil.copy(CASES / "maps" / "pyrho.rmap", tmp_path / f"LG{index}.rmap") for index in (1, 11)]
    genetic_map = GeneticMap(paths, {"LG1": 0, "LG11": 0, "LG2": 0})
    assert genetic_map.interpolate_centimorgans("LG11", np.array([2_000_100])) == pytest.approx(3)
    with pytest.raises(InputError, match="but the genotypes are on 'LG2'"):
        GeneticMap(paths[0], {"LG1": 0, "LG2": 0}).interpolate_centimorgans("LG2", np.array([1]))


def test_map_in_morgans_requires_map_unit(case):
    morgans = case.write_file("morgans.map", "1 . 0 0\n1 . 0.012 1000000\n")
    with pytest.raises(InputError, match=r"0.012 cM/Mb.*--map-unit"):
        case.compute_statistics(genetic_map=morgans)
    expected = case.compute_statistics(genetic_map=1.2e-8).sites
    pd.testing.assert_frame_equal(
        case.compute_statistics(genetic_map=morgans, map_unit="Morgans").sites, expected
    )
    in_centimorgans = case.compute_statistics(genetic_map=morgans, map_unit="cM").sites
    np.testing.assert_allclose(100 * in_centimorgans["iHH12"], expected["iHH12"])


@pytest.mark.parametrize(
    ("header", "row", "vcf_name"),
    [
        ("", "fam {name} {population}", "{name}"),
        ("", "{name} {name} {population}", "{name}"),
        ("", "{name} {name} {population}", "{name}_{name}"),
        ("", "{population} {name} 0 0 1 -9", "{name}"),
        ("", "{population} {name} 0 0 1 -9", "{population}_{name}"),
        ("#FID\tIID\tSEX\tPOP\n", "0\t{name}\t2\t{population}", "{name}"),
    ],
)
def test_select_samples_reads_plink_lists(tmp_path, header, row, vcf_name):
    individuals = [{"name": f"s{index}", "population": population} for index, population in enumerate("ABAB")]
    (tmp_path / "list").write_text(
        header + "".join(f"{row.format(**individual)}\n" for individual in individuals)
    )
    names = [vcf_name.format(**individual) for individual in individuals]
    assert select_samples(tmp_path / "list", ["B", "A"], "a.vcf", names) == [[1, 3], [0, 2]]


def test_select_samples_rejects_ambiguous_population_column(tmp_path):
    (tmp_path / "a.fam").write_text("x s0 0 0 1 2\ny s1 0 0 2 1\n")
    with pytest.raises(InputError, match="column 5 or of column 6"):
        select_samples(tmp_path / "a.fam", ["1"], "a.vcf", ["s0", "s1"])


@pytest.mark.parametrize("contig", ["HLA-A*01:01:01", "chr6:100-900"])
def test_region_accepts_contig_name_with_colons(case, contig):
    expected = case.compute_statistics().sites.drop(columns="chrom")
    case.header.append(f"##contig=<ID={contig}>")
    case.records = [case.records[0], *([contig, *record[1:]] for record in case.records)]
    for vcf in (case.write_vcf(), case.write_indexed_vcf()):
        for region in (contig, f"{contig}:1-900,000"):
            pd.testing.assert_frame_equal(
                case.compute_statistics(vcf, region=region).sites.drop(columns="chrom"), expected
            )


def test_inbred_lines_count_once(run_stats):
    inbred_sites, haploids = (
        run_stats("inbred", f"{name}.vcf.gz {A_AGAINST_B}") for name in ("in", "haploid")
    )
    pd.testing.assert_frame_equal(inbred_sites, haploids)
    assert (round(inbred_sites["Fst"].mean(), 3), inbred_sites["iHS"].count()) == (0.048, 44)
    assert run_stats("inbred", f"in.vcf.gz {A_AGAINST_B} --outbred")["Fst"].mean() == pytest.approx(
        0.098, abs=5e-4
    )


def test_snp_array_scales_distance_settings(run_stats, caplog):
    assert run_stats("snp-array", "in.vcf.gz")["nSL"].count() > 200
    assert "gap_scale is 200,000 bp" in caplog.text


@pytest.mark.parametrize("statistics", ["", "--statistics Fst"])
def test_tetraploids_get_only_allele_count_statistics(run_stats, statistics):
    table = run_stats("tetraploid", f"in.vcf.gz {A_AGAINST_B} --windows 10000 {statistics}")
    assert len(table) == table["Fst"].count() == 48
    assert table["daf"][63] == 1 / 40
    assert "iHS" not in table
    assert "H12" not in pd.read_table("o.windows.tsv")


@pytest.mark.parametrize(
    ("case_name", "options", "expected"),
    [
        ("gvcf-blocks", "--windows 20000", {"accessible": 5000, "pi": 0.00522167}),
        ("padded-snps", "--windows 20000", {"snps": 200, "pi": 0.00270326}),
        ("unused-alt", "--windows 20000", {"snps": 200, "pi": 0.00270109}),
        ("glnexus-depth-zero", "--windows 10000", {"pi": 0.00265695}),
        ("vcf-trailing-tab", "--windows 20000", {"snps": 150, "pi": 0.00188605}),
        ("pseudo-haploid-mix", f"--windows 50000 {A_AGAINST_B}", {"pi": 0.00261527, "Fst": -0.006096}),
        (
            "merged-no-homref",
            f"--windows 30000 {A_AGAINST_B} --missing-as-ref",
            {"pi": 0.00237428, "TajimaD": 0.1734, "Fst": 0.00003},
        ),
        ("maf-filtered", "--windows 50000 --ignore-frequency-filter", {"TajimaD": 1.25}),
    ],
)
def test_window_statistics_match_known_values(run_stats, case_name, options, expected):
    run_stats(case_name, f"in.vcf.gz {options}")
    window = pd.read_table("o.windows.tsv").iloc[0]
    for name, value in expected.items():
        decimal_count = len(np.format_float_positional(value).partition(".")[2])
        assert window[name] == pytest.approx(value, abs=0.6 * 10**-decimal_count), name


def test_glnexus_calls_without_reads_are_counted(run_stats):
    run_stats("glnexus-depth-zero", "in.vcf.gz")
    assert pd.read_table("o.account.tsv").query("outcome.str.contains('DP=0')")["count"].item() == 294


def test_merged_single_sample_vcfs_are_rejected(run_stats):
    assert "--missing-as-ref" in run_stats("merged-no-homref", f"in.vcf.gz {A_AGAINST_B}")


def test_frequency_filter_makes_diversity_undefined(run_stats):
    run_stats("maf-filtered", "in.vcf.gz --windows 50000 --plot")
    assert pd.read_table("o.windows.tsv")[["pi", "thetaW", "TajimaD", "NCD1"]].isna().all(axis=None)
    assert "NCD1, dxy are NA without --ignore-frequency-filter" in Path("o.account.tsv").read_text()
    assert Path("o.windows.png").is_file()


@pytest.mark.parametrize(
    ("name", "clean_name"),
    [
        ("invariant_pl", "invariant_clean"),
        ("genotype_filter", "genotype_filter_clean"),
        ("symbolic_allele", "clean"),
        ("phase_set_list", "clean"),
    ],
)
def test_specification_features_match_equivalent_vcf(run_stats, name, clean_name):
    expected_sites = run_stats("specification", f"{clean_name}.vcf.gz --windows 300")
    expected_windows = pd.read_table("o.windows.tsv")
    sites = run_stats("specification", f"{name}.vcf.gz --windows 300")
    pd.testing.assert_frame_equal(pd.read_table("o.windows.tsv"), expected_windows)
    pd.testing.assert_frame_equal(sites, expected_sites)


def test_filter_is_matched_in_full(run_stats):
    assert len(run_stats("specification", "filter_prefix.vcf.gz")) == 15
