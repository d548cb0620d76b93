"""PLINK filesets give the results of the equivalent VCF."""

import logging
from compression import zstd

import numpy as np
import pandas as pd
import pgenlib
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.vcf.source import open_genotype_file
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings
from srsflow.workflow.vcf_dependencies import list_vcf_dependencies

BED_CODES = {"1/1": 0, "./.": 1, "0/1": 2, "1/0": 2, "0/0": 3}


def write_bed(case, records=None, sex=0):
    """Encode the fileset from the format's specification, without pgenlib."""
    records = records or case.records
    codes = np.array([[BED_CODES[call.replace("|", "/")] for call in record[9:]] for record in records])
    codes = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 4))).reshape(len(codes), -1, 4)
    path = case.directory / "my.case.bed"
    path.write_bytes(b"\x6c\x1b\x01" + (codes << [0, 2, 4, 6]).sum(2).astype(np.uint8).tobytes())
    case.write_file(
        "my.case.bim", "".join(f"{row[0]}\t.\t0\t{row[1]}\t{row[4]}\t{row[3]}\n" for row in records)
    )
    case.write_file("my.case.fam", "".join(f"{name[0]} {name} 0 0 {sex} -9\n" for name in case.samples))
    return path


def write_pgen(case):
    path = case.directory / "case.pgen"
    options = {"nonref_flags": False, "allele_ct_limit": 3, "hardcall_phase_present": True}
    with pgenlib.PgenWriter(bytes(path), len(case.samples), len(case.records), **options) as writer:
        for record in case.records:
            alleles = [-9 if allele == "." else int(allele) for call in record[9:] for allele in call[::2]]
            phased_mask = np.array([call[1] == "|" for call in record[9:]])
            writer.append_partially_phased(np.array(alleles, np.int32), phased_mask, 2 + record[4].count(","))
    rows = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO", *("\t".join(row[:8]) for row in case.records)]
    (case.directory / "case.pvar.zst").write_bytes(zstd.compress("\n".join([*case.header, *rows]).encode()))
    case.write_file("case.psam", "#IID\tSEX\n" + "".join(f"{name}\tNA\n" for name in case.samples))
    return path


def assert_same_results(actual, expected):
    pd.testing.assert_frame_equal(actual.sites, expected.sites)
    pd.testing.assert_frame_equal(actual.windows, expected.windows)


def compute_unphased(case, path=None, **options):
    return case.compute_statistics(path, ancestral="ref", unphased=True, windows=5000, **options)


@pytest.mark.parametrize("region", [None, "27:15000-20000"])
def test_unsorted_bed_with_unplaced_variants_matches_vcf(case, region):
    case.drop_calls(0.05)
    for record in case.records[50:]:
        record[0] = "27"
    case.records[3][4:] = [".", *case.records[3][5:9], *["0/0"] * len(case.samples)]
    records = [case.records[index].copy() for index in [0, *np.random.default_rng(1).permutation(119) + 1]]
    next(record for record in records if record[4] == ".")[4] = "0"
    records += [["0", "500", *records[0][2:]], ["1", "0", *records[0][2:]]]
    actual = compute_unphased(case, write_bed(case, records), region=region)
    assert_same_results(actual, compute_unphased(case, region=region))
    assert actual.account["outcome"].str.endswith("position 0, are left out: 2").any()


def test_pgen_keeps_phase_ancestral_alleles_filters_and_multiallelic_calls(case):
    case.drop_calls(0.03)
    case.records[5][6], case.records[7][7], case.records[8][7] = "LowQual", "X=a b;AA=G", "."
    case.records[9][4], case.records[9][9:11] = "G,T", ["1|2", "0/1"]
    actual, expected = (case.compute_statistics(path, windows=5000) for path in (write_pgen(case), None))
    assert actual.mode == "phased_polarised"
    assert_same_results(actual, expected)
    pd.testing.assert_frame_equal(actual.account, expected.account)


