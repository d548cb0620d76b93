"""Kernels for the fixed fields of a VCF line: POS, the alleles, FILTER, INFO and the FORMAT keys.

`text` is a uint8 array of whole lines, and `fields` holds the byte offset of each of a line's first ten fields.
A record becomes one row of `records` for each base and ALT base at which its carried alleles differ from REF.
"""

# Casts to NumPy's integers choose the compiled types; to mypy they are not ints.
# mypy: disable-error-code="arg-type, assignment, return-value"

from functools import reduce

import numpy as np

from srsflow.popgen.io.region import MAX_POSITION
from srsflow.popgen.io.sites import MAX_REF_LENGTH, RecordStatus
from srsflow.utils.jit import njit

TAB, NEWLINE, SPACE, DOT, COMMA, COLON, SEMICOLON, EQUALS, PIPE, SLASH, ZERO, NINE = b"\t\n .,:;=|/09"
A, C, G, T, E, N, D, ASTERISK = b"ACGTEND*"
UPPER_CASE_MASK = 0xDF
MAX_ALLELE_COUNT, MAX_ROWS_PER_RECORD = 256, 64  # a record with more is not a SNP
HASH_BASE, HASH_MASK = 257, (1 << 54) - 1


def _hash_tokens(tokens: bytes) -> tuple[int, ...]:
    """Hash each space-separated token as `_hash_token` does."""
    return tuple(
        reduce(lambda value, byte: (value * HASH_BASE + byte) & HASH_MASK, token, 0)
        for token in tokens.split()
    )


PASS, GQ, FT, LEN, PL = _hash_tokens(b"PASS GQ FT LEN PL")
IMPUTATION_KEYS = _hash_tokens(b"DS GP")
DEPTH_KEYS = _hash_tokens(b"PL MIN_DP LAD AD DP")  # in increasing order of preference
# Imputation servers note in FILTER where a site's genotypes are from, and DeepVariant that they are 0/0.
PASSING_FILTER_HASHES = _hash_tokens(b". GENOTYPED GENOTYPED_ONLY TYPED TYPED_ONLY IMPUTED RefCall")
PLACEHOLDER_ALLELES = b". <*> <NON_REF> <X>"
PLACEHOLDER_HASHES = _hash_tokens(PLACEHOLDER_ALLELES)

USED, INVARIANT, NOT_SNP = map(int, (RecordStatus.USED, RecordStatus.INVARIANT, RecordStatus.NOT_SNP))
MULTIALLELIC, EXTRA_ALLELE, FILTERED = map(
    int, (RecordStatus.MULTIALLELIC, RecordStatus.EXTRA_ALLELE, RecordStatus.FILTERED)
)
UNRESOLVED = -1  # the status depends on which alleles the samples carry
RECORD_COLUMN_COUNT = 10
(
    COORDINATE,
    FIRST_BASE,
    LAST_BASE,
    STATUS,
    REF,
    ALT,
    ANCESTRAL,
    FILTER_OFFSET,
    ZERO_DEPTH_CALLS,
    FILTERED_CALLS,
) = range(RECORD_COLUMN_COUNT)
SUBSTITUTION, PLACEHOLDER, SPANNING_DELETION, INDEL = range(4)  # allele types; INDEL includes symbolic ones
# How a row encodes an allele index. The lowest bit is the allele bit.
REF_CODE, ALT_CODE, UNDECLARED_CODE, MISSING_CODE = range(4)

kernel = njit(cache=True, nogil=True)


@kernel
def parse_fixed_fields(
    text: np.ndarray, fields: np.ndarray, record: np.ndarray, allele_starts: np.ndarray, types: np.ndarray
) -> int:
    """Fill `record` from the line of `text` at the offsets `fields`. Returns the allele count, or 0 for an invalid POS.

    Unless REF and ALT are one character each, also fills `allele_starts` (byte offsets) and `types`.
    """
    position, end = parse_integer(text, fields[1])
    if end != fields[2] - 1 or not 0 < end - fields[1] < 16 or position >= MAX_POSITION:
        return 0
    ref, alt = _convert_to_upper(text[fields[3]]), _convert_to_upper(text[fields[4]])
    allele_count, status = 2, NOT_SNP
    if fields[4] - fields[3] != 2 or fields[5] - fields[4] != 2:
        allele_count, status = _classify_alleles(text, fields, allele_starts, types)
    elif _is_substitution(ref, alt):
        status = USED
    elif alt == DOT:
        status = INVARIANT
    last_base = position if status == NOT_SNP else position + fields[4] - fields[3] - 2
    if status == INVARIANT and ref in (A, C, G, T):
        last_base = min(max(last_base, _find_block_end(text, fields, position)), MAX_POSITION)
    elif status == INVARIANT:
        status = NOT_SNP
    if status != NOT_SNP and not passes_filter(text, fields[6], SEMICOLON):
        status = FILTERED
    record[COORDINATE], record[FIRST_BASE], record[LAST_BASE] = position, position, last_base
    record[STATUS], record[REF], record[ALT] = status, ref, alt if status == USED else 0
    record[ANCESTRAL], record[FILTER_OFFSET] = _find_ancestral_base(text, fields, 1, 0), fields[6]
    record[ZERO_DEPTH_CALLS] = record[FILTERED_CALLS] = 0
    return allele_count


