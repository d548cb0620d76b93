# The paper gives no numbers for Fig 1. "Low" is taken as a drop of more than 1 in SRS, a tenth of the
# density of typical points.
- claim: On one attribute, the SRS is low to the left of the classes, between them and to their right.
  source: Ahlquist et al. 2023, Fig 1A
  paper: low in all three
  table: regions
  where: {model: one attribute, region: [far left, far between, far right]}
  column: SRS_drop
  rule: {above: 1}

- claim: Points far from both classes are nevertheless classified with high probability.
  source: Ahlquist et al. 2023, Fig 1A and 1B
  paper: high probability
  table: regions
  where: {region: far}
  column: share_confident
  rule: {above: 0.5}

- claim: The SRS is low where each attribute is typical but their correlation is broken.
  source: Ahlquist et al. 2023, Fig 1B
  paper: low
  table: regions
  where: {region: against the correlation}
  column: SRS_drop
  rule: {above: 1}

- claim: Between well separated classes, a probability near 0.5 comes with a low SRS.
  source: Ahlquist et al. 2023, Fig 1B, left
  paper: low
  table: regions
  where: {model: model X, region: undecided}
  column: SRS_drop
  rule: {above: 1}

- claim: Where the classes overlap, a probability near 0.5 can come with a high SRS.
  source: Ahlquist et al. 2023, Fig 1B, centre
  paper: high
  table: regions
  where: {model: model Y, region: undecided}
  column: SRS_drop
  rule: {below: 1}
