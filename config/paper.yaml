# The papers' experiments at the papers' sizes, on public data that is downloaded once. An entry without a
# `kind` changes some keys of the analysis of that name in config.yaml.
#   srsflow run --configfile config/paper.yaml
run: [illustration, wheat, sex_shift, ancestry_shift, balancing, missingness, mtbls404, mtbls547, st000369, lct]

analyses:
  wheat:
    repeats: 100

  sex_shift:
    <<: &biobank
      nhanes: cdc  # 2005-2018, with all of the paper's attributes
      uk_biobank: null  # the path of an export, to use it instead. See docs/cohort_shift.md
      withdrawn: null
    only: {ancestry: White}
    plane: [Hemoglobin, Cholesterol]

  ancestry_shift:
    <<: *biobank
    plane: [BMI, LDL]

  balancing:
    claims: balancing
    source: 1000 Genomes YRI, 1 Mb around CFTR
    # Any of chr1 to chr22 can be listed, as resources/downloads/1000g/chr6.vcf.gz with chr6.b37.gmap.gz.
    vcfs: [resources/downloads/1000g/chr7_CFTR_1Mb.allvariants.vcf.gz]
    region: ["7:116586613-117586613"]
    samples: resources/downloads/1000g/integrated_call_samples_v3.20130502.ALL.panel
    map: resources/downloads/1000g/chr7.b37.gmap.gz
    individuals: {AFR: 200, EUR: 200, ASI: 200}  # the paper states only the first
    training_replicates: 500
    test_replicates: 100
    batch_size: 50
    sweep_replicates: 3600
    null_windows: 150000

  # Not in the papers: the sweep for lactase persistence in Europeans, whose causal site is 2:136608646.
  lct:
    kind: selection_scan
    source: 1000 Genomes CEU, 2 Mb around LCT
    vcfs: [resources/downloads/1000g/chr2_LCT_2Mb.CEU.vcf.gz]
    region: ["2:135545000-137595000"]
    samples: resources/downloads/1000g/integrated_call_samples_v3.20130502.ALL.panel
    target: CEU
    stdpopsim: HomSap/OutOfAfrica_3G09
    populations: [CEU]
    sites: false

  mtbls404: &metabolomics
    kind: biomarkers
    method: paper
    claims: mtbls404
    public_data: true
    table: resources/downloads/metabolomics/MTBLS404.xlsx
    source: MTBLS404 (Thévenot et al. 2015)
    label: Sex
    positive: Male
    scale: linear
    dependence: [Testosterone glucuronide, gamma-Glu-Leu]
    repeats: 30
    repeat_folds: 0  # each repeat would search the full grids again
    grids:  # Bifarin's S1 Table. Its max_features of 'auto' is another name for sqrt.
      pls_da: &pls {n_components: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
      random_forest: &forest
        n_estimators: [50, 100, 150, 200]
        max_depth: [10, 20, 30]
        max_features: [sqrt, log2]
        min_samples_split: [2, 4, 6, 8]
        min_samples_leaf: [1, 2, 3, 4, 5]
      gradient_boosting: &boosting
        n_estimators: [20, 50, 100, 150]
        max_depth: [5, 10, 20]
        subsample: [0.55, 0.65, 0.7, 0.75, 1.0]
        learning_rate: [0.05, 0.075, 0.1]
      xgboost:
        <<: *boosting
        learning_rate: [0.1, 0.2, 0.3, 0.4, 0.5]
        min_child_weight: [1, 2, 3, 4, 5]

  mtbls547: &coded_classes
    <<: *metabolomics
    claims: mtbls547
    table: resources/downloads/metabolomics/MTBLS547.xlsx
    source: MTBLS547 (Zheng et al. 2017); class 1 is the high-fat diet
    label: Class
    positive: 1
    dependence: []
    grids:  # S2 Table
      pls_da: *pls
      random_forest: *forest
      gradient_boosting: *boosting
      xgboost: &xgboost
        n_estimators: [2, 25, 50, 75, 100]
        max_depth: [1, 2, 3, 4, 5, null]
        subsample: [0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
        learning_rate: [0.1, 0.2, 0.3, 0.4, 0.5]
        min_child_weight: [1, 2, 3, 4, 5]

  st000369:
    <<: *coded_classes
    claims: st000369
    table: resources/downloads/metabolomics/ST000369.xlsx
    source: ST000369 (Fahrmann et al. 2015); class 1 is adenocarcinoma
    grids:  # S3 Table
      pls_da: *pls
      random_forest: {<<: *forest, max_depth: [2, 5, 10]}
      gradient_boosting: {<<: *boosting, max_depth: [5, 10, 20, 25]}
      xgboost: *xgboost
