"""Which short runs a cluster takes as one job.

Snakemake forms its groups anew after each checkpoint, and crashes if one then has other members
than before. So each group here is fixed, and holds only runs that enter the graph together.
"""

from collections import defaultdict
from functools import cache

from effsharp.pipeline.planning.plan import Plan


@cache
def group_numbers(plan: Plan, size: int) -> dict[str, int]:
    """By run. Runs share a number only if the same experiments and selections read them."""
    readers: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for experiment, runs in plan.experiments.items():
        for run in runs:
            choice = (run.candidate.contest, run.candidate.name) if run.candidate else ()
            readers[run.spec.name].add((experiment, *choice))
            for rival in run.candidate.evidence if run.candidate else ():
                readers[rival.spec.name].add((experiment, "selection"))
    cohorts: dict[frozenset[tuple[str, ...]], list[str]] = defaultdict(list)
    for name, own in readers.items():
        cohorts[frozenset(own)].append(name)
    groups = (names[i : i + size] for names in cohorts.values() for i in range(0, len(names), size))
    return {name: number for number, names in enumerate(groups) for name in names}
