"""The measured side of `workflow/claims/cifar.yaml`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import MissingRunsError, Results
from scripts.cifar.epochs import by_epoch


def _run(results: Results, method: str) -> pd.DataFrame:
    epochs = by_epoch(results, "cifar_final", method=method)
    return epochs.assign(percent=100 * epochs["accuracy"])


def _timed(results: Results, method: str) -> pd.DataFrame:
    run = _run(results, method)
    if run["seconds"].isna().all():
        raise MissingRunsError("the runs shared their GPU")
    return run


def _last(results: Results, experiment: str) -> pd.DataFrame:
    return by_epoch(results, experiment).groupby("run").tail(1).sort_values(["damping", "lr"])


def statistics(results: Results, method: str, column: str, of: list[str]) -> ArrayLike:
    values = _run(results, method)[column]
    ends = {"first": values.iloc[0], "last": values.iloc[-1]}
    return [ends[name] if name in ends else values.agg(name) for name in of]


def lead(results: Results, over: str) -> float:
    return _run(results, "kfac")["percent"].iloc[-1] - _run(results, over)["percent"].iloc[-1]


def ratio(results: Results, column: str, of: str) -> float:
    return _run(results, "kfac")[column].agg(of) / _run(results, "sgd")[column].agg(of)


def epochs_to(results: Results, percent: float) -> ArrayLike:
    runs = (_run(results, method) for method in ("kfac", "sgd"))
    return [run.loc[run["percent"] >= percent, "epoch"].min() for run in runs]


def seconds(results: Results) -> list[float]:
    return [_timed(results, method)["seconds"].max() for method in ("kfac", "sgd")]


def cost_ratio(results: Results) -> float:
    kfac, sgd = seconds(results)
    return kfac / sgd


def speedup(results: Results) -> float:
    kfac, sgd = _timed(results, "kfac"), _timed(results, "sgd")
    reached = kfac.loc[kfac["percent"] >= sgd["percent"].iloc[-1], "seconds"]
    return sgd["seconds"].max() / reached.min()


def flattening(results: Results) -> float:
    kfac = _run(results, "kfac")
    return (kfac["s_eff"] / kfac["training_sharpness"]).median()


def kfac_load(results: Results) -> float:
    kfac = _run(results, "kfac")
    return (kfac["s_eff"] / kfac["unclipped_threshold"]).median()


def last_percent(results: Results, experiment: str) -> ArrayLike:
    return 100 * _last(results, experiment)["accuracy"]


def worst_screened(results: Results) -> float:
    return np.min(last_percent(results, "cifar_screen"))


def winner(results: Results) -> ArrayLike:
    return results.runs("cifar_final", method="kfac").iloc[0][["damping", "lr"]]
