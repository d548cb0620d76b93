# Input functions and constants for regions.smk.

import json
from itertools import pairwise

REPLICATE_BATCH_SIZE, NULL_BATCH_SIZE = 900, 50_000  # replicates and windows per job: about 10 s each
MODEL_DIRECTORY = "results/{analysis}/regions/models/{model}"
CLEANED_PREFIX = "results/{analysis}/regions/genotypes/cleaned"
GENOME_KEYS = ("mask", "map", "map_unit")
DEMOGRAPHY_KEYS = ("demography", "stdpopsim", "populations", "migration", "target", "outgroups")


def get_packed_paths(suffix):
    """Return an input function that gives the packed genotype file with `suffix` of each VCF."""

    def get_paths(wildcards):
        vcf_count = len(SCANS[wildcards.analysis].vcfs)
        return [f"results/{wildcards.analysis}/regions/genotypes/{vcf}.{suffix}" for vcf in range(vcf_count)]

    return get_paths


def format_batch_ranges(item_count, max_batch_size):
    """Split `item_count` items into near-equal batches of up to `max_batch_size`. Return "<first>-<stop>" for each."""
    batch_count = -(-item_count // max_batch_size)
    bounds = [item_count * index // batch_count for index in range(batch_count + 1)]
    return [f"{first}-{stop}" for first, stop in pairwise(bounds)]


def get_model_files(*patterns):
    """Return an input function that expands `patterns` in the selected model's directory.

    It gives no files if the VCFs have too little data to fit a model.
    """

    def get_paths(wildcards):
        scan, fit = SCANS[wildcards.analysis], checkpoints.fit_neutral_model.get(analysis=wildcards.analysis)
        model = json.loads(Path(fit.output.fit).read_text())["model"]
        shard_count = len(scan.vcfs) * scan.pieces
        paths = expand(
            [f"{MODEL_DIRECTORY}/{pattern}" for pattern in patterns],
            analysis=wildcards.analysis,
            model=model,
            null=format_batch_ranges(scan.null_windows, NULL_BATCH_SIZE),
            shard=[f"{shard}of{shard_count}" for shard in range(shard_count)],
        )
        return list(dict.fromkeys(paths)) if model else []

    return get_paths
