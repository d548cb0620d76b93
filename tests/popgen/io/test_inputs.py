"""Variations and errors in VCFs, maps, masks and sample files."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.mask import AccessibilityMask
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.vcf.file import VcfFile
from srsflow.popgen.statistics.catalogue import STATISTICS

CHROM, POS, _, REF, ALT, _, FILTER, INFO, FORMAT, FIRST_SAMPLE = range(10)
HAPLOTYPE_COLUMNS = [name for name in STATISTICS if STATISTICS[name].uses_haplotypes]


def assert_same_sites(actual, expected):
    assert actual["iHS"].notna().any()
    pd.testing.assert_frame_equal(
        actual.reset_index(drop=True), expected.reset_index(drop=True), check_exact=True
    )


def get_status_counts(result, subject="records"):
    rows = result.account[result.account["subject"] == subject]
    return dict(zip(rows["outcome"], rows["count"], strict=True))


@pytest.mark.parametrize("call", ["./.", ".|.", ".", "1|.", "./0"])
def test_missing_genotype_leaves_scores_defined(case, call):
    complete = case.compute_statistics().sites
    case.records[case.core_row][FIRST_SAMPLE + 2] = call
    result = case.compute_statistics()
    assert result.sites.isna().equals(complete.isna())
    assert list(get_status_counts(result, "calls").values()) == [1]


def test_drop_missing_excludes_sites_with_missing_genotypes(case):
    case.records[case.core_row][FIRST_SAMPLE] = ".|."
    result, position = case.compute_statistics(drop_missing=True), case.position[case.core_row]
    sites = result.sites.set_index("pos")
    assert sites["daf"][position] == case.groups[0][case.core_row, 2:].mean()
    assert get_status_counts(result, "iHS")["missing genotypes"] == 1
    del case.records[case.core_row]
    assert_same_sites(
        sites.drop(position)[HAPLOTYPE_COLUMNS], case.compute_statistics().sites[HAPLOTYPE_COLUMNS]
    )


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({FIRST_SAMPLE: "2|2"}, "multiallelic"),
        ({FIRST_SAMPLE: "0|10"}, "multiallelic"),
        ({ALT: "G,T", FIRST_SAMPLE: "2|0"}, "multiallelic"),
        ({ALT: "AT"}, "not a SNP"),
        ({ALT: "*"}, "not a SNP"),
        ({ALT: "."}, "invariant: no ALT allele"),
        ({ALT: "<DEL>"}, "not a SNP"),
        ({FILTER: "LowQual"}, "failed a FILTER"),
        *(
            ({INFO: info}, "ancestral allele unknown")
            for info in ("AA=.", "AA=.|||", "AA=N", "AA=-", ".", "XAA=A")
        ),
        ({INFO: "AA=T"}, "ancestral allele is neither REF nor ALT"),
    ],
)
def test_unusable_record_is_counted_and_affects_no_score(case, changes, outcome):
    for field, value in changes.items():
        case.records[case.core_row][field] = value
    result = case.compute_statistics()
    assert get_status_counts(result)[outcome] == 1
    del case.records[case.core_row]
    assert_same_sites(result.sites, case.compute_statistics().sites)


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
def test_records_at_shared_position_are_all_excluded(case, monkeypatch, block_bytes):
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", block_bytes)
    row = case.core_row
    for alt in ("AT", "ATT"):
        case.records.insert(row, [*case.records[row][:ALT], alt, *case.records[row][ALT + 1 :]])
    result = case.compute_statistics()
    assert get_status_counts(result)["shares its position with another record"] == 3
    del case.records[row : row + 3]
    assert_same_sites(result.sites, case.compute_statistics().sites)


def test_unphased_calls_select_unphased_statistics(case):
    result = case.compute_statistics(
        case.write_file("unphased.vcf", case.format_vcf().replace("|", "/").replace("1/0", "0/1"))
    )
    assert result.mode == "unphased_polarised"
    assert_same_sites(result.sites, case.compute_statistics(unphased=True).sites)
    frequency_columns = ["Beta", "Beta_folded", "DDAF", "Fst"]
    pd.testing.assert_frame_equal(
        result.sites[frequency_columns], case.compute_statistics().sites[frequency_columns]
    )


def test_unphased_heterozygote_in_phased_data_is_imputed(case):
    def compute_scores(call):
        case.records[case.core_row][FIRST_SAMPLE] = call
        return case.compute_statistics().sites

    assert_same_sites(compute_scores("0/1"), compute_scores("1/0"))
    assert compute_scores("0/1").isna().equals(compute_scores("0|1").isna())
    assert compute_scores("0/1")["daf"].equals(compute_scores("0|1")["daf"])


@pytest.mark.parametrize(
    ("first", "later", "message"), [("{0}|{1}", "{0}/{1}", "--unphased"), ("{0}/{0}", "{0}/{1}", "--outbred")]
)
def test_change_of_phase_or_inbreeding_raises_error_with_flag(
    create_case, monkeypatch, first, later, message
):
    monkeypatch.setattr("srsflow.popgen.io.genotype_reader.PREVIEW_SNP_COUNT", 100)
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 12_000)
    case = create_case(site_count=900)
    for row, record in enumerate(case.records):
        record[9:] = [(first if row < 300 else later).format(*call.split("|")) for call in record[9:]]
    with pytest.raises(InputError, match=message):
        case.compute_statistics()


def test_heterozygous_calls_of_inbred_lines_are_missing(create_case):
    case, rng = create_case(site_count=300), np.random.default_rng(0)
    residual = rng.random((300, len(case.samples))) < 0.01

    def compute_scores(homozygous, heterozygous):
        for record, alleles, heterozygous_mask in zip(
            case.records, case.alleles[:, ::2], residual, strict=True
        ):
            record[9:] = [
                heterozygous if is_heterozygous else homozygous.format(allele)
                for allele, is_heterozygous in zip(alleles, heterozygous_mask, strict=True)
            ]
        return case.compute_statistics(windows=5000, fst="weir-cockerham")

    inbred_result, haploids = compute_scores("{0}/{0}", "0/1"), compute_scores("{0}", ".")
    assert_same_sites(inbred_result.sites, haploids.sites)
    pd.testing.assert_frame_equal(inbred_result.windows, haploids.windows)
    assert (
        get_status_counts(inbred_result, "calls")["heterozygous in an inbred line, so taken as missing"]
        == residual.sum()
    )


def test_single_site_statistics_accept_unsorted_file(case):
    for record in case.records[60:]:
        record[CHROM] = "2"
    expected = case.compute_statistics().sites[["chrom", "pos", "Fst", "DDAF"]]
    np.random.default_rng(0).shuffle(case.records)
    for region, query in {None: "pos > 0", "2:1-20000": "chrom == '2' and pos <= 20000"}.items():
        sites = (
            case.compute_statistics(region=region, statistics=["Fst", "DDAF"])
            .sites[expected.columns]
            .sort_values("pos")
        )
        pd.testing.assert_frame_equal(
            *(rows.reset_index(drop=True) for rows in (sites, expected.query(query)))
        )


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.replace("0|0", "0/0").replace("1|1", "1/1"),
        lambda text: re.sub(r"(\d\|\d)", r"\1:12:0,3", text).replace("\tGT\t", "\tGT:DP:AD\t"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: text + "\n\n",
        lambda text: text.replace("\tA\tG\t", "\ta\tg\t").replace("PASS", "."),
        lambda text: text.replace("AA=A", "AA=a"),
        lambda text: text.replace("AA=A", "DP=3;AA=A|||;VT=SNP"),
        lambda text: text.replace("##INFO", "##note"),
    ],
)
def test_equivalent_vcf_formats_give_same_sites(case, reformat):
    assert_same_sites(
        case.compute_statistics(case.write_file("other.vcf", reformat(case.format_vcf()))).sites,
        case.compute_statistics().sites,
    )


@pytest.mark.parametrize("block_bytes", [50, 1 << 20])
def test_gzip_bgzip_and_bcf_match_uncompressed_vcf(case, monkeypatch, block_bytes):
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", block_bytes)
    case.header += ['##FILTER=<ID=q,Description="">', '##INFO=<ID=X,Number=.,Type=Integer,Description="">']
    case.header += ['##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">']
    edge_cases = [
        *({FIRST_SAMPLE: call} for call in ("./.", ".", "0/1", "1/1", "1|.")),
        *({ALT: alt} for alt in (".", "A" * 300, "G,T,C")),
        *({INFO: info} for info in (".", "AA=g|||", "AA=AT", f"X={','.join(['70000'] * 20)};AA=G")),
        {FILTER: "q"},
        {FILTER: "."},
        {FORMAT: "GT:DP", FIRST_SAMPLE: "0|1:5"},
        {FORMAT: "DP"} | {FIRST_SAMPLE + i: "7" for i in range(len(case.samples))},
    ]
    for record, changes in zip(case.records, edge_cases, strict=False):
        for field, value in changes.items():
            record[field] = value
    for record in case.records[60:]:
        record[CHROM], record[FIRST_SAMPLE + 1] = "2", record[FIRST_SAMPLE + 1][0]
    expected = case.compute_statistics(drop_missing=True)
    (case.directory / "a.vcf.gz").write_bytes(gzip.compress(case.format_vcf().encode()))
    for path in (case.directory / "a.vcf.gz", case.write_indexed_vcf(), case.write_bcf()):
        result = case.compute_statistics(path, drop_missing=True)
        assert_same_sites(result.sites, expected.sites)
        assert result.account.equals(expected.account)


@pytest.mark.parametrize("order", ["123", "321", "231"])
def test_index_locates_regions_for_any_contig_order(create_case, monkeypatch, order):
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.MAX_BGZF_BLOCK_BYTES", 100)
    case = create_case(spacings=[2000])
    case.header.append("##contig=<ID=3>")
    for row, record in enumerate(case.records):
        record[CHROM] = order[row // 40]
    file = VcfFile(case.write_indexed_vcf())
    for row in range(0, 120, 13):
        contig, position, *_ = case.records[row]
        text = b"".join(map(bytes, file.read_text_blocks(Region(contig, int(position) - 5)))).decode()
        assert text.splitlines() == list(map("\t".join, case.records[row : row // 40 * 40 + 40]))


def test_site_without_derived_allele_is_counted_as_monomorphic(case):
    before = get_status_counts(case.compute_statistics())
    case.records[case.core_row][FIRST_SAMPLE:] = ["0|0"] * len(case.samples)
    after = get_status_counts(case.compute_statistics())
    outcome = "monomorphic: no chosen population has the derived allele"
    assert (after[outcome], after["used"]) == (before.get(outcome, 0) + 1, before["used"] - 1)
    assert not any("position" in outcome for outcome in after)


def test_info_aa_and_fasta_give_same_polarisation(case, caplog):
    expected = case.compute_statistics().sites
    for record in case.records[::3]:
        record[REF], record[ALT] = "G", "A"
        record[FIRST_SAMPLE:] = [call.translate({48: 49, 49: 48}) for call in record[FIRST_SAMPLE:]]
    caplog.set_level("INFO")
    assert_same_sites(case.compute_statistics().sites, expected)
    assert "from INFO/AA" in caplog.text
    assert not case.compute_statistics(ancestral="ref").sites["daf"].equals(expected["daf"])

    bases = np.full(case.position[-1], "c")
    bases[case.position - 1] = "a"
    sequence_lines = re.sub("(.{60})", "\\1\n", "".join(bases))
    for title in ("chr1 ancestor", "ANCESTOR_for_chromosome:GRCh37:1:1:249250621:1"):
        fasta = case.write_file("ancestor.fa", f">0\nTTTT\n>{title}\n{sequence_lines}\n>2\nGG\n")
        assert_same_sites(case.compute_statistics(ancestral=fasta).sites, expected)
    assert "ancestor.fa" in caplog.text
    with pytest.raises(InputError, match="same genome build"):
        case.compute_statistics(ancestral=case.write_file("short.fa", ">1\nACGT\n"))


def test_ref_is_never_assumed_to_be_ancestral(case):
    vcf = case.write_file("bare.vcf", case.format_vcf().replace("AA=A", ".").replace("##INFO", "##note"))
    with pytest.raises(InputError, match=r"no INFO/AA.*--ancestral"):
        case.compute_statistics(vcf, ancestral="info")
    assert_same_sites(case.compute_statistics(vcf).sites, case.compute_statistics(ancestral="none").sites)
    assert_same_sites(case.compute_statistics(vcf, ancestral="ref").sites, case.compute_statistics().sites)


def test_haploid_calls_are_one_haplotype_each(case):
    diploid = case.compute_statistics().sites
    for record in case.records:
        record[FIRST_SAMPLE : FIRST_SAMPLE + 1] = record[FIRST_SAMPLE].split("|")
    case.samples.insert(1, "male")
    case.write_file("samples.txt", case.sample_file.read_text() + "male\tA\n")
    result = case.compute_statistics()
    assert result.haplotypes["A"] == 16
    assert_same_sites(result.sites, diploid)


def test_ploidy_change_raises_error_only_inside_region(case):
    for record in case.records[case.core_row :]:
        record[FIRST_SAMPLE + 1] = record[FIRST_SAMPLE + 1][0]
    position = case.position[case.core_row]
    with pytest.raises(InputError, match=f"1:{position}: the ploidy of sample 'A1' changes"):
        case.compute_statistics()
    assert case.compute_statistics(region=f"1:1-{position - 1}").haplotypes["A"] == 16
    haploid_result = case.compute_statistics(region=f"1:{position}-")
    del case.records[: case.core_row]
    assert_same_sites(haploid_result.sites, case.compute_statistics().sites)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda records: records[5].pop(), "fewer tab-separated columns"),
        (lambda records: records[-1].__delitem__(slice(4, None)), "fewer tab-separated columns"),
        (lambda records: records[5].append("0|0"), "more columns"),
        (lambda records: records[5].__setitem__(POS, "1e5"), "1:1e5: POS is not an integer"),
        (lambda records: records[5].__setitem__(FIRST_SAMPLE + 3, "A|G"), "sample 'A3' is not written like"),
        (lambda records: records[5].__setitem__(FIRST_SAMPLE, "0|1|1"), "the ploidy of sample 'A0' changes"),
    ],
)
def test_invalid_record_error_names_location(case, corrupt, message):
    corrupt(case.records)
    with pytest.raises(InputError, match=f"case.vcf.*{message}"):
        case.compute_statistics()


def test_unsorted_file_is_sorted_up_to_size_limit(case, monkeypatch):
    for record in case.records[60:]:
        record[CHROM] = "2"
    expected, expected_region = (
        case.compute_statistics(windows=5000),
        case.compute_statistics(region="2:18000-").sites,
    )
    case.records[1:] = [case.records[row] for row in 1 + np.random.default_rng(0).permutation(119)]
    result = case.compute_statistics(windows=5000)
    assert_same_sites(result.sites, expected.sites)
    pd.testing.assert_frame_equal(result.windows, expected.windows)
    assert_same_sites(case.compute_statistics(region="2:18000-").sites, expected_region)
    monkeypatch.setattr("srsflow.popgen.io.vcf.sorting.MAX_SORT_BYTES", 1000)
    with pytest.raises(InputError, match=r"case.vcf, \d:\d+: .*bcftools sort"):
        case.compute_statistics()


def test_truncated_and_corrupt_files_are_rejected(create_case):
    case = create_case(spacings=[2000])
    path = case.write_indexed_vcf()
    file_bytes = path.read_bytes()
    path.write_bytes(file_bytes[:-28])
    with pytest.raises(InputError, match="truncated"):
        case.compute_statistics(path)
    path.write_bytes(file_bytes[:8000] + bytes(40) + file_bytes[8040:])
    for region in (None, "1:30000-"):
        with pytest.raises(InputError, match="is corrupt"):
            case.compute_statistics(path, region=region, max_extend=1000, max_gap=3000, max_extend_nsl=1)


LAYOUTS = {
    "plink": ("", "{contig} . {cm} {bp}"),
    "hapmap": ("Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\n", "chr{contig}\t{bp}\t9.9\t{cm}"),
    "shapeit": ("pos\tchr\tcM\n", "{bp}\t{contig}\t{cm}"),
    "spreadsheet": ("# exported 2025\nCHR POS cM\n", "{contig}.0 {bp} {cm}"),
    "impute": ("position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n", "{bp} 9.9 {cm}"),
}


def write_map(case, layout="plink", contig="1", knots=((0, 0), (9000, 0.01), (12000, 0.3), (99000, 0.5))):
    header, row = LAYOUTS[layout]
    return case.write_file(
        layout, header + "".join(row.format(contig=contig, bp=bp, cm=cm) + "\n" for bp, cm in knots)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_map_is_interpolated_by_position(case, layout):
    sparse = case.compute_statistics(genetic_map=write_map(case, layout)).sites
    at_sites = np.interp(case.position, [0, 9000, 12000, 99000], [0, 0.01, 0.3, 0.5])
    assert_same_sites(
        sparse,
        case.compute_statistics(
            genetic_map=write_map(case, knots=zip(case.position, at_sites, strict=True))
        ).sites,
    )
    assert not sparse["iHS"].equals(case.compute_statistics().sites["iHS"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knots": [(1, 0), (500, 0), (90000, 0)]}, "physical distance"),
        ({"contig": "7"}, "map is for contig '7', but the genotypes are on '1'"),
        ({"knots": [(1, 0), (500, 2), (90000, 1)]}, "row 3.*falls from 2 to 1"),
        ({"knots": [(0.001, 1), (0.5, 90000)]}, "swapped"),
    ],
)
def test_invalid_map_is_rejected(case, options, message):
    with pytest.raises(InputError, match=message):
        case.compute_statistics(genetic_map=write_map(case, **options))


def test_short_first_map_row_is_not_skipped_as_title(case):
    rows = "1 . 0.01 9000\n1 . 0.3 12000\n1 . 0.5 99000\n"
    with pytest.raises(InputError, match="row 1 lacks a cell"):
        case.compute_statistics(genetic_map=case.write_file("short.map", f"1 0 1\n{rows}"))
    titled = case.compute_statistics(genetic_map=case.write_file("titled.map", f"# build 37\n{rows}"))
    assert_same_sites(
        titled.sites, case.compute_statistics(genetic_map=case.write_file("plain.map", rows)).sites
    )


@pytest.mark.parametrize("write_case", [lambda case: case.write_vcf(), lambda case: case.write_bcf()])
@pytest.mark.parametrize("kind", ["Integer", "String"])
def test_haplotypes_are_not_read_across_phase_sets(case, write_case, kind):
    expected = case.compute_statistics().sites
    case.header.append('##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">')
    case.header.append(f'##FORMAT=<ID=PS,Number=1,Type={kind},Description="">')
    for record in case.records[1:]:  # BCF stores a record's sets in as few bytes as its largest needs
        phase_sets = [
            "." if call[0] == call[2] else 100 if i else 2000000 for i, call in enumerate(record[9:])
        ]
        record[8:] = ["GT:DP:PS", *map("{}:9:{}".format, record[9:], phase_sets, strict=False)]
    assert_same_sites(case.compute_statistics(write_case(case)).sites, expected)
    for record in case.records[60:]:
        record[9:] = [call.replace(":100", ":10") for call in record[9:]]
    assert case.compute_statistics(write_case(case)).mode == "unphased_polarised"
    assert (
        case.compute_statistics(write_case(case), statistics=["Beta"]).sites["Beta"].equals(expected["Beta"])
    )


def test_leading_phase_indicator_is_accepted(case):
    expected = case.compute_statistics().sites
    for record in case.records[::2]:
        record[9:] = [f"|{call}" for call in record[9:]]
    assert_same_sites(case.compute_statistics().sites, expected)
    case.header.append('##FORMAT=<ID=PS,Number=1,Type=Integer,Description="">')
    for record in case.records[::2]:
        record[8:] = ["GT:PS", *(f"{call}:{record[1]}" for call in record[9:])]
    assert case.compute_statistics().mode == "unphased_polarised"


def test_flat_and_unmapped_segments_have_reasons_and_consistent_counts(case):
    genetic_map = write_map(case, knots=[(3000, 0), (8000, 0.1), (16000, 0.1), (99000, 1)])
    result = case.compute_statistics(genetic_map=genetic_map, truncate=False, max_extend=1500)
    assert get_status_counts(result, "iHS")["zero integral, as where the genetic map is flat"] > 5
    assert get_status_counts(result, "iHS")["reaches beyond the genetic map"] > 5
    assert result.sites.query("pos < 3000")["iHH12"].isna().all()
    totals = result.account.groupby("subject")["count"].sum()
    assert totals.pop("records") == len(case.records)
    assert set(totals) == {get_status_counts(result)["used"]} == {len(result.sites)}


def test_sample_file_variants_are_read_or_rejected(case, caplog):
    expected = case.compute_statistics().sites
    rows = [f"{name},{name[0].lower()},x\r\n" for name in reversed(case.samples)]
    case.write_file("samples.txt", "".join(["sample,pop,more,,\r\n", *rows, "absent,a,x\r\n"]))
    assert_same_sites(case.compute_statistics().sites, expected)
    assert "lacks 1 of the samples of A: 'absent'" in caplog.text
    for text, message in {
        "A0 A\nB0 B\nC0 C\nA0 B\n": "row 4.*'A0' is in two populations",
        "A0 A\nB0 B\n": "no sample of .* population 'C'",
        "x A\ny B\n": "no name in the first column",
        "A0\nB0\n": "two columns",
    }.items():
        case.write_file("samples.txt", text)
        with pytest.raises(InputError, match=message):
            case.compute_statistics()


@pytest.mark.parametrize("text", ["chrom,start,end\n1,0,10\n1,20,30\n", "1.0\t20\t30\n1.0\t0\t10\n"])
def test_mask_reads_spreadsheet_export(case, text):
    assert AccessibilityMask(case.write_file("mask.bed", text)).get_intervals("chr1").tolist() == [
        [0, 20],
        [10, 30],
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("1\t50\t10\n", "row 1.*no start and end"), ("1\t5\n", "not a BED")]
)
def test_invalid_mask_is_rejected(case, text, message):
    with pytest.raises(InputError, match=message):
        case.compute_statistics(mask=case.write_file("mask.bed", text))
