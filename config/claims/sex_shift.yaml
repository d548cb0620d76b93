# The rules are the paper's own thresholds: 0.001 for its three stars, and 0.05 for "significant". p-values depend
# on the sample's size, and NHANES has far fewer Elevated people than the paper's 800 a cohort. We have not seen the
# paper's S2 Table, so its mean SRS values are not here. "Large" is a quarter of a standard deviation.
# `needs` is the size at which a t-test finds an effect of the paper's size four times in five, from its p-value and
# its 800 people a cohort.
- claim: Trained on men, the mean SRS of women is lower than theirs in the class Elevated.
  source: Ahlquist et al. 2023, Fig 3A
  paper: lower
  table: srs_by_cohort
  where: {model: matched, class: Elevated}
  column: difference
  rule: {below: 0}
  error: interval

- claim: That difference in the class Elevated has a t-test p below 0.001.
  source: Ahlquist et al. 2023, Fig 3A
  paper: 1.53e-4
  table: srs_by_cohort
  where: {model: matched, class: Elevated}
  column: p
  rule: {below: 0.001}
  needs: {n_mismatched: 953}

- claim: Trained on men, the mean SRS of women is lower than theirs in the class Normal.
  source: Ahlquist et al. 2023, Fig 3A
  paper: lower
  table: srs_by_cohort
  where: {model: matched, class: Normal}
  column: difference
  rule: {below: 0}
  error: interval

- claim: That difference in the class Normal has a t-test p below 0.001.
  source: Ahlquist et al. 2023, Fig 3A
  paper: 5.11e-34
  table: srs_by_cohort
  where: {model: matched, class: Normal}
  column: p
  rule: {below: 0.001}
  needs: {n_mismatched: 93}

- claim: Trained on both cohorts, their SRS no longer differs significantly in the class Elevated.
  source: Ahlquist et al. 2023, S8 Fig
  paper: 0.353
  table: srs_by_cohort
  where: {model: both, class: Elevated}
  column: p
  rule: {at_least: 0.05}
  chance: 0.5

- claim: Trained on both cohorts, their SRS no longer differs significantly in the class Normal.
  source: Ahlquist et al. 2023, S8 Fig
  paper: 0.254
  table: srs_by_cohort
  where: {model: both, class: Normal}
  column: p
  rule: {at_least: 0.05}
  chance: 0.5

- claim: In both classes, women are called Elevated more often than men.
  source: Ahlquist et al. 2023, Fig 3B
  paper: more often
  table: confusion
  where: {model: matched, set: mismatched, predicted: Elevated}
  column: share
  minus: {where: {model: matched, set: matched, predicted: Elevated}}
  rule: {above: 0}
  error: binomial

- claim: Women have much lower hemoglobin than men.
  source: Ahlquist et al. 2023, Fig 3C
  paper: large difference
  table: attribute_differences
  where: {attribute: Hemoglobin}
  column: difference
  rule: {below: -0.25}

- claim: Women have much higher cholesterol than men.
  source: Ahlquist et al. 2023, Fig 3C
  paper: large difference
  table: attribute_differences
  where: {attribute: Cholesterol}
  column: difference
  rule: {above: 0.25}

- claim: Training on both sexes does not raise the balanced accuracy for men by more than 2 points.
  source: Ahlquist et al. 2023, S11 Fig
  paper: not necessarily better
  table: performance
  where: {model: both, set: matched, metric: balanced_accuracy}
  column: value
  minus: {where: {model: matched, set: matched, metric: balanced_accuracy}}
  rule: {at_most: 0.02}
  error: interval

- claim: The cohorts have these numbers of Elevated and Normal people.
  source: Ahlquist et al. 2023, Methods
  paper: "5,485 and 111,851 men; 3,146 and 131,432 women"
  not_run: The counts belong to the authors' UK Biobank application. Ours are in the table sample_sizes.
  type: sample size
