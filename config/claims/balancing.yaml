# The paper does not say which sites it kept or which part of the genome it scanned, so a mean number of missing
# attributes may be off by half an attribute. Its means for simulations are taken to be over all sites of a region.
# Linked sites give no interval, so a difference in SRS counts from 1, a tenfold density, as in illustration.yaml.
- claim: Real sites reach lower SRS than simulated neutral ones (first percentile).
  source: Ahlquist et al. 2023, Fig 4A
  paper: lower
  table: sources
  where: {source: scanned sites}
  column: first_percentile_SRS
  minus: {where: {source: neutral sites}}
  rule: {below: 0}
  error: 1

- claim: Real sites reach lower SRS than those of simulated balancing regions (first percentile).
  source: Ahlquist et al. 2023, Fig 4A
  paper: lower
  table: sources
  where: {source: scanned sites}
  column: first_percentile_SRS
  minus: {where: {source: all sites of balancing regions}}
  rule: {below: 0}
  error: 1

- claim: Real sites miss more attributes than simulated ones.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: the most
  table: sources
  where: {source: [neutral sites, all sites of balancing regions]}
  column: missing
  minus: {where: {source: scanned sites}}
  rule: {below: 0}
  error: 0.5

- claim: Real sites miss 2.87 of the five attributes on average.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 2.87
  table: sources
  where: {source: scanned sites}
  column: missing
  rule: {within: 0.5}

- claim: Sites of balancing simulations miss 2.75 attributes on average.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 2.75
  table: sources
  where: {source: all sites of balancing regions}
  column: missing
  rule: {within: 0.5}

- claim: Sites of neutral simulations miss 1.56 attributes on average.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 1.56
  table: sources
  where: {source: neutral sites}
  column: missing
  rule: {within: 0.5}

- claim: Some real sites have an SRS below -16.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 23 sites
  table: sources
  where: {source: scanned sites}
  column: lowest_SRS
  rule: {below: -16}

- claim: All real sites with an SRS below -16 miss iHS.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 23 of 23
  table: missing_by_srs
  where: {source: scanned sites, SRS: below -16}
  column: missing(iHS)
  rule: {equals: 1}

- claim: All real sites with an SRS below -16 miss nSL.
  source: Ahlquist et al. 2023, text on Fig 4A
  paper: 23 of 23
  table: missing_by_srs
  where: {source: scanned sites, SRS: below -16}
  column: missing(nSL)
  rule: {equals: 1}
