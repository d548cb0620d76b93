"""Read-backed phasing holds only within a phase set (FORMAT/PS or PSL), so long haplotypes cannot be read from it."""

import re
from collections.abc import Sequence

# CHROM, POS, the FORMAT keys before PS or PSL, that key, and the samples.
_PHASE_SET_LINE_PATTERN = re.compile(
    rb"^([^\t\n]*)\t([^\t\n]*)(?:\t[^\t\n]*){6}\t([^\t\n]*):(PSL?)(?::[^\t\n]*)?\t(.*)", re.M
)


class PhaseSetTracker:
    """Detects a sample of `sample_indices` whose heterozygotes on one contig are in several phase sets."""

    def __init__(self, sample_names: Sequence[str], sample_indices: Sequence[int]) -> None:
        self.sample_names, self.sample_indices = sample_names, sample_indices
        self.first_phase_sets: dict[tuple[bytes, int], bytes] = {}

    def find_break(self, text: memoryview) -> str:
        """Scan the VCF lines `text`. Returns a message for the first second phase set, or "" if there is none."""
        for contig, position, keys, key, sample_text in (
            match.groups() for match in _PHASE_SET_LINE_PATTERN.finditer(text)
        ):
            field_index, calls = keys.count(b":") + 1, sample_text.rstrip().split(b"\t")
            for sample_index in self.sample_indices if len(calls) == len(self.sample_names) else ():
                fields = calls[sample_index].split(b":")
                alleles = fields[0].lstrip(b"|/").split(b"|")
                if len(set(alleles) - {b"."}) < 2 or len(fields) <= field_index:
                    continue
                phase_set = fields[field_index].rpartition(b",")[2]  # PSL names one for each allele
                if (
                    phase_set not in (b".", b"")
                    and self.first_phase_sets.setdefault((contig, sample_index), phase_set) != phase_set
                ):
                    location = b":".join([contig, position]).decode("latin-1")
                    sample = self.sample_names[sample_index]
                    return f"{location}: sample '{sample}' starts a second phase set (FORMAT/{key.decode()})"
        return ""
