"""The parser against htslib, on random records with the features of VCF 4.2 to 4.5."""

from collections import Counter

import cyvcf2
import numpy as np
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.region import Region
from srsflow.popgen.io.sites import RecordStatus, SiteBlock
from srsflow.popgen.io.vcf.source import VcfSource

PLACEHOLDERS = ["<*>", "<NON_REF>"]
FILTERS = ["PASS", ".", "RefCall", "IMPUTED", "IMPUTATION_FAIL", "MONOALLELIC", "TYPED;q10"]
PASSING_FILTERS = {"PASS", "RefCall", "IMPUTED", "TYPED"}
FORMAT_TYPES = {"DP": "Integer", "GQ": "Integer", "FT": "String", "XS": "String"}
FORMAT_VALUES = {
    "DP": ["0", "7", "10", "."],
    "GQ": ["0", "3", "20", "99", "."],
    "FT": ["PASS", "PASS", ".", "q10", "PASSED;q10"],
    "XS": ["0", "0/1", "a,b"],
}


def generate_alleles(rng):
    ref = "".join(rng.choice(list("ACGT"), rng.choice([1, 1, 1, 2, 5])))
    if rng.random() < 0.1:
        return [ref, *rng.choice(PLACEHOLDERS, rng.integers(2))]
    alleles = [ref]
    for _ in range(rng.choice([1, 1, 1, 2, 3, 14])):
        bases = np.array(list(ref))
        bases[rng.integers(len(ref), size=2)] = rng.choice(list("ACGT"), 2)
        others = [ref + "T" * rng.integers(1, 9), "G" * (len(ref) + 1), "*", "<DEL>", *PLACEHOLDERS]
        alleles.append("".join(bases) if rng.random() < 0.7 else str(rng.choice(others)))
    return list(dict.fromkeys(alleles))


def generate_record(rng, position, ploidies):
    alleles = generate_alleles(rng)
    keys = list(rng.permutation(list(FORMAT_TYPES))[: rng.choice([0, 0, 2, 4])])
    indexes = ["0", "0", *map(str, rng.integers(len(alleles), size=rng.integers(1, 4)))]
    calls = []
    for ploidy in ploidies:
        genotype = rng.choice(["/", "|"]).join(
            "." if rng.random() < 0.05 else rng.choice(indexes) for _ in range(ploidy)
        )
        field_count = len(keys) if rng.random() < 0.9 else rng.integers(len(keys) + 1)
        calls.append(":".join([genotype, *(rng.choice(FORMAT_VALUES[key]) for key in keys[:field_count])]))
    info = f"XEND=7;AA={rng.choice([alleles[0], '.'])}"
    if set(alleles[1:]) <= set(PLACEHOLDERS) and rng.random() < 0.5:
        info += f";END={position + rng.integers(5, 20)}"
    filter_value = rng.choice(FILTERS) if rng.random() < 0.3 else "PASS"
    alt = ",".join(alleles[1:]) or "."
    return [
        "1",
        str(position),
        ".",
        alleles[0],
        alt,
        ".",
        filter_value,
        info,
        ":".join(["GT", *keys]),
        *calls,
    ]


@pytest.fixture(params=range(4))
def random_case(request, create_case):
    rng, case = np.random.default_rng(request.param), create_case(sample_counts=(3, 2, 2))
    ploidies = [[2] * 7, [2] * 7, [2, 1, 2, 2, 1, 1, 2], [2, 2, 4, 3, 2, 1, 2]][request.param]
    case.header += [
        f'##FORMAT=<ID={key},Number=1,Type={kind},Description="">' for key, kind in FORMAT_TYPES.items()
    ]
    case.header += [f'##INFO=<ID={key},Number=1,Type=Integer,Description="">' for key in ("END", "XEND")]
    case.header += [f'##FILTER=<ID={name},Description="">' for name in ";".join(FILTERS[2:]).split(";")]
    case.records = [generate_record(rng, 20 * index + 1, ploidies) for index in range(300)]
    return case


def read_usable_genotypes(variant):
    """Each sample's allele indexes by htslib, or None if the call is missing, lacks reads or failed FT."""
    values = {key: variant.format(key) for key in ("DP", "GQ", "FT") if key in variant.FORMAT}
    for sample, (*indexes, is_phased) in enumerate(variant.genotypes):
        depth, quality = (values[key][sample, 0] if key in values else -1 for key in ("DP", "GQ"))
        is_low_confidence = quality < 20 if quality >= 0 else not any(indexes)
        has_zero_depth = depth == 0 and is_low_confidence and (len(indexes) == 1 or not is_phased)
        failed = "FT" in values and values["FT"][sample] not in ("PASS", ".", "")
        yield None if min(indexes) < 0 or has_zero_depth or failed else indexes


