# Every default analysis at the smallest size that runs. It tests the workflow; its results mean nothing.
analyses:
  illustration:
    training_rows: 100
    test_rows: 400
    max_components: 2
  wheat:
    repeats: 2
    unknown: [Kama]
    attributes: [area, kernel_length, compactness]
