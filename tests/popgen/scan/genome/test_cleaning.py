"""Sample exclusions, artifacts and the linkage check, on msprime genomes with planted faults."""

import math

import msprime
import numpy as np
import pandas as pd
import pytest

from srsflow.popgen.io.genotype_reader import open_genotypes
from srsflow.popgen.io.region import Region
from srsflow.popgen.scan.genome.cleaning import (
    MAX_UNCLEANED_HAPLOTYPES,
    clean_genome,
    drop_artifact_peaks,
    find_linkage_error,
    find_sample_exclusions,
)
from srsflow.popgen.scan.genome.dosages import unpack_dosages
from srsflow.popgen.scan.genome.duplications import compute_excess_log_p
from srsflow.popgen.scan.genome.packing import PackedGenome, pack_genotypes
from srsflow.popgen.scan.genome.sample_filter import select_unrelated

INDIVIDUAL_COUNT, CONTIG_LENGTH, SIZE = 40, 600_000, 5000


def simulate_contig(seed, samples=INDIVIDUAL_COUNT, **options):
    """Return the positions, and alleles of shape (sites, individuals, 2)."""
    options = {"population_size": SIZE} | options
    trees = msprime.sim_ancestry(
        samples, sequence_length=CONTIG_LENGTH, recombination_rate=1.5e-8, random_seed=seed, **options
    )
    trees = msprime.sim_mutations(trees, 1.5e-8, model="binary", random_seed=seed)
    return trees.sites_position.astype(int) + 1, trees.genotype_matrix().reshape(trees.num_sites, -1, 2)


@pytest.fixture(scope="module")
def neutral_contigs():
    return [simulate_contig(seed) for seed in range(1, 41)]


@pytest.fixture
def contigs(neutral_contigs):
    return [(position, alleles.copy()) for position, alleles in neutral_contigs]


@pytest.fixture
def pack(tmp_path):
    def pack_contigs(contigs, extra_records=(), mask=None, get_info=lambda contig, position: "."):
        names = "\t".join(f"s{index}" for index in range(contigs[0][1].shape[1]))
        calls = np.array(["0/0", "0/1", "1/1", "./."])
        records = [
            (contig, position, "G", get_info(contig, position), calls[row.sum(1).clip(-1)].tolist())
            for contig, (positions, alleles) in enumerate(contigs)
            for position, row in zip(positions.tolist(), alleles, strict=True)
        ]
        (tmp_path / "in.vcf").write_text(
            '##fileformat=VCFv4.2\n##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n'
            f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n"
            + "".join(
                f"c{contig}\t{position}\t.\tA\t{alt}\t.\t.\t{info}\tGT\t{'\t'.join(row)}\n"
                for contig, position, alt, info, row in sorted([*records, *extra_records])
            )
        )
        paths = tmp_path / "in.bits", tmp_path / "in.json"
        pack_genotypes(
            open_genotypes(tmp_path / "in.vcf", mask=mask), [Region()], *paths, MAX_UNCLEANED_HAPLOTYPES
        )
        return PackedGenome(paths[:1], paths[1:], mask)

    return pack_contigs


@pytest.fixture
def clean(tmp_path):
    def clean_and_open(genome, **options):
        paths = tmp_path / "out.bits", tmp_path / "out.json"
        return clean_genome(genome, *paths, **options), PackedGenome(paths[:1], paths[1:])

    return clean_and_open


def test_ordinary_population_is_unchanged(contigs, pack, clean):
    result, cleaned = clean(genome := pack(contigs))
    assert result.exclusions.empty
    assert result.artifacts.empty
    assert +cleaned.status_counts == +genome.status_counts
    assert find_linkage_error(genome) == ""


@pytest.mark.parametrize(("individual_count", "contig_count"), [(6, 40), (10, 5), (40, 2), (40, 1)])
def test_small_sample_or_short_genome_has_no_exclusion(contigs, pack, individual_count, contig_count):
    subset = [(position, alleles[:, :individual_count]) for position, alleles in contigs[:contig_count]]
    assert find_sample_exclusions(pack(subset)).empty


