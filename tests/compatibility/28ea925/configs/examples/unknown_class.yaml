# Would a class that your training data lacks be noticed? Each class is left out in turn, and then tested.
#   srsflow run --configfile unknown_class.yaml
run: [varieties]

analyses:
  varieties:
    kind: unknown_class
    table: resources/wheat/seeds.tsv  # your table: a row for each sample; cells may be empty
    label: variety  # the column with the classes
    # ignore: [id]  # columns not to train on
    # group: field  # rows that share this stay on one side of each split
    unknown: [Kama]  # delete this line to leave out each class in turn
    repeats: 5  # random splits, for the mean and spread
