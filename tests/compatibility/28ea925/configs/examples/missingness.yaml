# What does it cost when new rows lack some of the attributes that the model was trained on?
#   srsflow run --configfile missingness.yaml
run: [gaps]

analyses:
  gaps:
    kind: missingness
    table: resources/wheat/seeds.tsv  # your table: a row for each sample
    label: variety  # the column with the classes
    # ignore: [id]  # columns not to train on
    # group: field  # rows that share this stay on one side of each split
    lose:  # attributes that would go missing together; each is also tried alone
      - [kernel_length, groove_length]
      - [area, perimeter, compactness]
