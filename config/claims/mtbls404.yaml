# The paper's split is not published, so its test scores are set against the spread of our repeated splits. For a
# cross-validated area, the tolerance is two standard errors of the difference between two draws, from the paper's SD
# over 10 folds. The count of selected features may differ by its square root.
- claim: MTBLS404 has 184 samples.
  source: Bifarin, Table 1
  paper: 184
  table: study
  where: {quantity: samples}
  column: count
  rule: {equals: 184}
  type: sample size

- claim: MTBLS404 has 101 samples of the positive class.
  source: Bifarin, Table 1
  paper: 101
  table: study
  where: {quantity: positive samples}
  column: count
  rule: {equals: 101}
  type: sample size

- claim: MTBLS404 has 83 samples of the negative class.
  source: Bifarin, Table 1
  paper: 83
  table: study
  where: {quantity: negative samples}
  column: count
  rule: {equals: 83}
  type: sample size

- claim: MTBLS404 has 184 features.
  source: Bifarin, Table 1
  paper: 184
  table: study
  where: {quantity: features}
  column: count
  rule: {equals: 184}
  type: sample size

- claim: The filter selects 32 features of MTBLS404.
  source: Bifarin, S1 Fig
  paper: 32
  table: study
  where: {quantity: features passing the filter}
  column: count
  rule: {within: 6}

- claim: Cross-validated ROC AUC of PLS-DA baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.8
  table: performance
  where: {model: PLS-DA baseline}
  column: paper_cv_auc
  rule: {within: 0.08}
  chance: 0.5

- claim: Test score of PLS-DA baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of PLS-DA tuned on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.8
  table: performance
  where: {model: PLS-DA tuned}
  column: paper_cv_auc
  rule: {within: 0.08}
  chance: 0.5

- claim: Test score of PLS-DA tuned on MTBLS404, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of random forest baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.89
  table: performance
  where: {model: random forest baseline}
  column: paper_cv_auc
  rule: {within: 0.06}
  chance: 0.5

- claim: Test score of random forest baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.8
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of random forest tuned on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.89
  table: performance
  where: {model: random forest tuned}
  column: paper_cv_auc
  rule: {within: 0.07}
  chance: 0.5

- claim: Test score of random forest tuned on MTBLS404, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of XGBoost baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.91
  table: performance
  where: {model: XGBoost baseline}
  column: paper_cv_auc
  rule: {within: 0.06}
  chance: 0.5

- claim: Test score of XGBoost baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of XGBoost tuned on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.94
  table: performance
  where: {model: XGBoost tuned}
  column: paper_cv_auc
  rule: {within: 0.04}
  chance: 0.5

- claim: Test score of XGBoost tuned on MTBLS404, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.8
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of gradient boosting baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.9
  table: performance
  where: {model: gradient boosting baseline}
  column: paper_cv_auc
  rule: {within: 0.06}
  chance: 0.5

- claim: Test score of gradient boosting baseline on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: Cross-validated ROC AUC of gradient boosting tuned on MTBLS404, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.91
  table: performance
  where: {model: gradient boosting tuned}
  column: paper_cv_auc
  rule: {within: 0.05}
  chance: 0.5

- claim: Test score of gradient boosting tuned on MTBLS404, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.83
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 31

- claim: No model has a better test score on MTBLS404 than the random forest.
  source: Bifarin, Table 2
  paper: best
  table: performance
  where: {model: [random forest baseline, random forest tuned]}
  column: paper_test_score
  summary: max
  minus: {where: {}}
  rule: {at_least: 0}
  error: 0.19  # of a difference of two scores near 0.83 on 31 samples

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
  where: {feature: gamma-Glu-Leu}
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
