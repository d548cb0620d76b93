import allel
import numpy as np
import pandas as pd
import pytest

WINDOW_SIZE = 3000


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("masked", [False, True])
def test_window_statistics_match_scikit_allel(create_case, masked):
    case = create_case(site_count=300, spacings=[100, 200, 400] * 30 + [7000])
    accessible, mask = np.ones(900_000, bool), None
    if masked:
        accessible[1234:5000] = accessible[8000:8100] = False
        rows = "track name=x\nchr1\t8100\t20000\nchr1\t0\t1234\nchr1\t5000\t8000\nchr1\t15000\t900000\n"
        mask = case.write_file("mask.bed", rows)
    for record in case.records[::5]:
        record[7] = "AA=."  # they still count, in all but Fay and Wu's H
    windows, retained_mask = (
        case.compute_statistics(windows=WINDOW_SIZE, mask=mask).windows,
        accessible[case.position - 1],
    )
    position, groups = (
        case.position[retained_mask],
        [allel.HaplotypeArray(group[retained_mask]) for group in case.groups],
    )
    a, b, c = (group.count_alleles(max_allele=1) for group in groups)
    window_options = {"windows": windows[["start", "end"]].to_numpy()}
    per_base = window_options | {"is_accessible": accessible}
    assert windows["start"].tolist() == list(range(1, case.position[-1] + 1, WINDOW_SIZE))
    fst = [
        allel.windowed_hudson_fst(position, *pair, **window_options)[0] for pair in ((a, b), (a, c), (b, c))
    ]
    branches = -np.log(1 - np.clip(fst, 0, 0.999))
    expected = {
        "pi": allel.windowed_diversity(position, a, **per_base)[0],
        "accessible": allel.windowed_diversity(position, a, **per_base)[2],
        "thetaW": allel.windowed_watterson_theta(position, a, **per_base)[0],
        "TajimaD": allel.windowed_tajima_d(position, a, **window_options)[0],
        "dxy": allel.windowed_divergence(position, a, b, **per_base)[0],
        "Fst": fst[0],
        "PBS": (branches[0] + branches[1] - branches[2]) / 2,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(windows[name], values, atol=1e-12, err_msg=name)
    for _, window in windows.query("snps > 0").iterrows():
        _, h12, _, h2_h1 = allel.garud_h(
            groups[0][(position >= window["start"]) & (position <= window["end"])]
        )
        assert window[["H12", "H2/H1"]].tolist() == pytest.approx([h12, h2_h1])
    assert (windows["snps"] == 0).any()


def test_fay_wu_h_ncd1_and_h12_match_definitions(case):
    windows = case.compute_statistics(windows=WINDOW_SIZE, unphased=True).windows
    n, i = 16, np.arange(1, 16)
    a, b = (1 / i).sum(), (1 / i**2).sum()
    for _, window in windows.query("snps > 2").iterrows():
        alleles = case.groups[0][(case.position >= window["start"]) & (case.position <= window["end"])]
        counts = alleles.sum(1)[np.ptp(alleles, axis=1) > 0]
        s = len(counts)
        pi, theta_h = (2 * counts * (n - counts)).sum() / (n * (n - 1)), (2 * counts**2).sum() / (n * (n - 1))
        square = (18 * n**2 * (3 * n + 2) * (b + 1 / n**2) - (88 * n**3 + 9 * n**2 - 13 * n + 6)) / (
            9 * n * 15**2
        )
        variance = s / a * (n - 2) / (6 * (n - 1)) + s * (s - 1) / (a**2 + b) * square
        _, sizes = np.unique(alleles.reshape(len(alleles), -1, 2).sum(2), axis=1, return_counts=True)
        p = np.append(0, np.sort(sizes)) / 8
        expected = {
            "snps": s,
            "FayWuH": (pi - theta_h) / 2 / np.sqrt(variance),
            "NCD1": np.sqrt(((np.minimum(counts, n - counts) / n - 0.5) ** 2).mean()),
            "H12": (p[:-2] ** 2).sum() + p[-2:].sum() ** 2,
            "H2/H1": (p[:-1] ** 2).sum() / (p**2).sum(),
        }
        assert window[list(expected)].to_dict() == pytest.approx(expected)


def test_region_returns_complete_overlapping_windows(create_case):
    case = create_case(site_count=300)
    case.header[-2] = "##contig=<ID=1,length=1000000>"
    all_windows = case.compute_statistics(windows=WINDOW_SIZE).windows
    assert (all_windows["end"] - all_windows["start"] == WINDOW_SIZE - 1).all()
    region_windows = case.compute_statistics(
        case.write_indexed_vcf(), region="1:10000-20000", windows=WINDOW_SIZE
    ).windows
    pd.testing.assert_frame_equal(
        region_windows, all_windows.query("9000 < start < 21000").reset_index(drop=True)
    )
