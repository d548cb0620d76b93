"""A genome without sweeps, under real background selection in SLiM, which the scan's null only approximates.

    python benchmarks/background_selection.py SLIM genome.vcf.gz
    srsflow scan genome.vcf.gz -o out

Any candidate is false. The population is rescaled to 250 individuals. Deleterious mutations have Ns = 5 in
heterozygotes, and U/R is 0.4 on average. The rates vary in segments, and every fifth contig has a cold region.
"""

import subprocess
import sys
from tempfile import TemporaryDirectory

import msprime
import numpy as np
import tskit
from swept_genome import write_vcf

SIZE, INDIVIDUAL_COUNT, CONTIG_COUNT, LENGTH, SEGMENT_COUNT = 250, 30, 16, 2_000_000, 20
RATE = 4e-7  # of crossovers and of neutral mutations: 4Nr is 0.4 per kb
MEAN_LOAD, HETEROZYGOUS_EFFECT = 0.4, 0.02
SCRIPT = """
initialize() {{
    initializeTreeSeq(timeUnit="generations");
    initializeMutationType("m1", 0.5, "f", {s});
    initializeGenomicElementType("g1", m1, 1);
    initializeGenomicElement(g1, 0, {last});
    initializeMutationRate(c({mutation}), c({ends}));
    initializeRecombinationRate(c({recombination}), c({ends}));
}}
1 early() {{ sim.addSubpop("p1", {size}); }}
{generations} late() {{ sim.treeSeqOutput("{path}"); }}
"""


def simulate_contig(slim, seed, path):
    """Return the positions and dosages of neutral SNPs, and the diversity relative to no selection."""
    rng, edges = np.random.default_rng(seed), np.linspace(0, LENGTH, SEGMENT_COUNT + 1).astype(int)
    recombination = RATE * rng.lognormal(-0.25, 0.7, SEGMENT_COUNT)
    if seed % 5 == 0:
        recombination[6:14] *= 0.05
    # U is per diploid genome, and R per meiosis.
    mutation = MEAN_LOAD * RATE / 2 * rng.lognormal(-0.25, 0.7, SEGMENT_COUNT // 2).repeat(2)
    lists = {"mutation": mutation, "recombination": recombination, "ends": edges[1:] - 1}
    script = SCRIPT.format(
        s=-2 * HETEROZYGOUS_EFFECT,
        last=LENGTH - 1,
        size=SIZE,
        generations=4 * SIZE,
        path=path,
        **{name: ",".join(map(str, values)) for name, values in lists.items()},
    )
    subprocess.run([slim, "-s", str(seed)], input=script, text=True, check=True, capture_output=True)
    trees = tskit.load(path)
    individuals = rng.choice(SIZE, INDIVIDUAL_COUNT, replace=False)
    tables = trees.simplify(
        trees.samples().reshape(-1, 2)[individuals].ravel(), keep_input_roots=True
    ).dump_tables()
    tables.mutations.clear()
    tables.sites.clear()
    demography = msprime.Demography.from_tree_sequence(tables.tree_sequence(), initial_size=SIZE)
    trees = msprime.sim_ancestry(
        initial_state=tables,
        demography=demography,
        recombination_rate=msprime.RateMap(position=edges, rate=recombination),
        random_seed=seed,
    ).simplify()
    trees = msprime.sim_mutations(trees, RATE, model=msprime.BinaryMutationModel(), random_seed=seed)
    dosages = trees.genotype_matrix().reshape(trees.num_sites, -1, 2).sum(axis=2)
    return trees.sites_position.astype(int) + 1, dosages, trees.diversity() / (4 * SIZE * RATE)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        contigs = [
            simulate_contig(sys.argv[1], seed, f"{directory}/trees") for seed in range(1, CONTIG_COUNT + 1)
        ]
    print(f"Mean B: {np.mean([contig[2] for contig in contigs]):.2f}")
    write_vcf([(f"chr{number}", *contig) for number, contig in enumerate(contigs, 1)], sys.argv[2], 0.03, 1)
