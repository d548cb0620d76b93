# The paper's split is not published, so its test scores are set against the spread of our repeated splits. For a
# cross-validated area, the tolerance is two standard errors of the difference between two draws, from the paper's SD
# over 10 folds. The count of selected features may differ by its square root.
- claim: ST000369 has 80 samples.
  source: Bifarin, Table 1
  paper: 80
  table: study
  where: {quantity: samples}
  column: count
  rule: {equals: 80}
  type: sample size

- claim: ST000369 has 49 samples of the positive class.
  source: Bifarin, Table 1
  paper: 49
  table: study
  where: {quantity: positive samples}
  column: count
  rule: {equals: 49}
  type: sample size

- claim: ST000369 has 31 samples of the negative class.
  source: Bifarin, Table 1
  paper: 31
  table: study
  where: {quantity: negative samples}
  column: count
  rule: {equals: 31}
  type: sample size

- claim: ST000369 has 69 features.
  source: Bifarin, Table 1
  paper: 69
  table: study
  where: {quantity: features}
  column: count
  rule: {equals: 69}
  type: sample size

- claim: The filter selects 10 features of ST000369.
  source: Bifarin, S1 Fig
  paper: 10
  table: study
  where: {quantity: features passing the filter}
  column: count
  rule: {within: 3}

- claim: Cross-validated ROC AUC of PLS-DA baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.75
  table: performance
  where: {model: PLS-DA baseline}
  column: paper_cv_auc
  rule: {within: 0.16}
  chance: 0.5

- claim: Test score of PLS-DA baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.69
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of PLS-DA tuned on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.72
  table: performance
  where: {model: PLS-DA tuned}
  column: paper_cv_auc
  rule: {within: 0.17}
  chance: 0.5

- claim: Test score of PLS-DA tuned on ST000369, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.74
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of random forest baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.76
  table: performance
  where: {model: random forest baseline}
  column: paper_cv_auc
  rule: {within: 0.13}
  chance: 0.5

- claim: Test score of random forest baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.53
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of random forest tuned on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.79
  table: performance
  where: {model: random forest tuned}
  column: paper_cv_auc
  rule: {within: 0.12}
  chance: 0.5

- claim: Test score of random forest tuned on ST000369, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.53
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of XGBoost baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.79
  table: performance
  where: {model: XGBoost baseline}
  column: paper_cv_auc
  rule: {within: 0.13}
  chance: 0.5

- claim: Test score of XGBoost baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.63
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of XGBoost tuned on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.87
  table: performance
  where: {model: XGBoost tuned}
  column: paper_cv_auc
  rule: {within: 0.11}
  chance: 0.5

- claim: Test score of XGBoost tuned on ST000369, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.63
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of gradient boosting baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.72
  table: performance
  where: {model: gradient boosting baseline}
  column: paper_cv_auc
  rule: {within: 0.16}
  chance: 0.5

- claim: Test score of gradient boosting baseline on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.53
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: Cross-validated ROC AUC of gradient boosting tuned on ST000369, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.79
  table: performance
  where: {model: gradient boosting tuned}
  column: paper_cv_auc
  rule: {within: 0.13}
  chance: 0.5

- claim: Test score of gradient boosting tuned on ST000369, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.53
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 14

- claim: No model has a better test score on ST000369 than PLS-DA.
  source: Bifarin, Table 2
  paper: best
  table: performance
  where: {model: [PLS-DA baseline, PLS-DA tuned]}
  column: paper_test_score
  summary: max
  minus: {where: {}}
  rule: {at_least: 0}
  error: 0.32  # of a difference of two scores near 0.74 on 14 samples
