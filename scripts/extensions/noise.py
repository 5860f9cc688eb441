"""The monitor's rule on mini-batches: its two terms, and its advice against the branch test."""

import pandas as pd

from effsharp.reporting.results import Results

SETTING = ["method", "batch_size"]
GUESS = 7.3
"""The median of observed over used rates on the development set of benchmarks/stability.py."""
RULES = {
    "monitor": "the monitor",
    "s_eff_alone": "S_eff alone",
    "guess": f"{GUESS} times the rate in use",
}


def loads(results: Results, experiment: str) -> pd.DataFrame:
    """One row per run. `load` is S_eff over its threshold; `total_load`, η/η_max, adds noise."""
    runs = results.runs(experiment).set_index("run")
    tables = {
        run: results.table(run, "stability") for run in runs.index[runs["status"] == "finished"]
    }
    measured = pd.concat(tables).groupby(level=0).last()
    data = runs[[*SETTING, "seed", "status", "lr"]].join(
        measured[["s_eff", "noise", "max_stable_lr"]]
    )
    return data.assign(
        load=measured["s_eff"] / measured["threshold"], total_load=1 - measured["margin"]
    )


def advice(results: Results) -> pd.DataFrame:
    """`loads`, with the branch test's rate and each rule's rate over that."""
    data = loads(results, "ext_noise")
    finished = data.index[data["status"] == "finished"]
    observed = pd.Series(
        {run: results.table(run, "branch")["observed_lr"].iloc[-1] for run in finished}
    )
    return data.assign(
        observed_lr=observed,
        monitor=data["max_stable_lr"] / observed,
        s_eff_alone=data["lr"] / data["load"] / observed,
        guess=GUESS * data["lr"] / observed,
    )


def by_setting(data: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The median, lowest and highest seed of each column."""
    kinds = {"": "median", "lowest_": "min", "highest_": "max"}
    runs = data.assign(diverged=data["status"] == "diverged")
    return runs.groupby(SETTING, sort=False, as_index=False).agg(
        seeds=("seed", "size"),
        diverged=("diverged", "sum"),
        **{prefix + name: (name, kind) for name in columns for prefix, kind in kinds.items()},
    )
