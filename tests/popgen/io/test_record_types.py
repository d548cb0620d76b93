"""Multiallelic, padded and filtered records and reference blocks give the rates of the genotypes they encode."""

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.vcf.file import VcfFile
from srsflow.popgen.statistics import chunks
from srsflow.popgen.statistics.api import Genotypes, selection_statistics
from srsflow.popgen.statistics.settings import Settings

CHROM, POS, _, REF, ALT, _, FILTER, INFO, FORMAT, FIRST_SAMPLE = range(10)
SHORT_DISTANCES = {"max_extend": 600, "max_gap": 1000, "max_extend_nsl": 3, "gap_scale": 500, "windows": 1000}


def assert_same_tables(actual, expected):
    pd.testing.assert_frame_equal(actual.sites, expected.sites)
    pd.testing.assert_frame_equal(actual.windows, expected.windows)


def format_calls(alleles):
    return [f"{first}|{second}" for first, second in alleles.reshape(-1, 2)]


@pytest.fixture(params=[1 << 22, 1], ids=["one block", "a block per record"])
def block_bytes(request, monkeypatch):
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", request.param)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000 * request.param)


@pytest.mark.parametrize("layout", ["joined", "split", "duplicated", "beside an indel", "arrays"])
def test_multiallelic_sites_count_in_pi_and_dxy(case, layout, block_bytes):
    rng, alleles, records = np.random.default_rng(0), case.alleles.copy(), []
    alleles[::3] = np.where(rng.random(alleles[::3].shape) < 0.2, 2, alleles[::3])
    for record, row in zip(case.records, alleles, strict=True):
        joined = [[*record[:ALT], "G,T", *record[ALT + 1 : FIRST_SAMPLE], *format_calls(row)]]
        split = [
            [*record[:ALT], alt, *record[ALT + 1 : FIRST_SAMPLE], *format_calls((row == index).astype(int))]
            for index, alt in ((1, "G"), (2, "T"))
        ]
        indel = [[*record[:ALT], "AC", *record[ALT + 1 :]]]
        records += {"split": split, "duplicated": 2 * joined, "beside an indel": indel + joined}.get(
            layout, joined
        )
    case.records, length = records, case.position[-1]
    if layout == "arrays":
        data = Genotypes(
            case.position, alleles.reshape(len(alleles), -1, 2), [name[0] for name in case.samples]
        )
        result = selection_statistics(data, "A", ["B"], settings=Settings(windows=10**6))
    else:
        result = case.compute_statistics(windows=10**6)
    target, outgroup = alleles[:, :16], alleles[:, 16:28]
    mutation_count = sum(len(set(row)) - 1 for row in target)
    expected = {
        "pi": (target[:, :, None] != target[:, None]).sum() / (16 * 15) / length,
        "dxy": (target[:, :, None] != outgroup[:, None]).sum() / (16 * 12) / length,
        "thetaW": mutation_count / (1 / np.arange(1, 16)).sum() / length,
    }
    assert result.windows.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    record_count = len(alleles) if layout == "arrays" else len(records)
    assert result.account.query("subject == 'records'")["count"].sum() == record_count


