# The paper's split is not published, so its test scores are set against the spread of our repeated splits. For a
# cross-validated area, the tolerance is two standard errors of the difference between two draws, from the paper's SD
# over 10 folds. The count of selected features may differ by its square root.
- claim: MTBLS547 has 97 samples.
  source: Bifarin, Table 1
  paper: 97
  table: study
  where: {quantity: samples}
  column: count
  rule: {equals: 97}
  type: sample size

- claim: MTBLS547 has 46 samples of the positive class.
  source: Bifarin, Table 1
  paper: 46
  table: study
  where: {quantity: positive samples}
  column: count
  rule: {equals: 46}
  type: sample size

- claim: MTBLS547 has 51 samples of the negative class.
  source: Bifarin, Table 1
  paper: 51
  table: study
  where: {quantity: negative samples}
  column: count
  rule: {equals: 51}
  type: sample size

- claim: MTBLS547 has 42 features.
  source: Bifarin, Table 1
  paper: 42
  table: study
  where: {quantity: features}
  column: count
  rule: {equals: 42}
  type: sample size

- claim: The filter selects 17 features of MTBLS547.
  source: Bifarin, S1 Fig
  paper: 17
  table: study
  where: {quantity: features passing the filter}
  column: count
  rule: {within: 4}

- claim: Cross-validated ROC AUC of PLS-DA baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.83
  table: performance
  where: {model: PLS-DA baseline}
  column: paper_cv_auc
  rule: {within: 0.10}
  chance: 0.5

- claim: Test score of PLS-DA baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.82
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of PLS-DA tuned on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.83
  table: performance
  where: {model: PLS-DA tuned}
  column: paper_cv_auc
  rule: {within: 0.10}
  chance: 0.5

- claim: Test score of PLS-DA tuned on MTBLS547, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.82
  table: repeats
  where: {model: PLS-DA baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of random forest baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.94
  table: performance
  where: {model: random forest baseline}
  column: paper_cv_auc
  rule: {within: 0.07}
  chance: 0.5

- claim: Test score of random forest baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.88
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of random forest tuned on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.93
  table: performance
  where: {model: random forest tuned}
  column: paper_cv_auc
  rule: {within: 0.08}
  chance: 0.5

- claim: Test score of random forest tuned on MTBLS547, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.82
  table: repeats
  where: {model: random forest baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of XGBoost baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.92
  table: performance
  where: {model: XGBoost baseline}
  column: paper_cv_auc
  rule: {within: 0.06}
  chance: 0.5

- claim: Test score of XGBoost baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.88
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of XGBoost tuned on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.93
  table: performance
  where: {model: XGBoost tuned}
  column: paper_cv_auc
  rule: {within: 0.09}
  chance: 0.5

- claim: Test score of XGBoost tuned on MTBLS547, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.88
  table: repeats
  where: {model: XGBoost baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of gradient boosting baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.91
  table: performance
  where: {model: gradient boosting baseline}
  column: paper_cv_auc
  rule: {within: 0.07}
  chance: 0.5

- claim: Test score of gradient boosting baseline on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.82
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: Cross-validated ROC AUC of gradient boosting tuned on MTBLS547, by the paper's protocol.
  source: Bifarin, Table 2
  paper: 0.93
  table: performance
  where: {model: gradient boosting tuned}
  column: paper_cv_auc
  rule: {within: 0.06}
  chance: 0.5

- claim: Test score of gradient boosting tuned on MTBLS547, by the paper's protocol. Only its baseline is repeated.
  source: Bifarin, Table 2
  paper: 0.82
  table: repeats
  where: {model: gradient boosting baseline}
  column: balanced_accuracy
  rule: {among_splits: 0.95}
  chance: 0.5
  test_rows: 17

- claim: No model has a better test score on MTBLS547 than the random forest.
  source: Bifarin, Table 2
  paper: best
  table: performance
  where: {model: [random forest baseline, random forest tuned]}
  column: paper_test_score
  summary: max
  minus: {where: {}}
  rule: {at_least: 0}
  error: 0.22  # of a difference of two scores near 0.88 on 17 samples
