# Find the features that differ between the classes, choose a panel, and explain each test sample's call.
#   srsflow run --configfile biomarkers.yaml
run: [markers]

analyses:
  markers:
    kind: biomarkers
    # A row for each sample and a column for each feature, or a workbook with the sheets Data and Peak.
    # Keep the QC injections and the columns of subjects, batches, run order, age and sex: they are found and used.
    table: resources/sacurine/sacurine.tsv
    label: sex
    positive: male  # with two classes, if their names do not tell
    # In a plain table, list every numeric column that is no feature, such as a dose or a weight.
    ignore: [sample]
    # linear for abundances as measured; counts for reads; log2, ln or log10 if logged; other if centred or scaled.
    scale: log10
    # apply_to: [new_samples.csv]  # raw samples to score; with the label, they also validate the model

    # The report says what was chosen for each of these. Set one to overrule it.
    # classes: [control, case]
    # group: patient               # replicates, pairs or visits
    # adjust_for: [age, bmi]
    # batch: plate
    # run_order: injection
    # normalisation: none          # if new samples will be measured for the panel alone
    # quality_control: {max_rsd: 0.2}
    # selection: {max_features: 10}
