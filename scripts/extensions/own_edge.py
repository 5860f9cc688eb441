"""Effective sharpness along each method's own run, as a share of its own threshold."""

import numpy as np
import pandas as pd

from effsharp.reporting.results import Results
from scripts.common.curves import curves_with

EXPERIMENTS = ("ext_edge_linear", "ext_edge_digits")
SETTING = ["problem", "method", "lr", "damping"]
EDGE = (0.9, 1.1)
"""A run is at the edge while S_eff over its threshold lies in this range."""


def trajectories(results: Results) -> pd.DataFrame:
    """The measured steps of every run. `load` is S_eff over the threshold: η·S_eff/2 for most."""
    frames = []
    for experiment in EXPERIMENTS:
        probe = results.curves(experiment, "effective_sharpness")[
            ["run", "step", "threshold", "sharpness"]
        ]
        frames.append(curves_with(results, experiment, "s_eff").merge(probe, on=["run", "step"]))
    data = pd.concat(frames, ignore_index=True)
    return data.assign(load=data["s_eff"] / data["threshold"])


def outcomes(results: Results) -> pd.DataFrame:
    """One row per run: its median load over the last quarter, and where that puts it."""
    rows = []
    for _, run in trajectories(results).groupby("run", sort=False):
        last = run.iloc[-1]
        load = run.loc[run["step"] >= 0.75 * last["step"], "load"].median()
        if last["status"] == "diverged" or np.isnan(load):
            regime, load = "diverged", np.inf
        else:
            regime = "below" if load < EDGE[0] else "edge" if load <= EDGE[1] else "above"
        rows.append({**last[[*SETTING, "seed", "loss"]], "load": load, "regime": regime})
    return pd.DataFrame(rows)
