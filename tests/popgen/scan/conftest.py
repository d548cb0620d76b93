import numpy as np
import pytest


@pytest.fixture(scope="module")
def mosaic_haplotypes():
    """70 haplotypes that copy five founders, with up to 100 SNPs in a window and a tenth of the calls missing."""
    rng = np.random.default_rng(1)
    position = np.append(0, np.sort(rng.choice(np.arange(1, 7000), 600, replace=False)))
    alleles = (rng.random((601, 5)) < 0.3)[:, rng.integers(5, size=70)] ^ (rng.random((601, 70)) < 0.01)
    return position, alleles, (rng.random((601, 35)) > 0.1).repeat(2, axis=1)
