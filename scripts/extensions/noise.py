"""The linear account of mini-batches: S_eff and the noise, against `rehearse`."""

from typing import Any

import pandas as pd

from effsharp.pipeline.reporting.results import Results

SETTING = ["method", "batch_size"]
RULES = {"s_eff_alone": "S_eff alone", "with_noise": "S_eff and ν"}


def loads(results: Results, experiment: str) -> pd.DataFrame:
    """One row per run. `load` is S_eff over its threshold; `total_load` adds the noise.

    Under the momentum β, ν counts (1 + β)/(1 − β) times as much as S_eff.
    """
    runs = results.runs(experiment).set_index("run")
    tables = {
        run: results.table(run, "stability") for run in runs.index[runs["status"] == "finished"]
    }
    measured = pd.concat(tables).groupby(level=0).last()
    data = runs[[*SETTING, "seed", "status", "lr"]].join(measured[["s_eff", "noise"]])
    beta = pd.Series({run: _momentum(results.file(run).spec["optimizer"]) for run in tables})
    total = measured["s_eff"] + measured["noise"] * (1 + beta) / (1 - beta)
    return data.assign(
        load=measured["s_eff"] / measured["threshold"], total_load=total / measured["threshold"]
    )


def _momentum(optimizer: dict[str, Any]) -> float:
    return optimizer["betas"][0] if "betas" in optimizer else optimizer.get("momentum", 0.0)


def advice(results: Results) -> pd.DataFrame:
    """`loads`, with `rehearse`'s rate and each rule's rate over that."""
    data = loads(results, "ext_noise")
    finished = data.index[data["status"] == "finished"]
    observed = pd.Series(
        {run: results.table(run, "branch")["observed_lr"].iloc[-1] for run in finished}
    )
    return data.assign(
        observed_lr=observed,
        s_eff_alone=data["lr"] / data["load"] / observed,
        with_noise=data["lr"] / data["total_load"] / observed,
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
