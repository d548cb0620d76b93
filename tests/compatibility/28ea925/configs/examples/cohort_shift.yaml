# Train on one cohort, and see whether the model notices another one.
#   srsflow run --configfile cohort_shift.yaml
run: [cohorts]

analyses:
  cohorts:
    kind: cohort_shift
    # Your table goes here, with a row a person. This one is packaged: US adults in a health survey.
    table: resources/nhanes/nhanes_2017_2018.tsv
    label: sex            # the column with the classes
    attributes: [BMI, HDL, Cholesterol, BPXSY1]   # or list the other numeric columns under `ignore`
    cohort: ancestry      # the column with the cohorts, such as a site, a year or a population
    matched: 3            # the cohort to train on
    mismatched: 1         # the cohort to compare with it
    # training_size: 800  # people of each class, at most
    # test_size: 800
    # only: {site: [Leeds, York]}   # keep only these people
    # group: family       # rows that must stay on one side of the split
    # plane: [BMI, HDL]   # the axes of the plane figure; by default where the cohorts differ most
