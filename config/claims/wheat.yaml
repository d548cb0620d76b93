# The paper's areas come from one split, so each is set against the spread of our repeated splits.
# Wheat 1, 2 and 3 are Kama, Rosa and Canadian.
- claim: The class left out of training has a lower SRS than each known class.
  source: Ahlquist et al. 2023, Fig 2B
  paper: lower
  table: srs_tests
  where: {compares: unknown with known}
  column: median_difference
  rule: {below: 0}

- claim: Each such difference has a Mann-Whitney p below 1e-8.
  source: Ahlquist et al. 2023, S1 Table
  paper: p < 1e-8
  table: srs_tests
  where: {compares: unknown with known}
  column: p
  rule: {below: 1.0e-8}

- claim: Trained on all three varieties, no two differ in SRS.
  source: Ahlquist et al. 2023, S1 Table and S2 Fig
  paper: p > 0.05
  table: srs_tests
  where: {compares: all trained}
  column: p
  rule: {above: 0.05}
  chance: 0.5

- claim: Most rows of the unknown class get a probability over 0.9 for a known class.
  source: Ahlquist et al. 2023, Fig 2C
  paper: all but a handful
  table: flagged
  where: {rows_of: unknown}
  column: confident
  rule: {above: 0.8}

- claim: Each variety has 35 test rows.
  source: Ahlquist et al. 2023, Methods and S4 Table
  paper: 35
  table: sample_sizes
  column: test
  rule: {equals: 35}
  type: sample size

- claim: ROC area of the SRS, with Kama unknown.
  source: Ahlquist et al. 2023, S3 Fig
  paper: 0.92
  table: auc_splits
  where: {method: SRS, unknown: Kama}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the SRS, with Rosa unknown.
  source: Ahlquist et al. 2023, S4 Fig
  paper: 0.97
  table: auc_splits
  where: {method: SRS, unknown: Rosa}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the SRS, with Canadian unknown.
  source: Ahlquist et al. 2023, S5 Fig
  paper: 0.9
  table: auc_splits
  where: {method: SRS, unknown: Canadian}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the local outlier factor, with Kama unknown.
  source: Ahlquist et al. 2023, S3 Fig
  paper: 0.92
  table: auc_splits
  where: {method: local outlier factor, unknown: Kama}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the local outlier factor, with Rosa unknown.
  source: Ahlquist et al. 2023, S4 Fig
  paper: 0.96
  table: auc_splits
  where: {method: local outlier factor, unknown: Rosa}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the local outlier factor, with Canadian unknown.
  source: Ahlquist et al. 2023, S5 Fig
  paper: 0.95
  table: auc_splits
  where: {method: local outlier factor, unknown: Canadian}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the isolation forest, with Kama unknown.
  source: Ahlquist et al. 2023, S3 Fig
  paper: 0.85
  table: auc_splits
  where: {method: isolation forest, unknown: Kama}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the isolation forest, with Rosa unknown.
  source: Ahlquist et al. 2023, S4 Fig
  paper: 0.99
  table: auc_splits
  where: {method: isolation forest, unknown: Rosa}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the isolation forest, with Canadian unknown.
  source: Ahlquist et al. 2023, S5 Fig
  paper: 0.95
  table: auc_splits
  where: {method: isolation forest, unknown: Canadian}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the elliptic envelope, with Kama unknown.
  source: Ahlquist et al. 2023, S3 Fig
  paper: 0.93
  table: auc_splits
  where: {method: elliptic envelope, unknown: Kama}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the elliptic envelope, with Rosa unknown.
  source: Ahlquist et al. 2023, S4 Fig
  paper: 0.99
  table: auc_splits
  where: {method: elliptic envelope, unknown: Rosa}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: ROC area of the elliptic envelope, with Canadian unknown.
  source: Ahlquist et al. 2023, S5 Fig
  paper: 0.95
  table: auc_splits
  where: {method: elliptic envelope, unknown: Canadian}
  column: auc
  rule: {among_splits: 0.95}
  chance: 0.5

- claim: Over the three varieties, the SRS is no more than 0.05 behind the local outlier factor in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: local outlier factor}}
  rule: {at_least: -0.05}

- claim: Over the three varieties, the SRS is no more than 0.05 behind the isolation forest in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: isolation forest}}
  rule: {at_least: -0.05}

- claim: Over the three varieties, the SRS is no more than 0.05 behind the elliptic envelope in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: elliptic envelope}}
  rule: {at_least: -0.05}

- claim: Over the three varieties, the SRS is no more than 0.05 behind the mixture of 5 in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: mixture of 5}}
  rule: {at_least: -0.05}

- claim: Over the three varieties, the SRS is no more than 0.05 behind the mixture of 10 in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: mixture of 10}}
  rule: {at_least: -0.05}

- claim: Over the three varieties, the SRS is no more than 0.05 behind the mixture of 20 in ROC area.
  source: Ahlquist et al. 2023, S3-S5 Figs
  paper: comparable
  table: auc
  where: {method: SRS}
  column: mean
  summary: mean
  minus: {where: {method: mixture of 20}}
  rule: {at_least: -0.05}
