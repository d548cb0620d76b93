"""Random seeds that are independent of the core count, the batch size and the other analyses."""

import hashlib


def derive_seed(seed: int, *names: object) -> int:
    """Return a hash of `seed` and `names` in [1, 2**31 - 1], the range that numpy, msprime and SLiM all accept."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *names))).encode()).digest()
    return int.from_bytes(digest[:8], "big") % (2**31 - 1) + 1
