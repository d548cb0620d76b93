# See how the class probability and the SRS behave on Gaussians of your choice.
#   srsflow run --configfile illustration.yaml
run: [gaussians]

analyses:
  gaussians:
    kind: illustration
    # Two classes on one attribute: here a narrow one beside a wide one.
    line:
      - {mean: -1, sd: 0.2}
      - {mean: 1, sd: 0.8}
    line_range: 6
    # Two classes on two attributes, for each model that you name. These differ only in their correlation.
    planes:
      crossed:
        - {mean: [0, 0], variance: 0.4, covariance: 0.36}
        - {mean: [0, 0], variance: 0.4, covariance: -0.36}