@kernel
def parse_integer(text: np.ndarray, cursor: int) -> tuple[int, int]:
    """Parse the digits of `text` at byte `cursor`. Returns the value, capped at MAX_POSITION, and the end offset."""
    value = 0
    while ZERO <= text[cursor] <= NINE:
        value = min(10 * value + text[cursor] - ZERO, MAX_POSITION)
        cursor += 1
    return value, cursor


@kernel
def _convert_to_upper(character: int) -> int:
    return character & UPPER_CASE_MASK if character > NINE else np.int64(character)


@kernel
def _is_substitution(ref: int, alt: int) -> bool:
    """Whether both are bases, or both digits, as tskit and PLINK may write alleles."""
    return (ref in (A, C, G, T) and alt in (A, C, G, T)) or (ZERO <= ref <= NINE and ZERO <= alt <= NINE)


@kernel
def _classify_alleles(
    text: np.ndarray, fields: np.ndarray, starts: np.ndarray, types: np.ndarray
) -> tuple[int, int]:
    """Fill each allele's byte offset and type. Returns the allele count and the record's status."""
    starts[0], starts[1] = fields[3], fields[4]
    ref_length, allele, status = fields[4] - fields[3] - 1, 1, INVARIANT
    while starts[allele] < fields[5]:
        if allele == MAX_ALLELE_COUNT - 1:
            return allele, NOT_SNP
        start = starts[allele]
        token_hash, end = _hash_token(text, start, COMMA, TAB)
        aligned, differs = end - start == ref_length and ref_length <= MAX_REF_LENGTH, False
        for offset in range(ref_length if aligned else 0):
            ref, alt = _convert_to_upper(text[starts[0] + offset]), _convert_to_upper(text[start + offset])
            differs |= ref != alt
            aligned &= ref == alt or _is_substitution(ref, alt)
        if aligned and differs:
            types[allele], status = SUBSTITUTION, UNRESOLVED
        elif token_hash in PLACEHOLDER_HASHES:
            types[allele] = PLACEHOLDER
        else:
            types[allele] = SPANNING_DELETION if token_hash == ASTERISK else INDEL
            status = NOT_SNP if status == INVARIANT else status
        allele += 1
        starts[allele] = end + 1
    return allele, status


@kernel
def split_record(
    text: np.ndarray,
    fields: np.ndarray,
    starts: np.ndarray,
    types: np.ndarray,
    carried: np.ndarray,
    records: np.ndarray,
) -> int:
    """Expand the UNRESOLVED record in `records[0]` to a row for each position and ALT base. Returns the row count.

    `starts`, `types` and `carried` have an entry for each allele: its offset in `text`, its type and whether a sample
    has it. `fields` has the line's field offsets.
    """
    has_indel = has_substitution = False
    first_substitution = 0
    for allele in range(len(types) - 1, 0, -1):
        has_indel |= carried[allele] and types[allele] == INDEL
        if types[allele] == SUBSTITUTION:
            has_substitution, first_substitution = has_substitution or carried[allele], allele
    if not has_substitution and not has_indel:  # a monomorphic SNP
        carried[first_substitution] = True
    ref_length, row_count = starts[1] - starts[0] - 1, 0
    for offset in range(ref_length):
        ref, first_row = _convert_to_upper(text[starts[0] + offset]), row_count
        for allele in range(1, len(types)):
            if not carried[allele] or types[allele] != SUBSTITUTION:
                continue
            alt = _convert_to_upper(text[starts[allele] + offset])
            is_new = alt != ref
            for row in range(first_row, row_count):
                is_new &= records[row, ALT] != alt
            if not is_new:
                continue
            if row_count == MAX_ROWS_PER_RECORD:
                records[0, STATUS], records[0, ALT] = NOT_SNP, 0
                return 1
            record = records[row_count]
            for column in range(RECORD_COLUMN_COUNT):
                record[column] = records[0, column]
            record[COORDINATE], record[REF], record[ALT] = record[FIRST_BASE] + offset, ref, alt
            record[ANCESTRAL] = _find_ancestral_base(text, fields, ref_length, offset)
            record[STATUS] = EXTRA_ALLELE
            records[first_row, STATUS] = MULTIALLELIC if has_indel or row_count > first_row else USED
            row_count += 1
    if not row_count:
        records[0, STATUS] = NOT_SNP
    elif row_count == 1 and not records[0, ANCESTRAL]:  # AA of a padded SNP may lack the padding
        records[0, ANCESTRAL] = _find_ancestral_base(text, fields, 1, 0)
    return max(row_count, 1)