@pytest.mark.parametrize(
    ("offset", "ref", "alt", "ancestral", "allele"),
    [
        (0, "A", "G,<NON_REF>", "A", "1"),
        (0, "A", "*,C,G", "A", "3"),
        (0, "ATT", "A,GTT", "ATT", "2"),
        (2, "TCAC", "TCGC", "TCAC", "1"),
        (1, "ca", "cg", "A", "1"),
    ],
)
def test_padding_and_unused_alleles_change_nothing(case, offset, ref, alt, ancestral, allele):
    expected = case.compute_statistics(windows=5000)
    for record in case.records[:-1:2]:
        record[POS], record[INFO] = str(int(record[POS]) - offset), f"AA={ancestral}"
        record[REF], record[ALT] = ref, alt
        record[FIRST_SAMPLE:] = [call.replace("1", allele) for call in record[FIRST_SAMPLE:]]
    assert_same_tables(case.compute_statistics(windows=5000), expected)
    position = case.position[case.core_row // 2 * 2]
    actual = case.compute_statistics(
        case.write_indexed_vcf(), region=f"1:{position}-", statistics=["Fst"]
    ).sites
    assert actual["pos"].tolist() == expected.sites.query("pos >= @position")["pos"].tolist()


def test_mnp_is_split_around_an_overlapping_record(case, block_bytes):
    first, inner, last = case.records[40:43]
    inner[POS], last[POS] = (str(int(first[POS]) + offset) for offset in (1, 2))
    last[FIRST_SAMPLE:] = first[FIRST_SAMPLE:]
    expected = case.compute_statistics(windows=5000)
    first[REF], first[ALT], first[INFO] = "AAA", "GAG", "AA=AAA"
    del case.records[42]
    assert_same_tables(case.compute_statistics(windows=5000), expected)


def test_spanning_deletion_is_a_missing_call(case):
    record = case.records[case.core_row]
    record[FIRST_SAMPLE] = ".|."
    expected = case.compute_statistics(windows=5000)
    record[ALT], record[FIRST_SAMPLE] = "G,*", "2|0"
    assert_same_tables(case.compute_statistics(windows=5000), expected)


def test_filtered_records_are_excluded_from_denominator(case):
    positions = case.position[10:100:3]
    bounds = zip([0, *positions], [*(positions - 1), case.position[-1]], strict=True)
    expected = case.compute_statistics(
        windows=5000, mask=case.write_file("mask.bed", "".join(f"1\t{a}\t{b}\n" for a, b in bounds))
    )
    for record in case.records[10:100:3]:
        record[FILTER] = "MONOALLELIC"
    assert_same_tables(case.compute_statistics(windows=5000), expected)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("alt", "info", "keys", "called", "uncalled"),
    [
        ("<NON_REF>", "END={end}", "GT:DP:GQ:MIN_DP:PL", "0/0:9:30:8:0,30,450", "0/0:0:0:0:0,0,0"),
        ("<*>", "END={end}", "GT:GQ:MIN_DP:PL", "0/0:50:9:0,30,299", "0/0:1:0:0,0,0"),
        (".", "END={end};MinDP=9", "GT:DP", "0/0:9", None),
        ("<*>", ".", "GT:LEN", "0/0:{length}", "./.:{length}"),
    ],
    ids=["GATK", "DeepVariant", "bcftools", "VCF 4.5"],
)
def test_gvcf_blocks_match_a_mask(case, block_bytes, masked, alt, info, keys, called, uncalled):
    length = int(case.position[-1]) + 3500
    case.header[-2] = f"##contig=<ID=1,length={length}>"
    accessible, records = np.ones(length + 1, bool), []
    for index, (previous, position) in enumerate(
        zip([0, *case.position], [*case.position, length + 1], strict=True)
    ):
        call = uncalled if index % 5 == 2 else called
        accessible[previous + 1 : position] = call == called
        if call:
            calls = [call.format(length=position - previous - 1)] * len(case.samples)
            records.append(
                ["1", str(previous + 1), ".", "A", alt, ".", ".", info.format(end=position - 1), keys, *calls]
            )
        records += case.records[index : index + 1]
    accessible[2050:7777] &= not masked
    bounds = np.flatnonzero(np.diff(accessible[1:], prepend=False, append=False)).reshape(-1, 2)
    expected = case.compute_statistics(
        mask=case.write_file("all.bed", "".join(f"1\t{a}\t{b}\n" for a, b in bounds)), **SHORT_DISTANCES
    )
    case.records = records
    mask = case.write_file("mask.bed", f"1\t0\t2049\n1\t7776\t{length}\n") if masked else None
    actual = case.compute_statistics(mask=mask, **SHORT_DISTANCES)
    pd.testing.assert_frame_equal(actual.windows[: len(expected.windows)], expected.windows)
    assert actual.windows["accessible"].sum() == accessible[1:].sum()
    last_window = case.compute_statistics(
        case.write_indexed_vcf(), region=f"1:{length - 1}-", mask=mask, **SHORT_DISTANCES
    ).windows
    pd.testing.assert_frame_equal(last_window, actual.windows[-1:].reset_index(drop=True))


def test_deepvariant_refcall_is_not_a_failed_filter(case):
    case.records[case.core_row][FIRST_SAMPLE:] = ["0/0"] * len(case.samples)
    expected = case.compute_statistics(windows=5000)
    case.records[case.core_row][FILTER] = "RefCall"
    assert_same_tables(case.compute_statistics(windows=5000), expected)


@pytest.mark.parametrize("line_ending", ["\t\n", "\t\t\r\n", " \n", "\n  \n"])
def test_trailing_whitespace_is_ignored(case, line_ending):
    assert_same_tables(
        case.compute_statistics(
            case.write_file("a.vcf", case.format_vcf().replace("\n", line_ending)), windows=5000
        ),
        case.compute_statistics(windows=5000),
    )


@pytest.mark.parametrize("info", [".", "AA=."])
def test_declared_ancestral_alleles_need_a_record(case, monkeypatch, caplog, info):
    monkeypatch.setattr("srsflow.popgen.io.genotype_reader.PREVIEW_SNP_COUNT", 10)
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 1000)
    caplog.set_level("INFO")
    for record in case.records:
        record[INFO] = info
    assert case.compute_statistics().mode == "phased_unpolarised"
    assert "from INFO/AA" not in caplog.text
    with pytest.raises(InputError, match="no INFO/AA"):
        case.compute_statistics(ancestral="info")
    for record in case.records[-30:]:
        record[INFO] = "AA=A"
    assert case.compute_statistics().mode == "phased_polarised"


def test_unused_header_lines_change_nothing(case):
    expected = case.compute_statistics(windows=5000)
    case.header += [
        f'##FORMAT=<ID={key},Number=1,Type=String,Description="">' for key in ("PS", "PSL", "DP", "FT")
    ]
    case.header.append('##INFO=<ID=END,Number=1,Type=Integer,Description="">')
    assert_same_tables(case.compute_statistics(windows=5000), expected)


@pytest.mark.parametrize(("key", "value"), [("PS", "{0}"), ("PSL", "a{0},a{0}")])
def test_undeclared_phase_sets_are_detected(case, key, value):
    for row, record in enumerate(case.records):
        record[FORMAT:] = [
            f"GT:{key}",
            *(f"{call}:{value.format(row // 30)}" for call in record[FIRST_SAMPLE:]),
        ]
    assert key not in VcfFile(case.write_vcf()).header
    assert case.compute_statistics().mode == "unphased_polarised"
