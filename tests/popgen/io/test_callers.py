"""The same genotypes in each variant caller's format give the same tables."""

import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings

CHROM, POS, _, REF, ALT, _, FILTER, INFO, FORMAT, FIRST_SAMPLE = range(10)
# FILTER, INFO, FORMAT, a call, and the ways to write a missing one.
CALLERS = {
    "GATK": (
        "PASS",
        "AC=2;BaseQRankSum=-1.2e+00",
        "GT:AD:DP:GQ:PGT:PID:PL:PS",
        "{}:4,5:9:99:.:.:90,0,80",
        ["./.:0,0:0:.:.:.:0,0,0", "0/0:0,0:0:0:.:.:0,0,0", "./."],
    ),
    "bcftools": (".", "DP=90;DP4=1,2,3,4", "GT:PL", "{}:0,30,255", ["./.:0,0,0", "0/0:0,0,0"]),
    "freebayes": (".", "AB=0.5;TYPE=snp", "GT:DP:AD:RO:GL", "{}:9:4,5:4:-9.1,0,-8", [".", ".:.:.:.:."]),
    "Stacks": ("PASS", "NS=18;AF=0.2", "GT:DP:AD:GQ:GL", "{}:9:4,5:40:-9.1,-0.00,-8", ["./.", "./.:.:.:.:."]),
    "ipyrad": ("PASS", "NS=18;DP=90", "GT:DP:CATG", "{}:9:0,4,0,5", ["./.:0:0,0,0,0"]),
    "PLINK": (".", "PR", "GT", "{}", ["./."]),
    "half calls": (".", ".", "GT", "{}", ["./1", "0/.", "."]),
}


def compute_tables(case, **options):
    result = selection_statistics(case.write_vcf(), settings=Settings(windows=5000, truncate=True), **options)
    return result.sites, result.windows


@pytest.mark.parametrize("caller", CALLERS)
def test_caller_specific_fields_do_not_change_tables(case, caller):
    case.header = ["##fileformat=VCFv4.2", '##FORMAT=<ID=PS,Number=1,Type=Integer,Description="">']
    for record in case.records:
        record[INFO:] = [".", "GT", *("/".join(sorted(call[::2])) for call in record[FIRST_SAMPLE:])]
    case.drop_calls(0.1)
    expected, rng = compute_tables(case), np.random.default_rng(0)
    *fields, call, missing_calls = CALLERS[caller]
    for record in case.records:
        calls = [
            rng.choice(missing_calls) if genotype == "./." else call.format(genotype)
            for genotype in record[FIRST_SAMPLE:]
        ]
        record[FILTER:] = [*fields, *calls]
    assert expected[0]["nSL"].notna().any()
    for table, expected_table in zip(compute_tables(case), expected, strict=True):
        pd.testing.assert_frame_equal(table, expected_table)


@pytest.mark.parametrize("uncalled", ["./.", None])
def test_all_sites_vcf_counts_only_called_bases(create_case, uncalled):
    case = create_case(spacings=(10, 20, 40))
    start, end = 700, 1500
    case.records = [record for record in case.records if not start < int(record[POS]) <= end]
    mask = case.write_file("mask.bed", f"1\t0\t{start}\n1\t{end}\t{case.position[-1]}\n")
    expected, snps = (
        case.compute_statistics(windows=1000, mask=mask),
        {int(record[POS]): record for record in case.records},
    )
    case.records = []
    for position in range(1, case.position[-1] + 1):
        if call := uncalled if start < position <= end else "0/0":
            invariant = ["1", str(position), ".", "A", ".", ".", ".", ".", "GT", *[call] * len(case.samples)]
            case.records.append(snps.get(position, invariant))
    result = case.compute_statistics(windows=1000)
    assert result.windows["accessible"].tolist()[:2] == [700, 500]
    pd.testing.assert_frame_equal(result.windows, expected.windows)
    pd.testing.assert_frame_equal(result.sites, expected.sites)


def test_invariant_array_snps_do_not_imply_all_sites_vcf(case):
    for record in case.records[:100]:
        record[ALT], record[FIRST_SAMPLE:] = ".", ["0/0"] * len(case.samples)
    assert case.compute_statistics(windows=5000).windows["accessible"][0] == 5000


def test_mask_with_states_includes_only_callable_bases(case):
    states = case.write_file(
        "states.bed", "1\t0\t3000\tNO_COVERAGE\n1\t3000\t9000\tCALLABLE\n1\t9000\t30000\tREF_N\n"
    )
    expected = case.compute_statistics(
        windows=5000, mask=case.write_file("plain.bed", "1\t3000\t9000\tname\n")
    )
    pd.testing.assert_frame_equal(
        case.compute_statistics(windows=5000, mask=states).windows, expected.windows
    )


def test_inbred_lines_are_recognised_beside_a_haploid_organelle(create_case):
    case = create_case(site_count=300)
    for row, record in enumerate(case.records):
        record[CHROM], call = ("1", "{0}/{0}") if row < 290 else ("Pt", "{0}")
        record[FIRST_SAMPLE:] = [call.format(genotype[0]) for genotype in record[FIRST_SAMPLE:]]
    assert case.compute_statistics().haplotypes["A"] == 8


def test_contig_name_is_preserved(case):
    for record in case.records:
        record[CHROM] = "échafaudage_1"
    assert set(case.compute_statistics(region="échafaudage_1").sites["chrom"]) == {"échafaudage_1"}


@pytest.mark.parametrize("call", ["{0}", "{0}/{2}"])
def test_samples_without_calls_on_contig_are_not_imputed(create_case, call):
    """As females on chrY, or a failed library."""
    case = create_case(site_count=600)
    for record in case.records[300:]:
        record[CHROM], calls = "Y", [call.format(*genotype) for genotype in record[FIRST_SAMPLE:]]
        record[FIRST_SAMPLE:] = [*["./."] * 6, *calls[6:]]
    actual = compute_tables(case, region="Y")
    assert actual[0].equals(compute_tables(case)[0].query("chrom == 'Y'").reset_index(drop=True))
    for record in case.records:
        del record[FIRST_SAMPLE : FIRST_SAMPLE + 6]
    del case.samples[:6]
    assert actual[0]["nSL"].notna().any()
    for table, expected_table in zip(actual, compute_tables(case, region="Y"), strict=True):
        pd.testing.assert_frame_equal(table, expected_table)


def test_h12_excludes_sample_without_calls_in_window(case):
    for record in case.records:
        if int(record[POS]) <= 5000:
            record[FIRST_SAMPLE : FIRST_SAMPLE + 3] = [".|."] * 3
    _, sizes = np.unique(case.alleles[case.position <= 5000, 6:], axis=1, return_counts=True)
    frequencies = np.sort(sizes) / sizes.sum()
    assert compute_tables(case)[1]["H12"][0] == pytest.approx(
        (frequencies**2).sum() + 2 * frequencies[-1] * frequencies[-2]
    )


def test_last_window_ends_at_mask_end_without_contig_length(case):
    end = case.position[-1] + 900
    windows = case.compute_statistics(
        windows=10**6, mask=case.write_file("mask.bed", f"1\t0\t{end}\n")
    ).windows
    assert windows[["end", "accessible"]].values.tolist() == [[end, end]]


def test_tajimas_d_ignores_snps_with_one_called_individual(case):
    for record in case.records[::2]:
        record[FIRST_SAMPLE:] = ["0|1", *[".|."] * (len(case.samples) - 1)]
    actual = compute_tables(case)[1]["TajimaD"]
    del case.records[::2]
    np.testing.assert_allclose(actual[:5], compute_tables(case)[1]["TajimaD"][:5])
