"""CPU time of a replicate with 200 individuals from each of three populations. Needs SLiM on the PATH."""

import os
from functools import partial

from timing import measure_cpu_seconds

from srsflow.popgen.simulation.engines import simulate_replicate
from srsflow.popgen.simulation.scenario import build_named_scenario


def time_replicate(name, length, replicate_count, engine="coalescent", rescale=1):
    """Return the mean CPU seconds per replicate, including mutations and SLiM's child process."""
    simulate_replicate(build_named_scenario(name, {"length": 1000}), 0)  # loads the kernels
    scenario, initial_child_seconds = build_named_scenario(name, {"length": length}), sum(os.times()[2:4])
    process_seconds = sum(
        measure_cpu_seconds(partial(simulate_replicate, scenario, seed, engine, rescale))
        for seed in range(replicate_count)
    )
    return (process_seconds + sum(os.times()[2:4]) - initial_child_seconds) / replicate_count


print("| Length | Scenario | Engine | CPU s | Times neutral msprime |\n|---|---|---|---|---|")
for length, replicates in ((100_000, 40), (1_000_000, 40), (10_000_000, 2)):
    neutral = time_replicate("neutral", length, replicates)
    rows = {("neutral", "msprime"): neutral}
    rows |= {
        (name, "coalescent"): time_replicate(name, length, replicates) for name in ("balancing", "sweep")
    }
    if length == 1_000_000:
        rows["balancing", "SLiM, rescaled by 10"] = time_replicate("balancing", length, 3, "slim", 10)
    for (name, engine), seconds in rows.items():
        print(
            f"| {length / 1e6:g} Mb | {name} | {engine} | {seconds:.3g} | {seconds / neutral:.3g} |",
            flush=True,
        )
