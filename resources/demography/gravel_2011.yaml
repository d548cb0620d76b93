description: >-
  Out of Africa, fitted to low-coverage and exon data by Gravel et al. (2011), Table 2, at 25 years a generation.
  The first epoch of EUR is the out-of-Africa population, from which ASI splits.
doi: ["https://doi.org/10.1073/pnas.1019276108"]
time_units: generations
demes:
  - name: AFR
    epochs:
      - {end_time: 5920, start_size: 7310}
      - {end_time: 0, start_size: 14474}
  - name: EUR
    ancestors: [AFR]
    start_time: 2040
    epochs:
      - {end_time: 920, start_size: 1861}
      - {end_time: 0, start_size: 1032, end_size: 34039} # 0.38% a generation
  - name: ASI
    ancestors: [EUR]
    start_time: 920
    epochs:
      - {end_time: 0, start_size: 554, end_size: 45852} # 0.48% a generation
migrations:
  - {demes: [AFR, EUR], start_time: 2040, end_time: 920, rate: 15.0e-5}
  - {demes: [AFR, EUR], start_time: 920, rate: 2.5e-5}
  - {demes: [AFR, ASI], rate: 0.78e-5}
  - {demes: [EUR, ASI], rate: 3.11e-5}
