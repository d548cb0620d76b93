"""The compiled parser of VCF lines.

A genotype is stored as the four bytes of its canonical form, such as `0|1` or `./.` and a tab, read as one
little-endian word. A line with only canonical genotypes is used in place; any other is converted first.
"""

# Casts to NumPy's integers choose the compiled types; to mypy they are not ints.
# mypy: disable-error-code="arg-type, assignment, return-value"

import numpy as np

from srsflow.popgen.io.sites import POLYPLOID
from srsflow.popgen.io.vcf.field_parser import (
    ALT,
    ALT_CODE,
    COLON,
    COMMA,
    COORDINATE,
    DOT,
    FILTERED,
    FILTERED_CALLS,
    INVARIANT,
    LAST_BASE,
    MAX_ALLELE_COUNT,
    MAX_ROWS_PER_RECORD,
    MISSING_CODE,
    MULTIALLELIC,
    NEWLINE,
    NINE,
    NOT_SNP,
    PIPE,
    REF_CODE,
    SLASH,
    SPACE,
    STATUS,
    TAB,
    UNDECLARED_CODE,
    UNRESOLVED,
    ZERO,
    ZERO_DEPTH_CALLS,
    G,
    T,
    fill_allele_codes,
    find_evidence_fields,
    kernel,
    parse_fixed_fields,
    parse_integer,
    passes_filter,
    split_record,
)
from srsflow.utils.jit import njit

# The bits of a word that distinguish 1 from 0, a digit from a dot, and a pipe from a slash.
ALLELE_BITS, DIGIT_BITS, PIPE_BIT = 0x10001, 0x100010, 0x4000
# A rewritten word has these flags in its last byte.
HAPLOID_FLAG, POLYPLOID_FLAG, HIGHER_ALLELE_FLAG, ZERO_DEPTH_FLAG = (1 << bit for bit in range(28, 32))
FAILED_FT_FLAG = 1 << 24  # with ZERO_DEPTH_FLAG: the call failed FORMAT/FT
UNKNOWN_PAIR = 0x202  # in `alleles`, a byte is an allele, plus 2 if it is unknown
MIN_GQ_WITHOUT_READS = 20  # callers give 0 to 3 where they have no evidence at all

(
    PARSE_OK,
    OTHER_CONTIG,
    TOO_FEW_COLUMNS,
    TOO_MANY_COLUMNS,
    INVALID_POSITION,
    INVALID_GENOTYPE,
    PLOIDY_CHANGE,
) = range(7)
ALT_COUNT, CALLED, HETEROZYGOUS, UNPHASED = range(4)  # the last axis of `counts`


