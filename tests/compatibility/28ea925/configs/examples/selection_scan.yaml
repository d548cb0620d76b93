# Which regions of my VCF are under selection, and can I trust the call?
# `srsflow scan my.vcf.gz -o out` writes such a config and runs it.
run: [my_scan]

analyses:
  my_scan:
    kind: selection_scan

    # Your data. It needs no phase or ancestral alleles. This genome is simulated, with four sweeps.
    vcfs: [resources/simulated/genome.vcf.gz]
    genes: resources/simulated/genes.bed  # optional: GFF3, GTF or BED
    # samples: samples.tsv                # if the VCF has several populations
    # target: YRI
    # map: genetic_map.txt
    # mask: accessible.bed

    fdr: 0.1  # the share of the candidates that may be false

    # A history is fitted to the VCF, unless you name one. With one, outgroups add power.
    # stdpopsim: HomSap/OutOfAfrica_3G09  # or demography: my_model.yaml
    # outgroups: [CEU, CHB]
    # populations: [YRI, CEU, CHB]        # the model's names for the target and each outgroup
    # `populations` also has each site classified, as in Ahlquist et al. (2023), unless `sites: false`.
    # selection: {sweep: {}, balancing: {}}

    # Few, for a quick look. Delete these two lines for a real scan.
    sweep_replicates: 400
    null_windows: 10000
