# Train on your table, evaluate the model, and score new rows with it.
#   srsflow run --configfile classify.yaml
run: [mine]

analyses:
  mine:
    kind: classify
    table: resources/wheat/seeds.tsv  # your table: a row for each sample; cells may be empty
    label: variety  # the column with the classes
    # ignore: [id]  # columns not to train on; or list those to use under `attributes`
    # group: family  # rows that share this stay on one side of every split
    # apply_to: [new.csv]  # tables to score with the final model
    # priors: {Kama: 0.8, Rosa: 0.1, Canadian: 0.1}  # how common the classes are in new rows; equal if left out
    compare: [naive_bayes, logistic_regression]  # also: svm, random_forest, neural_network