@kernel
def parse_lines(
    text: np.ndarray,
    offset: int,
    row: int,
    contig: bytes,
    origin: int,
    start: int,
    sample_count: int,
    sample_indices: np.ndarray,
    population_bounds: np.ndarray,
    ploidy: np.ndarray,
    fixed_ploidy: bool,
    missing_as_ref: bool,
    records: np.ndarray,
    counts: np.ndarray,
    alleles: np.ndarray,
) -> tuple[int, int, int, int]:
    """Parse complete lines of `contig` from byte `offset` of `text` into the output arrays, from index `row`.

    Args:
        origin: The coordinate of position 0.
        start: Records that end before this position are skipped.
        sample_count: The number of samples in the file.
        sample_indices: The selected samples, delimited into populations by `population_bounds`.
        ploidy: Of each selected sample, updated in place; 0 until its first call.
        fixed_ploidy: Stop with PLOIDY_CHANGE if a sample's ploidy changes.
        missing_as_ref: Read missing calls as REF.
        records: Output, (rows, RECORD_COLUMN_COUNT). The last MAX_ROWS_PER_RECORD rows are for a split record.
        counts: Output, (rows, populations, 4).
        alleles: Output, (rows, selected samples).

    Returns:
        The next row, the byte offset of the next line, the parse status and the index of the offending sample.
    """
    fields = np.empty(10, np.int64)
    rewritten, selected_words = np.empty(sample_count, np.uint32), np.empty(len(sample_indices), np.uint32)
    polyploid_counts = np.empty((sample_count, 2), np.int32)  # of a polyploid: its ALT count and its ploidy
    allele_starts, allele_types = np.empty(MAX_ALLELE_COUNT, np.int64), np.empty(MAX_ALLELE_COUNT, np.int64)
    carried, row_codes = np.empty(MAX_ALLELE_COUNT, np.bool_), np.empty(MAX_ALLELE_COUNT, np.uint8)
    biallelic_codes = np.full(MAX_ALLELE_COUNT, UNDECLARED_CODE, np.uint8)
    biallelic_codes[0], biallelic_codes[1] = REF_CODE, ALT_CODE
    while offset < len(text) and row < len(records) - MAX_ROWS_PER_RECORD:
        if text[offset] in (NEWLINE, SPACE):  # blank lines
            offset += 1
            continue
        fields[0] = cursor = offset
        for field in range(1, 10):
            while text[cursor] != TAB:
                if text[cursor] == NEWLINE:
                    return row, offset, TOO_FEW_COLUMNS, 0
                cursor += 1
            cursor += 1
            fields[field] = cursor
        is_same_contig = fields[1] - offset - 1 == len(contig)
        for i in range(len(contig)):
            is_same_contig = is_same_contig and text[offset + i] == contig[i]
        if not is_same_contig:
            return row, offset, OTHER_CONTIG, 0
        record = records[row]
        allele_count = parse_fixed_fields(text, fields, record, allele_starts, allele_types)
        if not allele_count:
            return row, offset, INVALID_POSITION, 0

        has_calls = text[fields[8]] == G and text[fields[8] + 1] == T and text[fields[8] + 2] in (TAB, COLON)
        end = min(cursor + 4 * sample_count, cursor + (len(text) - cursor) // 4 * 4)
        words = text[cursor:end].view(np.uint32)
        is_canonical = len(words) == sample_count and _is_canonical_line(words)
        is_requested, is_split = record[LAST_BASE] >= start, record[STATUS] == UNRESOLVED
        has_calls = has_calls and is_requested and record[STATUS] != NOT_SNP and record[STATUS] != FILTERED
        if is_split:
            carried.fill(False)
            carried[1] = is_canonical
        if has_calls and not is_canonical:
            evidence = find_evidence_fields(text, fields[8])
            end, status, sample = _canonicalise_genotypes(
                text, cursor, rewritten, polyploid_counts, evidence, biallelic_codes, carried
            )
            if status != PARSE_OK:
                return row, offset, status, sample
            words = rewritten
        elif not is_canonical:
            end = _find_line_end(text, cursor)
        if not is_requested:
            offset = end
            continue
        row_count, is_recoded = 1, False
        if is_split:
            row_count = split_record(
                text, fields, allele_starts, allele_types[:allele_count], carried, records[row:]
            )
        for index in range(row, row + row_count):
            record = records[index]
            if not has_calls or record[STATUS] == NOT_SNP:
                counts[index].fill(0)
                alleles[index].fill(UNKNOWN_PAIR)
                continue
            if is_split:
                types = allele_types[:allele_count]
                is_recoded |= fill_allele_codes(text, allele_starts, types, carried, record, row_codes)
            if is_recoded:
                _canonicalise_genotypes(
                    text,
                    cursor,
                    rewritten,
                    polyploid_counts,
                    find_evidence_fields(text, fields[8]),
                    row_codes,
                    carried,
                )
                words = rewritten
            for i in range(len(sample_indices)):
                selected_words[i] = words[sample_indices[i]]
            if missing_as_ref:
                _fill_missing_with_ref(selected_words, ploidy)
            for population in range(len(population_bounds) - 1):
                first, last, count = (
                    population_bounds[population],
                    population_bounds[population + 1],
                    counts[index, population],
                )
                if _count_diploid_calls(
                    selected_words[first:last], ploidy[first:last], count, alleles[index, first:last]
                ):
                    continue
                for i in range(first, last):
                    call_ploidy = _correct_counts(
                        selected_words[i], polyploid_counts[sample_indices[i]], record, count
                    )
                    if call_ploidy and ploidy[i] and call_ploidy != ploidy[i] and fixed_ploidy:
                        return row, offset, PLOIDY_CHANGE, np.int64(sample_indices[i])
                    ploidy[i] = max(call_ploidy, ploidy[i])
        for index in range(row, row + row_count):
            for column in range(COORDINATE, LAST_BASE + 1):
                records[index, column] += origin
        row, offset = row + row_count, end
    return row, offset, PARSE_OK, 0


@kernel
def _fill_missing_with_ref(words: np.ndarray, ploidy: np.ndarray) -> None:
    """Replace missing calls by REF, unless they lack reads, failed FT or have another allele.

    Before a sample's first call, a single `.` is haploid only if a call of the record is.
    """
    has_haploid_call = False
    for word in words:
        has_haploid_call |= word & (HAPLOID_FLAG | DIGIT_BITS) == HAPLOID_FLAG | DIGIT_BITS
    for i, word in enumerate(words):
        if word & DIGIT_BITS != DIGIT_BITS and not word & (ALLELE_BITS | ZERO_DEPTH_FLAG):
            is_haploid = ploidy[i] == 1 or (ploidy[i] == 0 and has_haploid_call and word & HAPLOID_FLAG != 0)
            words[i] = word & ~HAPLOID_FLAG | DIGIT_BITS | HAPLOID_FLAG * is_haploid


@kernel
def _is_zero(text: np.ndarray, offset: int, needs_list: bool) -> bool:
    """Whether the field at `offset` is a list of zeros, or unless `needs_list` a single 0."""
    if text[offset] != ZERO or (needs_list and text[offset + 1] != COMMA):
        return False
    while text[offset] in (ZERO, COMMA):
        offset += 1
    return text[offset] == COLON or text[offset] <= NEWLINE


@kernel
def _is_canonical_line(words: np.ndarray) -> bool:
    canonical_count = np.uint32(0)
    for i in range(len(words) - 1):
        canonical_count = np.uint32(canonical_count + _is_canonical_genotype(words[i], TAB))
    return canonical_count + _is_canonical_genotype(words[-1], NEWLINE) == len(words)


@kernel
def _is_canonical_genotype(word: int, terminator: int) -> bool:
    """Branch-free, so that a loop over it vectorises."""
    first, second = np.uint32(word & 0xFF), np.uint32(word >> 16 & 0xFF)
    separators = np.uint32(word & 0xFF00FF00)
    return (
        ((first | 1 == ZERO + 1) | (first == DOT))
        & ((second | 1 == ZERO + 1) | (second == DOT))
        & ((separators == terminator << 24 | PIPE << 8) | (separators == terminator << 24 | SLASH << 8))
    )


@kernel
def _find_line_end(text: np.ndarray, cursor: int) -> int:
    while text[cursor] != NEWLINE:
        cursor += 1
    return cursor + 1


@kernel
def _canonicalise_genotypes(
    text: np.ndarray,
    cursor: int,
    words: np.ndarray,
    polyploid_counts: np.ndarray,
    evidence: tuple[int, int, int, bool],
    codes: np.ndarray,
    carried: np.ndarray,
) -> tuple[int, int, int]:
    """Convert genotypes in any form to canonical `words`. Returns the line's end, a status and the offending sample.

    `codes` has the code of each allele index. The indices that occur are set in `carried`.
    """
    depth_field, quality_field, filter_field, depth_is_pl = evidence
    last_field = max(depth_field, filter_field)
    is_alt_first, has_first_alt = codes[1] == ALT_CODE, False
    offset, one = np.uint64(cursor), np.uint64(1)
    for sample in range(len(words)):
        word, allele_count, alt_count = DIGIT_BITS | PIPE_BIT, 0, 0
        is_low_confidence = True  # without GQ, a call of only REF has low confidence
        if text[offset] in (PIPE, SLASH):  # VCF 4.4 lets the first allele have a phase mark too
            offset += one
        is_biallelic_diploid = (
            is_alt_first and offset + np.uint64(3) < len(text) and _is_biallelic_diploid(text, offset)
        )
        if is_biallelic_diploid:  # nearly all calls are, and need no loop
            first, second = text[offset] & 1, text[offset + np.uint64(2)] & 1
            word = DIGIT_BITS | PIPE_BIT * (text[offset + one] == PIPE) | first | second << 16
            allele_count, is_low_confidence, offset = 2, not first | second, offset + np.uint64(3)
            has_first_alt |= not is_low_confidence
        while not is_biallelic_diploid:
            code = REF_CODE
            if text[offset] == DOT:
                word, offset = word & ~DIGIT_BITS, offset + one
            elif ZERO <= text[offset] <= NINE:
                allele, end = parse_integer(text, np.int64(offset))
                allele, offset = min(allele, MAX_ALLELE_COUNT - 1), np.uint64(end)
                code, carried[allele], is_low_confidence = (
                    np.int64(codes[allele]),
                    True,
                    is_low_confidence and allele == 0,
                )
            else:
                return 0, INVALID_GENOTYPE, sample
            if code > ALT_CODE:
                word = word & ~DIGIT_BITS if code == MISSING_CODE else word | HIGHER_ALLELE_FLAG
            word |= (code & 1) << 16 * min(allele_count, 1)
            allele_count, alt_count = allele_count + 1, alt_count + (code & 1)
            if text[offset] == SLASH:
                word &= ~PIPE_BIT
            elif text[offset] != PIPE:
                break
            offset += one
        field, has_zero_depth, has_failed_filter = 0, False, False
        while text[offset] == COLON:
            offset, field = offset + one, field + 1
            if field == depth_field:
                has_zero_depth = _is_zero(text, np.int64(offset), depth_is_pl)
            elif field == quality_field and text[offset] != DOT:
                is_low_confidence = parse_integer(text, np.int64(offset))[0] < MIN_GQ_WITHOUT_READS
            elif field == filter_field:
                has_failed_filter = not passes_filter(text, np.int64(offset), COLON)
            needs_more_fields = field < last_field or (has_zero_depth and field < quality_field)
            while text[offset] > NEWLINE and not (needs_more_fields and text[offset] == COLON):
                offset += one
        # GATK writes 0/0 for a sample without reads. A phased call has been imputed since.
        if has_failed_filter or (
            has_zero_depth and is_low_confidence and (allele_count == 1 or not word & PIPE_BIT)
        ):
            # In a call that is already missing, the allele bit only stops `_fill_missing_with_ref`.
            word = (
                word & ~DIGIT_BITS | ZERO_DEPTH_FLAG | FAILED_FT_FLAG * has_failed_filter
                if word & DIGIT_BITS
                else word | 1
            )
        is_last_sample = sample == len(words) - 1
        while is_last_sample and text[offset] in (TAB, SPACE):
            offset += one
        if is_last_sample and text[offset] != NEWLINE and text[offset - one] == TAB:
            return 0, TOO_MANY_COLUMNS, sample
        if text[offset] not in (TAB, NEWLINE):
            return 0, INVALID_GENOTYPE, sample
        if (text[offset] == NEWLINE) != is_last_sample:
            return 0, TOO_FEW_COLUMNS, sample
        offset += one
        if allele_count == 1:  # stored as a homozygote, which `_correct_counts` halves
            word |= HAPLOID_FLAG | (word & 1) << 16
        elif allele_count > 2:
            word = word & ~ALLELE_BITS | POLYPLOID_FLAG
            polyploid_counts[sample, 0], polyploid_counts[sample, 1] = alt_count, allele_count
        words[sample] = word
    carried[1] |= has_first_alt
    return np.int64(offset), PARSE_OK, 0


@njit(cache=True, inline="always")
def _is_biallelic_diploid(text: np.ndarray, offset: int) -> bool:
    """Whether the genotype at byte `offset` has two alleles, each 0 or 1, and FORMAT fields after it."""
    first, separator = text[offset], text[offset + np.uint64(1)]
    second, terminator = text[offset + np.uint64(2)], text[offset + np.uint64(3)]
    return (
        (first | 1 == ZERO + 1)
        & (second | 1 == ZERO + 1)
        & ((separator == PIPE) | (separator == SLASH))
        & (terminator == COLON)
    )


@kernel
def _count_diploid_calls(words: np.ndarray, ploidy: np.ndarray, count: np.ndarray, pairs: np.ndarray) -> bool:
    """Copy and count the calls as if all were diploid, in loops that vectorise. Returns whether all are."""
    alt_count = called = heterozygous = unphased = flags = np.uint32(0)
    for i in range(len(words)):
        word = words[i]
        is_called = np.uint32(word >> 4 & word >> 20 & 1)
        first, second = np.uint32(word & is_called), np.uint32(word >> 16 & is_called)
        is_unphased = np.uint32((first ^ second) & ~(word >> 14))
        pairs[i] = first | second << 8 | (is_unphased | is_called ^ 1) * UNKNOWN_PAIR
        alt_count, called = np.uint32(alt_count + first + second), np.uint32(called + is_called)
        heterozygous, unphased = np.uint32(heterozygous + (first ^ second)), np.uint32(unphased + is_unphased)
        flags = np.uint32(flags | word)
    non_diploid_bits = np.uint8(0)
    for i in range(len(ploidy)):
        non_diploid_bits = np.uint8(non_diploid_bits | ploidy[i] ^ 2)
    count[ALT_COUNT], count[CALLED], count[HETEROZYGOUS], count[UNPHASED] = (
        alt_count,
        2 * called,
        heterozygous,
        unphased,
    )
    return flags < HAPLOID_FLAG and not non_diploid_bits


@njit(cache=True, inline="always")
def _correct_counts(word: int, polyploid_counts: np.ndarray, record: np.ndarray, count: np.ndarray) -> int:
    """Correct the counts of `_count_diploid_calls` for one call. Returns its ploidy, or 0 if it is missing."""
    if word & HIGHER_ALLELE_FLAG and record[STATUS] != INVARIANT:
        record[STATUS], record[ALT] = MULTIALLELIC, 0
    if word & DIGIT_BITS != DIGIT_BITS:
        record[FILTERED_CALLS if word & FAILED_FT_FLAG else ZERO_DEPTH_CALLS] += word & ZERO_DEPTH_FLAG != 0
        return 0
    if word & HAPLOID_FLAG:
        count[ALT_COUNT] -= word & 1
        count[CALLED] -= 1
        return 1
    if word & POLYPLOID_FLAG:
        count[ALT_COUNT] += polyploid_counts[0]
        count[CALLED] += polyploid_counts[1] - 2
        return POLYPLOID
    return 2
