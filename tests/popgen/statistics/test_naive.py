"""Naive implementations of the definitions in docs/statistics.md, compared with the kernels."""

from collections import Counter
from math import log10, nan

import numpy as np
import pytest

from srsflow.popgen.statistics.settings import Settings

STOP_CONDITIONS = {
    "iHS": ["unique", "limit", "end", "gap", "decayed"],
    "nSL": ["unique", "limit", "end", "gap"],
    "iHH12": ["unique", "limit", "end", "gap", "decayed"],
    "XP-EHH": ["limit", "decayed", "end", "gap"],
    "XP-nSL": ["limit", "decayed", "end", "gap"],
}


def compute_ehh(haplotypes, top_two_as_one=False):
    sizes = sorted(Counter(haplotypes).values())
    if top_two_as_one:
        sizes = [*sizes[:-2], sum(sizes[-2:])]
    return sum(size * (size - 1) for size in sizes) / (len(haplotypes) * (len(haplotypes) - 1))


def integrate_side(name, alleles, sets, position, centimorgans, settings):
    """Rows of `alleles`, `position` and `centimorgans` go outwards from the core. Returns each set's area, or NaN."""
    areas, cutoff = np.zeros(len(sets)), settings.ehh_cutoff

    def compute_curves(k):
        haplotypes = [column.tobytes() for column in alleles[: k + 1].T]
        return compute_ehh(haplotypes), [
            compute_ehh([haplotypes[i] for i in members], name == "iHH12") for members in sets
        ]

    pooled_ehh, set_ehh = compute_curves(0)
    for k in range(len(position)):
        conditions = {
            "unique": k >= 1 and pooled_ehh == 0,
            "limit": k >= settings.max_extend_nsl
            if "nSL" in name
            else abs(position[k] - position[0]) >= settings.max_extend,
            "end": k == len(position) - 1,
            "gap": k < len(position) - 1 and abs(position[k + 1] - position[k]) > settings.max_gap,
            "decayed": (max(set_ehh) if name == "iHS" else pooled_ehh) <= cutoff,
        }
        if stop_condition := next(
            (stop_condition for stop_condition in STOP_CONDITIONS[name] if conditions[stop_condition]), None
        ):
            return (
                areas * nan
                if stop_condition == "gap" or (stop_condition == "end" and not settings.truncate)
                else areas
            )
        width = min(1, settings.gap_scale / abs(position[k + 1] - position[k])) * (
            1 if "nSL" in name else abs(centimorgans[k + 1] - centimorgans[k])
        )
        pooled_ehh, next_set_ehh = compute_curves(k + 1)
        for index, (current_ehh, next_ehh) in enumerate(zip(set_ehh, next_set_ehh, strict=True)):
            if name in ("iHH12", "XP-EHH", "XP-nSL") or current_ehh > cutoff:
                areas[index] += width * (current_ehh + next_ehh) / 2
        set_ehh = next_set_ehh


def integrate_dosage_side(name, dosages, position, centimorgans, settings):
    """The areas of the ancestral homozygotes, the rest, the derived homozygotes and the rest."""
    sets = [dosages[0] == 0, dosages[0] != 0, dosages[0] == 2, dosages[0] != 2]
    areas, cutoff = np.zeros(4), settings.ehh_cutoff if name == "iHS" else 0
    curves = [
        [compute_ehh([row.tobytes() for row in dosages[: k + 1].T[members]]) for members in sets]
        for k in range(len(position))
    ]
    for k, current_ehh in enumerate(curves):
        is_at_limit = (
            k >= settings.max_extend_nsl
            if name == "nSL"
            else abs(position[k] - position[0]) >= settings.max_extend
        )
        if is_at_limit or max(current_ehh if name == "nSL" else current_ehh[::2]) <= cutoff:
            return areas
        if k == len(position) - 1:
            return areas if settings.truncate else areas * nan
        if (step := abs(position[k + 1] - position[k])) > settings.max_gap:
            return areas * nan
        width = min(1, settings.gap_scale / step) * (
            1 if name == "nSL" else abs(centimorgans[k + 1] - centimorgans[k])
        )
        active_mask = np.array([current_ehh[0] > cutoff, True, current_ehh[2] > cutoff, True])
        areas += active_mask * width * np.add(current_ehh, curves[k + 1]) / 2