def test_families_are_populations_without_sample_file(case, caplog):
    path, settings = write_bed(case), Settings(truncate=True, unphased=True, windows=5000)
    actual = selection_statistics(path, "A", ["B", "C"], ancestral="ref", settings=settings, reasons=True)
    assert_same_results(actual, compute_unphased(case))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert selection_statistics(path).haplotypes == {"all samples": 36}
    assert "has the families 'A', 'B'" in caplog.text
    with pytest.raises(InputError, match="has no family 'D'"):
        selection_statistics(path, "D")


def test_sample_file_may_join_family_and_sample_ids(case):
    expected = compute_unphased(case)
    case.write_file("samples.txt", "".join(f"{name[0]}_{name}\t{name[0]}\n" for name in case.samples))
    assert_same_results(compute_unphased(case, write_bed(case)), expected)


@pytest.mark.parametrize("alleles", ["AB", "12"])
def test_coded_alleles_are_snps(case, alleles):
    records = [[*record[:3], *alleles, *record[5:]] for record in case.records]
    assert_same_results(compute_unphased(case, write_bed(case, records)), compute_unphased(case))


@pytest.mark.parametrize(
    ("contig", "is_homozygous", "expected"), [("X", True, 18), ("30", True, 18), ("23", False, 36)]
)
def test_males_are_haploid_only_on_sex_chromosomes(case, contig, is_homozygous, expected):
    calls = [[call[0] + "/" + call[0 if is_homozygous else 2] for call in row[9:]] for row in case.records]
    records = [[contig, *record[1:9], *row] for record, row in zip(case.records, calls, strict=True)]
    path = write_bed(case, case.records + records, sex=1)
    assert selection_statistics(path, region=contig).haplotypes == {"all samples": expected}


def test_shards_partition_the_variants(case):
    shards = open_genotype_file(path := write_bed(case)).split_into_shards(Region(), 3)
    tables = [compute_unphased(case, path, region=str(region)).sites for [region] in shards]
    assert list(pd.concat(tables)["pos"]) == list(compute_unphased(case).sites["pos"])


@pytest.mark.parametrize(
    ("suffix", "edit", "message"),
    [
        (".bim", lambda text: text.partition(b"\n")[2], "119 variants of my.case.bim"),
        (".bim", lambda text: text.replace(b"\t0\t", b"\t0\tx", 1), "row 1: the position 'x"),
        (".fam", lambda text: text + b"A A9\n", "row 19: expected 6 fields"),
        (".fam", lambda text: text.replace(b"A1", b"A0"), "repeats the family and sample ID 'A_A0'"),
        (".fam", lambda text: b"", "has no rows"),
        (".bed", lambda text: text[:-1], "cannot be read"),
        (".bed", lambda text: b"1\t0\t100\n", "not a PLINK genotype file"),
    ],
)
def test_invalid_fileset_is_rejected(case, suffix, edit, message):
    path = write_bed(case)
    path.with_suffix(suffix).write_bytes(edit(path.with_suffix(suffix).read_bytes()))
    with pytest.raises(InputError, match=message):
        selection_statistics(path)


def test_workflow_depends_on_variant_and_sample_tables(case):
    path = write_pgen(case)
    expected = [str(case.directory / name) for name in ("case.pvar.zst", "case.psam")]
    assert list_vcf_dependencies([str(path)], None, "downloads") == expected


def test_array_has_no_per_base_statistics_or_beta(create_case):
    case = create_case(site_count=400, sample_counts=(30, 6, 4), spacings=(30_000, 60_000))
    rng = np.random.default_rng(1)
    for record in case.records:
        record[9:] = rng.choice(["0/0", "0/1", "1/1"], 40, p=[0.5, 0.4, 0.1])
    result = case.compute_statistics(write_bed(case), windows=10**6)
    assert result.windows[["accessible", "pi", "thetaW", "dxy"]].isna().all(axis=None)
    assert result.windows["Fst"].notna().all()
    assert result.sites["Beta_folded"].isna().all()
    assert set(result.sites["Beta_folded_reason"]) == {"no other SNP within beta_window"}