def test_relatives_and_outliers_are_excluded_and_parents_kept(contigs, pack, clean):
    rng = np.random.default_rng(1)
    for position, alleles in contigs:
        alleles[:, 0] = np.column_stack([alleles[:, 1, rng.integers(2)], alleles[:, 2, rng.integers(2)]])
        alleles[:, 3] = np.where(rng.random((len(position), 1)) < 0.05, -1, alleles[:, 4])
        alleles[rng.random(len(position)) < 0.5, 5] = -1
        alleles[:, 6, 1] = alleles[:, 6, rng.choice(2, p=[0.8, 0.2])]
        alleles[rng.random(len(position)) < 0.1, 7] = 1
    result, cleaned = clean(genome := pack(contigs))
    exclusions = result.exclusions.set_index("sample")
    assert exclusions["reason"].to_dict() == {
        "s0": "first-degree relative",
        "s3": "duplicate",
        "s5": "many missing calls",
        "s6": "low heterozygosity",
        "s7": "distant ancestry",
    }
    assert exclusions["relative"]["s3"] == "s4"
    assert exclusions["value"]["s0"] == pytest.approx(0.25, abs=0.04)
    expected = np.delete(contigs[0][1].sum(2), [0, 3, 5, 6, 7], axis=1)
    actual = unpack_dosages(next(cleaned.iterate_contigs()).genotypes, cleaned.sample)
    np.testing.assert_array_equal(actual == 1, expected[expected.any(1) & (expected < 2).any(1)] == 1)
    assert cleaned.status_counts.total() == genome.status_counts.total()
    result, kept = clean(genome, keep_all_samples=True)
    assert kept.sample == genome.sample
    assert list(result.exclusions["excluded"]) == [False] * 5


def test_duplicate_and_sister_lines_are_excluded(contigs, pack):
    for index, (_, alleles) in enumerate(contigs):
        alleles[:, 1], alleles[:, 3] = alleles[:, 0], alleles[:, 2 if index % 3 else 3]
        alleles[..., 1] = alleles[..., 0]
    assert list(find_sample_exclusions(pack(contigs))["reason"]) == ["duplicate", "closely related line"]


def test_selection_keeps_most_individuals():
    related_mask = np.zeros((8, 8), bool)
    related_mask[0, 1:4] = related_mask[4, 5] = related_mask[5, 6] = related_mask[4, 6] = True
    retained_mask = select_unrelated(related_mask | related_mask.T, np.array([9, 0, 0, 0, 0, 1, 0, 0]))
    assert list(np.flatnonzero(retained_mask)) == [1, 2, 3, 5, 7]


def test_inversion_and_duplication_are_masked_but_partial_sweeps_are_not(contigs, pack, clean):
    rng, demography = np.random.default_rng(1), msprime.Demography()
    for name, size in {"standard": 0.6 * SIZE, "inverted": 0.4 * SIZE, "ancestral": SIZE}.items():
        demography.add_population(name=name, initial_size=size)
    demography.add_population_split(4 * SIZE, derived=["standard", "inverted"], ancestral="ancestral")
    position, alleles = simulate_contig(
        1, {"standard": 24, "inverted": 16}, demography=demography, population_size=None
    )
    contigs[0] = position, rng.permutation(alleles.reshape(len(position), -1), axis=1).reshape(alleles.shape)
    position, alleles = contigs[1]
    for row in np.flatnonzero((position > 200_000) & (position < 250_000))[::3]:
        alleles[row, rng.random(INDIVIDUAL_COUNT) < 0.9] = [0, 1]
    for seed, frequency in enumerate([0.3, 0.5, 0.7, 0.85], 2):
        sweep = msprime.SweepGenicSelection(
            position=300_000, start_frequency=1e-4, end_frequency=frequency, s=0.3, dt=1e-6
        )
        position, alleles = simulate_contig(seed, model=[sweep, msprime.StandardCoalescent()])
        contigs[seed] = position, alleles
    position, alleles = contigs[6]  # an ancient balanced allele: 150 SNPs in complete linkage within 5 kb
    linked_position = np.setdiff1d(np.arange(300_000, 305_000, 33), position)
    linked_alleles = np.broadcast_to(
        rng.integers(2, size=alleles.shape[1:]), (len(linked_position), *alleles.shape[1:])
    )
    contigs[6] = np.append(position, linked_position), np.concatenate([alleles, linked_alleles])
    result, cleaned = clean(pack(contigs))
    assert result.artifacts[["chrom", "type"]].values.tolist() == [
        ["c0", "inversion"],
        ["c1", "collapsed_duplication"],
    ]
    inversion, duplication = result.artifacts.itertuples()
    assert inversion.frequency == 0.4
    assert inversion.end - inversion.start > 0.9 * CONTIG_LENGTH
    assert (duplication.start, duplication.end) == pytest.approx((200_000, 250_000), abs=10_000)
    contig = next(contig for contig in cleaned.iterate_contigs() if contig.name == "c1")
    assert not np.diff(contig.count_accessible_before(np.array([duplication.start, duplication.end + 1])))
    assert not np.diff(np.searchsorted(contig.genotypes.position, [duplication.start, duplication.end + 1]))
    peaks = pd.DataFrame({"chrom": ["c1", "c1", "c2"], "peak": [225_000, 300_000, 225_000]})
    assert drop_artifact_peaks(peaks, result.artifacts).values.tolist() == peaks[1:].values.tolist()