@kernel
def fill_allele_codes(
    text: np.ndarray,
    starts: np.ndarray,
    types: np.ndarray,
    carried: np.ndarray,
    record: np.ndarray,
    codes: np.ndarray,
) -> bool:
    """Fill `codes` for `record`, one row of a split record. Returns whether a carried allele's code is not its index.

    `text`, `starts`, `types` and `carried` are as for `split_record`. An allele with no base at the row's position is
    missing there. An indel has REF's base at its anchor.
    """
    offset, differs = record[COORDINATE] - record[FIRST_BASE], False
    codes.fill(UNDECLARED_CODE)
    codes[0] = REF_CODE
    for allele in range(1, len(types)):
        codes[allele] = MISSING_CODE
        if types[allele] == SUBSTITUTION:
            codes[allele] = (
                ALT_CODE if _convert_to_upper(text[starts[allele] + offset]) == record[ALT] else REF_CODE
            )
        elif types[allele] == INDEL and not offset and _convert_to_upper(text[starts[allele]]) == record[REF]:
            codes[allele] = REF_CODE
        differs |= carried[allele] and (allele > 1 or codes[allele] != ALT_CODE)
    return differs


@kernel
def _find_ancestral_base(text: np.ndarray, fields: np.ndarray, length: int, offset: int) -> int:
    """The base at `offset` of INFO/AA if that has `length` characters, and otherwise 0."""
    for i in range(fields[7], fields[8] - 3 - length):
        if text[i + 2] == EQUALS and text[i] == A and text[i + 1] == A and text[i - 1] in (TAB, SEMICOLON):
            end = _hash_token(text, i + 3, SEMICOLON, PIPE)[1]
            return _convert_to_upper(text[i + 3 + offset]) if end == i + 3 + length else 0
    return 0


@kernel
def _find_block_end(text: np.ndarray, fields: np.ndarray, position: int) -> int:
    """The last base of a reference block: INFO/END, or else by the largest FORMAT/LEN (VCF 4.5). 0 without both."""
    for i in range(fields[7], fields[8] - 5):
        is_end = text[i] == E and text[i + 1] == N and text[i + 2] == D and text[i + 3] == EQUALS
        if is_end and text[i - 1] in (TAB, SEMICOLON):
            return parse_integer(text, i + 4)[0]
    length_field, field, cursor = 0, 0, fields[8]
    while cursor < fields[9]:
        key, end = _hash_token(text, cursor, COLON, TAB)
        length_field = field if key == LEN else length_field
        cursor, field = end + 1, field + 1
    last_base = field = 0
    while length_field and text[cursor] != NEWLINE:
        field = 0 if text[cursor] == TAB else field + (text[cursor] == COLON)
        if text[cursor] == COLON and field == length_field:
            last_base = max(last_base, position + parse_integer(text, cursor + 1)[0] - 1)
        cursor += 1
    return last_base


@kernel
def _hash_token(text: np.ndarray, cursor: int, separator: int, other_separator: int) -> tuple[int, int]:
    """Return the hash of the token at byte `cursor`, and the offset of the separator, tab or newline that ends it."""
    token_hash = 0
    while (
        text[cursor] != separator
        and text[cursor] != other_separator
        and text[cursor] != TAB
        and text[cursor] != NEWLINE
    ):
        token_hash = (token_hash * HASH_BASE + text[cursor]) & HASH_MASK
        cursor += 1
    return token_hash, cursor


@kernel
def passes_filter(text: np.ndarray, cursor: int, terminator: int) -> bool:
    """Whether the FILTER or FT value at byte `cursor` of `text` passes. It ends at `terminator`, a tab or a newline."""
    all_passing = True
    while True:
        token_hash, cursor = _hash_token(text, cursor, SEMICOLON, terminator)
        if token_hash == PASS:
            return True
        all_passing = all_passing and token_hash in PASSING_FILTER_HASHES
        if text[cursor] != SEMICOLON:
            return all_passing
        cursor += 1


@kernel
def find_evidence_fields(text: np.ndarray, cursor: int) -> tuple[int, int, int, bool]:
    """Parse the FORMAT keys at byte `cursor` of `text`.

    Returns the indices of the depth, GQ and FT fields (0 for none), and whether the depth field is PL, whose values
    are all 0 without reads. Imputed calls need no reads, so they have no depth field.
    """
    depth = quality = genotype_filter = field = 0
    preference, imputed = -1, False
    while True:
        key, cursor = _hash_token(text, cursor, COLON, TAB)
        imputed |= key in IMPUTATION_KEYS
        for rank in range(preference + 1, len(DEPTH_KEYS)):
            if key == DEPTH_KEYS[rank]:
                depth, preference = field, rank
        quality = field if key == GQ else quality
        genotype_filter = field if key == FT else genotype_filter
        if text[cursor] != COLON:
            return 0 if imputed else depth, quality, genotype_filter, DEPTH_KEYS[preference] == PL
        cursor, field = cursor + 1, field + 1
