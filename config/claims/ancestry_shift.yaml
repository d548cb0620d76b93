# The rules are the paper's own thresholds: 0.001 for its three stars, and 0.05 for "significant". p-values depend
# on the sample's size, and NHANES has far fewer Elevated people than the paper's 800 a cohort. We have not seen the
# paper's S2 Table, so its mean SRS values are not here.
# `needs` is the size at which a t-test finds an effect of the paper's size four times in five, from its p-value and
# its 800 people a cohort (at most 268 African people are Elevated).
- claim: Trained on European people (here White), the mean SRS of African people (here Black) is lower in the class Elevated.
  source: Ahlquist et al. 2023, Fig 3A
  paper: lower
  table: srs_by_cohort
  where: {model: matched, class: Elevated}
  column: difference
  rule: {below: 0}
  error: interval

- claim: That difference in the class Elevated has a t-test p below 0.001.
  source: Ahlquist et al. 2023, Fig 3A
  paper: 6.04e-6
  table: srs_by_cohort
  where: {model: matched, class: Elevated}
  column: p
  rule: {below: 0.001}
  needs: {n_mismatched: 224}

- claim: Trained on European people (here White), the mean SRS of African people (here Black) is lower in the class Normal.
  source: Ahlquist et al. 2023, Fig 3A
  paper: lower
  table: srs_by_cohort
  where: {model: matched, class: Normal}
  column: difference
  rule: {below: 0}
  error: interval

- claim: That difference in the class Normal has a t-test p below 0.001.
  source: Ahlquist et al. 2023, Fig 3A
  paper: 1.50e-28
  table: srs_by_cohort
  where: {model: matched, class: Normal}
  column: p
  rule: {below: 0.001}
  needs: {n_mismatched: 112}

- claim: Trained on both cohorts, their SRS no longer differs significantly in the class Elevated.
  source: Ahlquist et al. 2023, S9 Fig
  paper: 0.165
  table: srs_by_cohort
  where: {model: both, class: Elevated}
  column: p
  rule: {at_least: 0.05}
  chance: 0.5

- claim: Trained on both cohorts, their SRS still differs significantly in the class Normal.
  source: Ahlquist et al. 2023, S9 Fig
  paper: 0.00216
  table: srs_by_cohort
  where: {model: both, class: Normal}
  column: p
  rule: {below: 0.05}
  needs: {n_mismatched: 668}

- claim: In both classes, the African cohort is called Normal more often than the European one.
  source: Ahlquist et al. 2023, Fig 3B
  paper: more often
  table: confusion
  where: {model: matched, set: mismatched, predicted: Normal}
  column: share
  minus: {where: {model: matched, set: matched, predicted: Normal}}
  rule: {above: 0}
  error: binomial

- claim: The classes are harder to tell apart in the African cohort.
  source: Ahlquist et al. 2023, Fig 3C
  paper: greater overlap
  table: performance
  where: {model: matched, set: mismatched, metric: roc_auc}
  column: value
  minus: {where: {model: matched, set: matched, metric: roc_auc}}
  rule: {below: 0}
  error: interval

- claim: Training on both cohorts classifies the European one worse.
  source: Ahlquist et al. 2023, S10 Fig
  paper: worse
  table: performance
  where: {model: both, set: matched, metric: balanced_accuracy}
  column: value
  minus: {where: {model: matched, set: matched, metric: balanced_accuracy}}
  rule: {below: 0}
  error: interval

- claim: Training on both cohorts classifies the African one slightly better, by up to 5 points.
  source: Ahlquist et al. 2023, S10 Fig
  paper: slightly better
  table: performance
  where: {model: both, set: mismatched, metric: balanced_accuracy}
  column: value
  minus: {where: {model: matched, set: mismatched, metric: balanced_accuracy}}
  rule: {above: 0, at_most: 0.05}
  error: interval

- claim: The cohorts have these numbers of Elevated and Normal people.
  source: Ahlquist et al. 2023, Methods
  paper: "8,631 and 243,283 European; 268 and 2,532 African"
  not_run: The counts belong to the authors' UK Biobank application. Ours are in the table sample_sizes.
  type: sample size