def compute_expected_rows(variant):
    """Yield (position, status, ALT base, calls), where a call is a list of 0 and 1, or None."""
    ref, alleles = variant.REF, [variant.REF, *variant.ALT]
    substitutions = [each for each in variant.ALT if len(each) == len(ref) and each.isalpha()]
    is_invariant = set(variant.ALT) <= set(PLACEHOLDERS)
    if not substitutions and not is_invariant:
        yield variant.POS, RecordStatus.NOT_SNP, "", None
        return
    if not set(variant.FILTERS) <= PASSING_FILTERS:
        yield variant.POS, RecordStatus.FILTERED, "", None
        return
    if is_invariant:
        yield variant.POS, RecordStatus.INVARIANT, "", variant.end
        return
    carried = {alleles[index] for call in variant.genotypes for index in call[:-1] if index > 0}
    has_indel = bool(carried - {*substitutions, *PLACEHOLDERS, "*"})
    used = [each for each in substitutions if each in carried]
    if not used and has_indel:
        yield variant.POS, RecordStatus.NOT_SNP, "", None
    elif not used:
        yield variant.POS, None, "", None
    for offset, ref_base in enumerate(ref):
        bases = [
            each[offset] if each in (ref, *substitutions) or (offset == 0 and each[0] == ref_base) else None
            for each in alleles
        ]
        alt_bases = list(dict.fromkeys(each[offset] for each in used if each[offset] != ref_base))
        for number, alt_base in enumerate(alt_bases):
            status = RecordStatus.MULTIALLELIC if has_indel or len(alt_bases) > 1 else RecordStatus.USED
            calls = [
                [int(bases[index] == alt_base) for index in call]
                if call and all(bases[index] for index in call)
                else None
                for call in read_usable_genotypes(variant)
            ]
            yield variant.POS + offset, RecordStatus.EXTRA_ALLELE if number else status, alt_base, calls


def read_sites(path, case):
    return SiteBlock.concatenate_blocks(
        list(VcfSource(path, case.sample_file, ["A", "B", "C"], "none").read_blocks(Region()))
    )


def test_parser_matches_htslib(random_case):
    path = random_case.write_vcf()
    sites, status_counts = read_sites(path, random_case), Counter()
    for variant in cyvcf2.VCF(str(path)):
        actual, expected = sites[sites.span[:, 0] == variant.POS], list(compute_expected_rows(variant))
        if expected[0][1] is None:  # no sample has a substitution
            assert not actual.derived_counts.any(), str(variant)
            continue
        actual_rows = list(zip(actual.position.tolist(), actual.status.tolist(), strict=True))
        assert actual_rows == [row[:2] for row in expected], str(variant)
        alleles = np.unpackbits(actual.alleles, axis=1, bitorder="little")
        for row, (_, status, alt_base, calls) in enumerate(expected):
            status_counts[status] += 1
            if status == RecordStatus.INVARIANT:
                assert actual.span[row, 1] == calls, str(variant)
            if not alt_base:
                continue
            assert chr(actual.alt_base[row]) == alt_base, str(variant)
            groups = [[call for call in group if call] for group in (calls[:3], calls[3:5], calls[5:])]
            assert actual.derived_counts[row].tolist() == [sum(map(sum, group)) for group in groups], str(
                variant
            )
            assert actual.called_counts[row].tolist() == [sum(map(len, group)) for group in groups], str(
                variant
            )
            for sample, call in enumerate(calls):
                if call and len(call) <= 2:
                    assert alleles[row, 2 * sample :][: len(call)].tolist() == call, str(variant)
    assert len(status_counts) == 6


def test_bcf_and_bgzip_match_text(random_case):
    expected = read_sites(random_case.write_vcf(), random_case)
    for path in (random_case.write_bcf(), random_case.write_indexed_vcf()):
        for actual_array, expected_array in zip(
            read_sites(path, random_case)._get_arrays(), expected._get_arrays(), strict=True
        ):
            np.testing.assert_array_equal(actual_array, expected_array)


def test_corrupt_record_raises_input_error_or_changes_no_other_record(create_case):
    rng, case = np.random.default_rng(0), create_case(site_count=12, sample_counts=(3, 2, 2))
    expected = read_sites(case.write_vcf(), case)
    record, outcomes = case.records[1], Counter()
    for _ in range(150):
        case.records[1] = list(record)
        case.records[1][rng.integers(2, len(record))] = rng.choice(["", ",", ":", "\t", "9" * 30, "²", "A,"])
        try:
            actual = read_sites(case.write_vcf(), case)
        except InputError:
            outcomes["rejected"] += 1
            continue
        outcomes["read"] += 1
        np.testing.assert_array_equal(
            *(each.derived_counts[each.position != case.position[1]] for each in (actual, expected))
        )
    assert len(outcomes) == 2