def compute_haplotype_statistic(name, groups, position, centimorgans, settings):
    pooled, ploidy = name.startswith("XP"), 2 if settings.unphased else 1
    alleles = np.hstack(groups[:2]) if pooled else groups[0]
    frequency = alleles.sum(1) / alleles.shape[1]
    included_mask = (
        frequency > 0
        if pooled
        else (frequency >= settings.maf) & (1 - frequency >= settings.maf) & (frequency > 0) & (frequency < 1)
    )
    sequences = alleles.reshape(len(position), -1, ploidy).sum(2)
    values, all_indices, sites = (
        np.full(len(position), nan),
        np.arange(sequences.shape[1]),
        np.flatnonzero(included_mask),
    )
    for core in np.flatnonzero(included_mask & (frequency < 1)):
        sets = [np.flatnonzero(sequences[core] == allele) for allele in (ploidy, 0)]
        if pooled or name == "iHH12":
            sets = np.split(all_indices, [groups[0].shape[1] // ploidy]) if pooled else [all_indices]
        if min(map(len, sets)) < 2:
            continue
        sides = sites[sites <= core][::-1], sites[sites >= core]
        if settings.unphased and name in ("iHS", "nSL"):
            areas = sum(
                integrate_dosage_side(name, sequences[side], position[side], centimorgans[side], settings)
                for side in sides
            )
            if areas.min() > 0:
                ancestral, derived = np.log10(areas[::2] / areas[1::2])
                values[core] = derived if derived > ancestral else -ancestral
            continue
        areas = sum(
            integrate_side(name, sequences[side], sets, position[side], centimorgans[side], settings)
            for side in sides
        )
        values[core] = areas[0] if name == "iHH12" else log10(areas[0] / areas[1]) if areas.min() > 0 else nan
    return values


def compute_beta(derived, called, position, settings):
    values = np.full((2, len(position)), nan)
    frequency = derived / np.maximum(called, 1)
    included_mask = (frequency > 0) & (frequency < 1) & (called > 3)
    for core in np.flatnonzero(
        included_mask & (frequency > settings.beta_maf) & (frequency < 1 - settings.beta_maf)
    ):
        window = (
            included_mask
            & (abs(position - position[core]) <= settings.beta_window / 2)
            & (position != position[core])
        )
        if not window.any():
            continue
        i, folded_frequency = np.arange(1, called[core]), min(frequency[core], 1 - frequency[core])
        similarity, expected = (
            np.abs(
                1
                - abs(folded_frequency - np.minimum(other, 1 - other))
                / max(folded_frequency, 0.5 - folded_frequency)
            )
            ** settings.beta_power
            for other in (frequency[window], i / called[core])
        )
        estimates = derived[window] @ similarity / expected.sum(), similarity.sum() / (expected / i).sum()
        values[:, core] = np.array(estimates) - window.sum() / (1 / i).sum()
    return values


@pytest.mark.parametrize(("seed", "unphased"), [(seed, seed >= 30) for seed in range(45)])
def test_statistics_match_definitions_at_gaps_ends_and_ties(create_case, seed, unphased):
    rng = np.random.default_rng(seed)
    sample_counts = (int(rng.choice([3, 5, 8])) + 6 * unphased, int(rng.choice([1, 3, 5])), 2)
    case = create_case(
        seed, site_count=50, sample_counts=sample_counts, spacings=[100] * 25 + [200, 300, 500, 600]
    )
    options = {
        "truncate": seed % 2 == 0,
        "maf": rng.choice([0, 0.05, 0.1, 0.2]),
        "ehh_cutoff": rng.choice([0, 0.05, 0.1, 0.2, 1 / 3]),
        "gap_scale": 200,
        "unphased": unphased,
        "max_gap": rng.choice([500, 1000]),
        "max_extend": rng.choice([300, 1000, 10**6]),
        "max_extend_nsl": rng.choice([1, 4, 100]),
        "beta_window": rng.choice([200, 1000]),
        "beta_power": rng.choice([2, 1.5]),
        "beta_maf": rng.choice([0, 0.2]),
    }
    settings, position, groups = Settings(**options), case.position, case.groups
    centimorgans = np.cumsum(
        rng.exponential(0.01, len(position)) * (np.arange(len(position)) // 12 != 1)
    )  # with a flat stretch
    plink = case.write_file(
        "map", "".join(f"1 . {cm} {bp}\n" for cm, bp in zip(centimorgans, position, strict=True))
    )
    expected = {
        name: compute_haplotype_statistic(name, groups, position, centimorgans, settings)
        for name in STOP_CONDITIONS
    }
    called = np.full(len(position), groups[0].shape[1])
    expected["Beta"], expected["Beta_folded"] = compute_beta(groups[0].sum(1), called, position, settings)
    expected["DDAF"] = groups[0].mean(1) - (groups[1].mean(1) + groups[2].mean(1)) / 2

    sites, rows = case.compute_statistics(genetic_map=plink, **options).sites, groups[0].any(1)
    assert sites["pos"].tolist() == position[rows].tolist()
    for name, values in expected.items():
        np.testing.assert_allclose(sites[name], values[rows], rtol=1e-10, atol=1e-12, err_msg=name)
        assert (sites[name].isna() == sites[f"{name}_reason"].notna()).all()


def test_beta_uses_per_site_counts_and_requires_four_haplotypes(create_case):
    case = create_case(sample_counts=(24, 4, 4))
    missing = np.random.default_rng(0).random((len(case.records), 24)) < 0.2
    missing[case.core_row] = True
    missing[case.core_row, case.groups[0][case.core_row].argmax() // 2] = False
    for row, sample in np.argwhere(missing):
        case.records[row][9 + sample] = "./."
    called_mask = ~missing.repeat(2, axis=1)
    derived = (case.groups[0] * called_mask).sum(1)
    sites = case.compute_statistics(drop_missing=True).sites.set_index("pos")
    expected = compute_beta(derived, called_mask.sum(1), case.position, Settings())
    np.testing.assert_allclose(sites[["Beta", "Beta_folded"]].T, expected[:, derived > 0], atol=1e-12)
    assert sites["Beta_reason"][case.position[case.core_row]] == "too few called haplotypes"
