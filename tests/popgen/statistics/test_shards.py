import numpy as np
import pandas as pd
import pytest

from srsflow.errors import InputError
from srsflow.popgen.io.region import Region
from srsflow.popgen.statistics import chunks, shards
from srsflow.popgen.statistics.api import open_pipeline
from srsflow.popgen.statistics.settings import Settings, VcfSettings
from srsflow.popgen.statistics.status_counts import build_status_columns

SHORT_DISTANCES = {"max_extend": 6000, "max_gap": 20_000, "max_extend_nsl": 40, "gap_scale": 2000}
SPACINGS = [300, 1000, 3000] * 30 + [25_000]


def create_two_contig_case(create_case, seed):
    case = create_case(seed, site_count=500, spacings=SPACINGS)
    for record in case.records[400:]:
        record[0] = "2"
    return case


@pytest.mark.parametrize("seed", range(6))
def test_chunks_regions_and_threads_change_no_value(create_case, monkeypatch, seed):
    case, options = create_two_contig_case(create_case, seed), SHORT_DISTANCES | {"truncate": seed % 2 == 0}
    if seed >= 2:
        case.drop_calls(0.1)
        options |= {"windows": 7000, "unphased": seed >= 4}
    expected = case.compute_statistics(**options)
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 1500)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 10_000)
    chunked = case.compute_statistics(threads=2, **options)
    pd.testing.assert_frame_equal(chunked.sites, expected.sites, check_exact=True)
    pd.testing.assert_frame_equal(chunked.account, expected.account)
    assert expected.windows is None or expected.windows.equals(chunked.windows)

    edges = [0, *np.sort(np.random.default_rng(seed).choice(case.position[:400], 5, replace=False)), 10**9]
    regions = [f"chr1:{edges[i] + 1}-{edges[i + 1]}" for i in range(6)] + ["2"]
    for vcf in (case.write_vcf(), case.write_indexed_vcf(), case.write_bcf()):
        parts = [case.compute_statistics(vcf, region=region, **options).sites for region in regions]
        pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), expected.sites, check_exact=True)
        with pytest.raises(InputError, match="no records on contig '3', only on '1', '2'"):
            case.compute_statistics(vcf, region="3")


@pytest.mark.parametrize("shard_count", [1, 3])
def test_small_contigs_match_separate_runs(create_case, monkeypatch, shard_count):
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 5000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    case, options = create_case(site_count=300), SHORT_DISTANCES | {"windows": 1000, "inbred": False}
    case.drop_calls(0.05)
    for row, record in enumerate(case.records):
        record[:2] = f"scaffold{row // 25}", str(case.position[row % 25])
        if row // 25 in (4, 5):  # as on a sex chromosome
            record[9] = record[9][0]
    sites, _, _ = compute_in_shards(case, shard_count, windows=1000, inbred=False)
    records, separate_results = case.records, []
    for first in range(0, 300, 25):
        case.records = records[first : first + 25]
        separate_results.append(case.compute_statistics(**options))
    pd.testing.assert_frame_equal(
        sites, pd.concat([result.sites for result in separate_results], ignore_index=True)
    )
    windows = pd.concat([result.windows for result in separate_results], ignore_index=True)
    pd.testing.assert_frame_equal(pd.read_parquet(case.directory / "windows.parquet"), windows)


def test_memory_does_not_grow_with_the_contig(create_case, monkeypatch):
    case = create_case(site_count=3000, spacings=[1000])
    monkeypatch.setattr("srsflow.popgen.io.vcf.file.BLOCK_BYTES", 1500)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 40_000)
    pipeline = open_pipeline(
        case.write_vcf(), None, [], None, None, None, None, Settings(**SHORT_DISTANCES), 1
    )
    sizes = [len(chunk.sites) for chunk in chunks.iterate_chunks(pipeline.reader, Region(), pipeline.plan)]
    assert sum(sizes) > 3000 > 7 * max(sizes)


def compute_in_shards(case, shard_count, regions=(), vcf=None, **options):
    config = {
        "samples": case.sample_file,
        "target": "A",
        "outgroups": ["B", "C"],
        **SHORT_DISTANCES,
        **options,
    }
    config = VcfSettings(**config, truncate=True, pieces=shard_count, region=regions)
    files = [
        [case.directory / f"{i}.{suffix}" for suffix in ("parquet", "w.parquet", "json")]
        for i in range(shard_count)
    ]
    vcf = vcf or case.write_indexed_vcf()
    profile = shards.profile_vcfs([vcf], config)
    assert profile.haplotype_counts == {"A": 16, "B": 12, "C": 8}
    for shard_index in range(shard_count):
        shards.compute_shard(vcf, shard_index, config, profile, 1e-8, files[shard_index], 1)
    tables, windows, summaries = zip(*files, strict=True)
    status_counts = pd.DataFrame(build_status_columns(shards.merge_status_counts(summaries, config)))
    shards.merge_shards(tables, case.directory / "sites.parquet")
    shards.merge_shards(windows, case.directory / "windows.parquet", "start")
    return (
        pd.read_parquet(case.directory / "sites.parquet"),
        status_counts,
        [len(pd.read_parquet(path)) for path in tables],
    )


@pytest.mark.parametrize("count", [1, 5])
def test_merged_shards_match_single_run(create_case, count):
    case = create_two_contig_case(create_case, 0)
    case.drop_calls(0.05)
    expected, (sites, status_counts, sizes) = (
        case.compute_statistics(**SHORT_DISTANCES, windows=9000),
        compute_in_shards(case, count, windows=9000),
    )
    pd.testing.assert_frame_equal(pd.read_parquet(case.directory / "windows.parquet"), expected.windows)
    pd.testing.assert_frame_equal(sites, expected.sites, check_exact=True)
    pd.testing.assert_frame_equal(status_counts, expected.account)
    assert min(sizes) > len(sites) / count / 3


@pytest.mark.parametrize(("writer_name", "suffix"), [("write_indexed_vcf", ".tbi"), ("write_bcf", ".csi")])
@pytest.mark.parametrize("retained_rows", [slice(400), slice(400, None), slice(450)])
def test_stale_index_is_ignored_with_warning(create_case, caplog, writer_name, suffix, retained_rows):
    case = create_two_contig_case(create_case, 0)
    records, case.records = case.records, case.records[retained_rows]
    path = getattr(case, writer_name)()
    index = path.with_name(path.name + suffix)
    stale_index = index.read_bytes()
    compute_in_shards(case, 2, vcf=path)
    assert "does not match" not in caplog.text
    case.records = records
    getattr(case, writer_name)()
    index.write_bytes(stale_index)
    pd.testing.assert_frame_equal(
        compute_in_shards(case, 2, vcf=path)[0], case.compute_statistics(**SHORT_DISTANCES).sites
    )
    assert "does not match" in caplog.text


def test_shards_select_regions_and_reject_overlapping_or_empty_ones(create_case):
    case = create_two_contig_case(create_case, 0)
    sites, _, _ = compute_in_shards(case, 3, ["1:300000-400000", "1:1000-90000"])
    query = "chrom == '1' and (300000 <= pos <= 400000 or 1000 <= pos <= 90000)"
    pd.testing.assert_frame_equal(
        sites, case.compute_statistics(**SHORT_DISTANCES).sites.query(query).reset_index(drop=True)
    )
    with pytest.raises(InputError, match="overlap"):
        compute_in_shards(case, 2, ["1:1-90000", "1:50000-200000"])
    with pytest.raises(InputError, match="None of the VCFs has a record in the region 9"):
        compute_in_shards(case, 2, ["1", "9"])
