# Which sites of my VCF are under selection, and can I trust the call?
run: [my_scan]

analyses:
  my_scan:
    kind: selection_scan

    # Your data: phased genotypes with INFO/AA, and a file of sample and population.
    vcfs: [resources/1000g/chr22.vcf.gz]
    samples: resources/1000g/samples.tsv
    map: resources/1000g/chr22.map.gz  # optional
    target: YRI
    outgroups: [CEU, CHB]

    # The model to train on, and its populations that stand for the target and each outgroup.
    demography: resources/demography/gravel_2011.yaml  # or stdpopsim: HomSap/OutOfAfrica_3G09
    populations: [AFR, EUR, ASI]

    # The classes to tell from neutral: presets, as they are or changed, or your own.
    selection:
      sweep: {}
      balancing: {h: {uniform: [2, 4]}}
    priors: {neutral: 0.998, sweep: 0.001, balancing: 0.001}

    # Few, for a quick look. A real scan wants 500 and 100, or more.
    training_replicates: 30
    test_replicates: 10
