import numpy as np
import pytest

from srsflow.popgen.scan.detection.isafe import compute_safe_scores


def test_safe_scores_match_definition(mosaic_haplotypes):
    haplotypes = mosaic_haplotypes[1][:40][
        mosaic_haplotypes[1][:40].any(axis=1) & ~mosaic_haplotypes[1][:40].all(axis=1)
    ].astype(np.float32)
    haf = np.array([sum(row.sum() for row in haplotypes if row[column]) for column in range(70)])
    expected = [
        (haf[row == 1].sum() / haf.sum() - len(set(haf[row == 1])) / len(set(haf)))
        / np.sqrt(row.mean() * (1 - row.mean()))
        for row in haplotypes
    ]
    assert compute_safe_scores(haplotypes, haplotypes) == pytest.approx(expected, abs=1e-5)
