"""Gradient descent under schedules, beside constant step sizes with the same sum."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import curves_with

SETTING = ["problem", "schedule", "lr"]


def trajectories(results: Results) -> pd.DataFrame:
    """The measured steps of every run, with the step size `rate` and `load` = η_t·λ_max(H)/2."""
    frames = []
    for experiment in results.manifest:
        probe = results.curves(experiment, "effective_sharpness")[["run", "step", "threshold"]]
        data = curves_with(results, experiment, "s_eff").merge(probe, on=["run", "step"])
        last = results.final(experiment).set_index("run")["loss"]
        frames.append(data.assign(last_loss=data["run"].map(last)))
    data = pd.concat(frames, ignore_index=True)
    data = data.assign(rate=2 / data["threshold"], load=data["s_eff"] / data["threshold"])
    shown = ["seed", "status", "step", "rate", "s_eff", "load", "loss", "last_loss"]
    return data[[*SETTING, *shown]].rename(columns={"s_eff": "sharpness"})


def label(schedule: object, lr: object) -> str:
    return f"{str(schedule).replace('_', ' ')}, η = {lr:g}"
