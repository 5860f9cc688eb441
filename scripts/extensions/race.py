"""The tuned optimizers' losses by step and by CPU time."""

from typing import Any

import numpy as np
import pandas as pd

from effsharp.reporting.results import Results

TASKS = {"linear": "regression", "sgn": "regression", "digits": "digits"}


def race(results: Results) -> pd.DataFrame:
    """One row per run and step, with the value of the tuned setting and its place in the grid."""
    frames = []
    for suffix, task in TASKS.items():
        losses = results.records(f"ext_race_{suffix}", "split_loss")[
            ["run", "step", "train", "test"]
        ]
        data = results.records(f"ext_race_{suffix}", "training").merge(
            losses, on=["run", "step"], how="left"
        )
        data[["train", "test"]] = data[["train", "test"]].fillna(np.inf)
        for method, runs in data.groupby("method", sort=False):
            tuning = results.planned(f"ext_tuning_{suffix}", method=method)
            knob = "damping" if tuning["lr"].nunique() == 1 and "damping" in tuning else "lr"
            at_end = runs[knob].isin([tuning[knob].min(), tuning[knob].max()])
            tuned: dict[str, Any] = {
                "setting": knob,
                "value": runs[knob],
                "grid": tuning[knob].nunique(),
                "at_grid_end": at_end,
            }
            frames.append(runs.assign(task=task, **tuned))
    columns = [
        "task",
        "method",
        "setting",
        "value",
        "grid",
        "at_grid_end",
        "seed",
        "status",
        "step",
        "cpu_seconds",
        "train",
        "test",
    ]
    return pd.concat(frames, ignore_index=True)[columns]
