# Every kind at the smallest size that runs. It tests the workflow; its results mean nothing.
run: [illustration, wheat, varieties, sex_shift, balancing, missingness, sacurine]

analyses:
  illustration:
    training_rows: 100
    test_rows: 400
    max_components: 2
  wheat:
    repeats: 2
    unknown: [Kama]
    attributes: [area, kernel_length, compactness]
  varieties:
    kind: classify
    table: resources/wheat/seeds.tsv
    label: variety
    attributes: [area, kernel_length, compactness]
    folds: 2
    compare: [naive_bayes]
    calibrate: true
    apply_to: [resources/wheat/seeds.tsv]
    max_components: 2
  sex_shift:
    training_size: 40
    test_size: 40
    max_components: 2
  balancing:
    training_replicates: 20
    test_replicates: 3
    length: 100000
    truncate: true
    sites_per_replicate: 30
    sweep_replicates: 100
    null_windows: 2000
    max_components: 2
  missingness:
    kind: missingness
    table: resources/wheat/seeds.tsv
    label: variety
    attributes: [area, asymmetry, compactness, groove_length]
    folds: 2
  sacurine:
    selection: {max_features: 4}
    apply_to: [resources/sacurine/sacurine.tsv]
    folds: 2
    repeats: 2
    repeat_folds: 0
    max_components: 1
