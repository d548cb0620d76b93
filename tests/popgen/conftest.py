import ctypes
import struct
import zlib
from pathlib import Path

import cyvcf2
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from srsflow.cli.stats import stats
from srsflow.popgen.statistics.api import selection_statistics
from srsflow.popgen.statistics.settings import Settings


class VcfCase:
    """A small VCF of populations A, B and C, as fields that a test may change before it is written."""

    def __init__(self, directory, seed=0, site_count=120, sample_counts=(8, 6, 4), spacings=(100, 200, 400)):
        rng = np.random.default_rng(seed)
        self.directory, self.sample_counts = directory, sample_counts
        self.position = np.cumsum(rng.choice(spacings, site_count))
        # Mosaics of a few founders share long segments, and so have many ties.
        founders = rng.random((site_count, 6)) < rng.uniform(0.05, 0.9, (site_count, 1))
        shape = (site_count, 2 * sum(sample_counts))
        founder_indices = (rng.integers(6, size=shape) * (rng.random(shape) < 0.06)).cumsum(0)
        founder_indices = (founder_indices + rng.integers(6, size=shape[1])) % 6
        self.alleles = (np.take_along_axis(founders, founder_indices, 1) ^ (rng.random(shape) < 0.01)).astype(
            int
        )
        self.samples = [
            f"{name}{i}" for name, count in zip("ABC", sample_counts, strict=True) for i in range(count)
        ]
        self.header = ["##fileformat=VCFv4.2", '##INFO=<ID=AA,Number=1,Type=String,Description="">']
        self.header += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
        self.header += [f"##contig=<ID={name}>" for name in ("1", "2")]
        self.records = [
            ["1", str(position), ".", "A", "G", ".", "PASS", "AA=A", "GT"]
            + [f"{a}|{b}" for a, b in row.reshape(-1, 2)]
            for position, row in zip(self.position, self.alleles, strict=True)
        ]
        frequency = self.groups[0].mean(1)
        common = np.flatnonzero((frequency > 0.2) & (frequency < 0.8))
        self.core_row = common[np.abs(common - site_count // 2).argmin()]  # the most central common SNP
        self.sample_file = self.write_file(
            "samples.txt", "".join(f"{name}\t{name[0]}\n" for name in self.samples)
        )

    @property
    def groups(self):
        return np.split(self.alleles, 2 * np.cumsum(self.sample_counts)[:-1], axis=1)

    def drop_calls(self, fraction):
        rng = np.random.default_rng(0)
        for record in self.records:
            record[9:] = ["./." if rng.random() < fraction else call for call in record[9:]]

    def write_file(self, name, text):
        (self.directory / name).write_text(text, newline="")
        return self.directory / name

    def format_vcf(self):
        columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *self.samples]
        return "".join(f"{line}\n" for line in [*self.header, *map("\t".join, [columns, *self.records])])

    def write_vcf(self):
        return self.write_file("case.vcf", self.format_vcf())

    def write_indexed_vcf(self):
        """Write BGZF with one line per block and a tabix index with 16 kb bins, and return the path."""
        lines = self.format_vcf().encode().splitlines(keepends=True)
        blocks = [compress_bgzf_block(line) for line in [*lines, b""]]
        offsets = np.cumsum([0, *map(len, blocks)])[len(lines) - len(self.records) :].tolist()
        contigs = {}
        for (contig, position, *_), start, end in zip(self.records, offsets, offsets[1:], strict=False):
            bins = contigs.setdefault(contig, {})
            bins.setdefault(4681 + (int(position) - 1 >> 14), [start << 16, 0])[1] = end << 16
        names = "".join(f"{name}\0" for name in contigs).encode()
        index = b"TBI\1" + struct.pack("<8i", len(contigs), 2, 1, 2, 0, 35, 0, len(names)) + names
        for bins in contigs.values():
            rows = b"".join(struct.pack("<IiQQ", bin_index, 1, *chunk) for bin_index, chunk in bins.items())
            index += struct.pack("<i", len(bins)) + rows + struct.pack("<i", 0)
        (self.directory / "case.vcf.gz").write_bytes(b"".join(blocks))
        (self.directory / "case.vcf.gz.tbi").write_bytes(
            compress_bgzf_block(index) + compress_bgzf_block(b"")
        )
        return self.directory / "case.vcf.gz"

    def write_bcf(self):
        """Write the case as BCF with a CSI index, and return the path."""
        reader, path = cyvcf2.VCF(str(self.write_vcf())), self.directory / "case.bcf"
        writer = cyvcf2.Writer(str(path), reader, "wb")
        for record in reader:
            writer.write_record(record)
        writer.close()
        assert ctypes.CDLL(cyvcf2.cyvcf2.__file__).bcf_index_build(bytes(path), 14) == 0
        return path

    def compute_statistics(
        self, vcf=None, genetic_map=None, region=None, ancestral=None, mask=None, threads=1, **settings
    ):
        return selection_statistics(
            vcf or self.write_vcf(),
            "A",
            ["B", "C"],
            samples=self.sample_file,
            genetic_map=genetic_map,
            region=region,
            ancestral=ancestral,
            mask=mask,
            settings=Settings(**{"truncate": True} | settings),
            reasons=True,
            threads=threads,
        )

    def run_command(self, *options):
        """Run `srsflow stats` with `options`. Returns the result, and the site table if one was written."""
        output = self.directory / "out.tsv"
        arguments = [
            self.write_vcf(),
            "--samples",
            self.sample_file,
            "--target",
            "A",
            "--outgroups",
            "B,C",
            "-o",
            output,
        ]
        result = CliRunner().invoke(stats, [*map(str, [*arguments, *options])], catch_exceptions=False)
        return result, pd.read_csv(output, sep="\t") if output.exists() else None


def compress_bgzf_block(data):
    body = zlib.compress(data, wbits=-15)
    head = struct.pack("<4BI2BH2BHH", 31, 139, 8, 4, 0, 0, 255, 6, 66, 67, 2, len(body) + 25)
    return head + body + struct.pack("<II", zlib.crc32(data), len(data))


@pytest.fixture
def create_case(tmp_path):
    return lambda *arguments, **options: VcfCase(tmp_path, *arguments, **options)


@pytest.fixture
def case(create_case):
    return create_case()


@pytest.fixture(scope="session")
def reference_directory():
    return Path(__file__).parent / "statistics" / "reference"
