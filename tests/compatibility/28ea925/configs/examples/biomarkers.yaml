# Find the features that separate two classes, and explain each test sample's call.
#   srsflow run --configfile biomarkers.yaml
run: [markers]

analyses:
  markers:
    kind: biomarkers
    # A row for each sample and a column for each feature, or a workbook with the sheets Data and Peak.
    table: resources/sacurine/sacurine.tsv
    label: sex
    positive: male
    # In a plain table, list every numeric column that is no feature, such as a dose or a weight.
    ignore: [sample]
    # linear for abundances as measured; log2, ln or log10 if they are logged; other if centred or scaled.
    scale: log10
    # classes: [control, case]    # if there are more than two, besides quality controls
    # group: patient              # keeps one patient's samples on one side of every split
    # repeats: 30
    # selection: {log2_fold_change: 1, p_value: 0.01}
    # grids:
    #   random_forest: {n_estimators: [100, 500], max_depth: [5, null]}
    # apply_to: [new_samples.csv]  # to score with the explained model; with the label, they also validate it
