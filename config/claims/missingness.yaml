# The paper gives no numbers for Fig 4B. "Lower" is taken as a 95% interval wholly below zero, for informative
# attributes removed minus noise removed.
- claim: Rows that lose three informative attributes have a lower mean SRS than rows that lose three of noise.
  source: Ahlquist et al. 2023, Fig 4B
  paper: lower, in both classes
  table: contrasts
  where: {measure: SRS}
  column: difference
  rule: {below: 0}
  error: interval

- claim: So the SRS identifies valuable attributes. If so, the same holds with the noise in other units.
  source: Ahlquist et al. 2023, Fig 4B and Results
  paper: lower (other units were not tried)
  table: contrasts
  where: {measure: SRS_rescaled}
  column: difference
  rule: {below: 0}
  error: interval

- claim: The informative attributes are valuable. Losing them costs more accuracy than losing the noise.
  source: Ahlquist et al. 2023, Results
  paper: valuable
  table: contrasts
  where: {class: (all), measure: accuracy}
  column: difference
  rule: {below: 0}
  error: interval

# Two points of accuracy is about one standard error on a few hundred rows.
- claim: The noise attributes have no information value. Losing them costs no accuracy.
  source: Ahlquist et al. 2023, Results
  paper: 0
  table: effects
  where: {class: (all), removed: nothing}
  column: accuracy
  minus: {where: {class: (all), removed: noise}}
  rule: {at_most: 0.02}
  chance: 0  # a model that guesses loses nothing either
