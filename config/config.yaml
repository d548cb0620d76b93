# The papers' experiments, on packaged data and at a size that takes minutes. A config given with
# --configfile is laid over this one. README.md in this folder lists every key.
run: [illustration, wheat, sex_shift, ancestry_shift, balancing, missingness, sacurine, sweeps]

analyses:
  illustration:
    kind: illustration
    claims: illustration
    source: drawn from known Gaussians
    # Fig 1A, from the paper's Methods.
    line:
      - {mean: -1, sd: 0.2}
      - {mean: 1, sd: 0.2}
    # Fig 1B. We have not seen the paper's S3 Table: these are models 1, 4 and 6 of the authors' notebook.
    planes:
      X:
        - {mean: [-1, -1], variance: 0.1, covariance: 0.085}
        - {mean: [1, 1], variance: 0.1, covariance: 0.085}
      Y:
        - {mean: [-0.5, 0], variance: 0.25}
        - {mean: [0.5, 0], variance: 0.25}
      Z:
        - {mean: [0.25, 0.25], variance: 0.25, covariance: -0.2}
        - {mean: [-0.5, -0.5], variance: 0.3}

  # Fig 2.
  wheat:
    kind: unknown_class
    claims: wheat
    public_data: true
    table: resources/wheat/seeds.tsv
    source: wheat seeds (Charytanowicz et al. 2010, UCI Machine Learning Repository)
    label: variety
    classes: [Kama, Rosa, Canadian]  # the paper's wheat 1, 2 and 3
    plane: [kernel_length, compactness]  # Fig 2C

  # Fig 3, on the packaged NHANES extract. It has too few White men with elevated HbA1c to keep to one group.
  sex_shift:
    kind: cohort_shift
    claims: sex_shift
    nhanes: extract
    label: HbA1c
    cohort: sex
    matched: Male
    mismatched: Female

  ancestry_shift:
    kind: cohort_shift
    claims: ancestry_shift
    nhanes: extract
    label: HbA1c
    cohort: ancestry
    matched: White
    mismatched: Black

  # Fig 4A.
  balancing:
    kind: selection_scan
    claims: balancing
    source: 1000 Genomes YRI, 450 kb beside the centromere of chr22
    stand_in: true
    vcfs: [resources/1000g/chr22.vcf.gz]
    samples: resources/1000g/samples.tsv
    map: resources/1000g/chr22.map.gz
    target: YRI
    outgroups: [CEU, CHB]
    populations: [AFR, EUR, ASI]
    training_replicates: 90
    test_replicates: 30
    batch_size: 60
    sweep_replicates: 200  # 450 kb is too little for regions; the analysis `sweeps` shows them
    null_windows: 3000

  # Fig 4B.
  missingness:
    kind: missingness
    claims: missingness
    public_data: true
    table: results/balancing/tables/training_sites.tsv
    source: simulated training sites of the analysis balancing
    label: class
    group: replicate
    attributes: [Beta, iHS, nSL, XP-EHH, DDAF]

  # The Tree SHAP study.
  sacurine:
    kind: biomarkers
    method: paper
    claims: sacurine
    public_data: true
    table: resources/sacurine/sacurine.tsv
    source: sacurine (Thévenot et al. 2015), the study of MTBLS404 processed differently
    stand_in: true
    label: sex
    positive: male
    ignore: [sample]
    scale: log10
    grids:
      xgboost: {max_depth: [2, 6], learning_rate: [0.1, 0.3]}

  # Not in the papers: a scan of a genome whose sweeps are known. resources/simulated/README.md lists them.
  sweeps:
    kind: selection_scan
    source: a simulated genome of 20 Mb with four sweeps
    vcfs: [resources/simulated/genome.vcf.gz]
    genes: resources/simulated/genes.bed
    sweep_replicates: 900  # a quarter of the default, for speed
    null_windows: 20000
