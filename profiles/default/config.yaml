# Snakemake applies this to every run; the command line overrides it.
# A hash of each job's code is among its params. The `code` trigger compares the scripts' modification
# times instead, and would rerun all jobs after a reinstall.
rerun-triggers: [mtime, params, input, software-env]
rerun-incomplete: true
# The default scheduler starts a solver for every decision, which costs more than it gains on so few jobs.
scheduler: greedy
