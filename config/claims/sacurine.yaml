# The claims about MTBLS404 that the same study, processed differently, can speak to. The tolerances are those
# of mtbls404.yaml.
- claim: Testosterone glucuronide is first by SHAP.
  source: Bifarin, Fig 3B
  paper: 1
  table: importance
  where: {feature: Testosterone glucuronide}
  must_exist: true
  column: shap_rank
  rule: {equals: 1}

- claim: Testosterone glucuronide is first by VIP.
  source: Bifarin, Fig 3A
  paper: 1
  table: importance
  where: {feature: Testosterone glucuronide}
  must_exist: true
  column: vip_rank
  rule: {equals: 1}

- claim: p-Anisic acid is second by SHAP.
  source: Bifarin, Fig 3B
  paper: 2
  table: importance
  where: {feature: p-Anisic acid}
  must_exist: true
  column: shap_rank
  rule: {equals: 2}

- claim: p-Anisic acid is second by VIP.
  source: Bifarin, Fig 3A
  paper: 2
  table: importance
  where: {feature: p-Anisic acid}
  must_exist: true
  column: vip_rank
  rule: {equals: 2}

# For the correlations: two standard errors of a difference in Fisher's z, with 32 features.
- claim: SHAP importance correlates with Gini importance.
  source: Bifarin, Fig 3D
  paper: 0.99
  table: correlations
  where: {measure: gini}
  column: pearson_r
  rule: {at_least: 0.97}
  chance: 0

- claim: SHAP importance correlates moderately with VIP.
  source: Bifarin, Fig 3C
  paper: 0.5
  table: correlations
  where: {measure: vip}
  column: pearson_r
  rule: {above: 0.02, below: 0.79}
  chance: 0

- claim: High testosterone glucuronide speaks for male.
  source: Bifarin, Fig 4B and S2 Fig
  paper: positive
  table: importance
  where: {feature: Testosterone glucuronide}
  must_exist: true
  column: direction
  rule: {above: 0}
  error: 0.36  # of a correlation on 31 samples

- claim: High p-anisic acid speaks for female.
  source: Bifarin, Fig 4B
  paper: negative
  table: importance
  where: {feature: p-Anisic acid}
  must_exist: true
  column: direction
  rule: {below: 0}
  error: 0.36  # of a correlation on 31 samples

- claim: High gamma-Glu-Leu speaks for male.
  source: Bifarin, S2 Fig
  paper: positive
  table: importance
  where: {feature: (gamma)Glu-Leu/Ile}
  must_exist: true
  column: direction
  rule: {above: 0}
  error: 0.36  # of a correlation on 31 samples

- claim: Ketoleucine is the least important selected feature.
  source: Bifarin, Fig 4D
  paper: last
  table: importance
  where: {feature: Ketoleucine}
  must_exist: true
  column: shap_rank
  summary: max
  minus: {where: {}}
  rule: {equals: 0}

- claim: The forest's base value is 0.55.
  source: Bifarin, Fig 6
  paper: 0.55
  table: additivity
  where: {model: random forest tuned}
  column: base
  rule: {within: 0.02}
  chance: 0.549  # any model has the share of males as its base

- claim: SHAP values add up to each model's output.
  source: Bifarin, Eq 4
  paper: exactly
  table: additivity
  column: largest_gap
  rule: {below: 0.0001}

- claim: The forest calls 15 of 17 test males rightly.
  source: Bifarin, Fig 7A
  paper: 0.88
  table: metrics
  where: {model: random forest tuned, split: test, metric: sensitivity}
  column: value
  rule: {within: 0.22}
  chance: 0.5

- claim: The forest calls 11 of 14 test females rightly.
  source: Bifarin, Fig 7A
  paper: 0.79
  table: metrics
  where: {model: random forest tuned, split: test, metric: specificity}
  column: value
  rule: {within: 0.31}
  chance: 0.5
