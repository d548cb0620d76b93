"""Names and ranges shared by the simulations and by the scan's tables, summary and figures."""

NEUTRAL = "neutral"
SCANNED_SOURCE = "scanned sites"
MODEL_LABEL, BASELINE_LABEL = "SWIF(r)", "frequency only"
MATCHED_SPLIT, UNMATCHED_SPLIT = "frequency_matched", "test"
HARD_SWEEP, PARTIAL_SWEEP, SOFT_SWEEP, BALANCING = "hard_sweep", "partial_sweep", "soft_sweep", "balancing"
# Parameter ranges of the region scan's simulations.
SWEEP_STRENGTH_RANGE = (100, 5000)  # 2Ns
BALANCING_AGE_RANGE = (8, 100)  # in units of N generations