@pytest.mark.parametrize(("log_sd", "expected_count"), [(0.15, 1), (1, 0)])
def test_doubled_depth_is_a_duplication_unless_depth_varies_widely(
    contigs, pack, clean, log_sd, expected_count
):
    rng = np.random.default_rng(1)

    def get_info(contig, position):
        copy_count = 1 + (contig == 1 and 200_000 < position < 260_000)
        return f"MDP=9999;DP={round(400 * copy_count * rng.lognormal(0, log_sd))}"

    artifacts = clean(pack(contigs[:5], get_info=get_info))[0].artifacts
    assert list(artifacts["type"]) == ["collapsed_duplication"] * expected_count
    np.testing.assert_allclose(
        artifacts[["start", "end"]].to_numpy(float),
        np.tile([200_000, 260_000], (expected_count, 1)),
        atol=10_000,
    )


def test_excess_p_value_matches_enumeration():
    def count_arrangements(heterozygous):
        return (
            2**heterozygous
            * math.comb(20, heterozygous)
            * math.comb(20 - heterozygous, (17 - heterozygous) // 2)
        )

    expected = sum(map(count_arrangements, (13, 15, 17))) / math.comb(40, 17)
    assert np.exp(compute_excess_log_p(*np.array([[13], [17], [20]]))) == pytest.approx([expected])


def test_unlinked_snps_are_rejected(pack):
    rng = np.random.default_rng(1)
    contigs = [(np.arange(1, 91) * 10**6, (rng.random((90, 30, 2)) < 0.3).astype(int)) for _ in range(10)]
    assert "900 SNPs are unlinked" in find_linkage_error(pack(contigs))


def test_large_sample_is_subsampled_after_exclusions(pack, clean):
    alleles = np.random.default_rng(1).integers(2, size=(2000, 140, 2))
    alleles[:, 1] = alleles[:, 0]
    result, cleaned = clean(pack([(np.arange(1, 2001) * 100, alleles)]))
    assert list(result.exclusions["sample"]) == ["s1"]
    assert cleaned.sample.haplotype_counts == (256,)
    assert cleaned.available_haplotype_count == 280


def test_gvcf_blocks_and_mask_give_accessible_bases(pack, tmp_path):
    alleles = np.random.default_rng(1).integers(2, size=(40, 10, 2))
    blocks = [
        (
            0,
            position + 1,
            "<NON_REF>",
            f"END={position + 99}",
            ["./." if 1000 <= position < 2000 else "0/0"] * 10,
        )
        for position in range(100, 3000, 100)
    ]
    contigs, bounds = [(np.arange(1, 41) * 100, alleles)], np.array([100, 1000, 2000, 3000, 4000])
    [contig] = pack(contigs, blocks).iterate_contigs()
    assert list(np.diff(contig.count_accessible_before(bounds))) == [900, 10, 1000, 10]
    (tmp_path / "mask.bed").write_text("c0\t0\t2499\n")
    [contig] = pack(contigs, blocks, tmp_path / "mask.bed").iterate_contigs()
    assert list(np.diff(contig.count_accessible_before(bounds))) == [900, 10, 500, 0]
