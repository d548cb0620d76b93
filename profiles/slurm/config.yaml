# srsflow run --profile profiles/slurm
# For your site, add: --default-resources slurm_account=NAME slurm_partition=NAME
executor: slurm
jobs: 100
# Each rule states its memory and time, and both double on a retry.
retries: 2
keep-going: true
latency-wait: 60
