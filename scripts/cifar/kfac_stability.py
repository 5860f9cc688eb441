"""K-FAC with and without clipping, beside tuned baselines: the records of `ext_kfac`."""

from typing import Any

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.cifar.epochs import by_epoch
from scripts.common.style import method_style

EXPERIMENT = "ext_kfac"
NAMES = ["setting", "method", "lr", "period", "clip"]


def records(results: Results) -> pd.DataFrame:
    """One row per run and step at which the accuracy or S_eff was measured.

    `clipped_load` is S_eff over the threshold (2 + 2β)/cη, and `load` the same without clipping.
    """
    runs = results.runs(EXPERIMENT)
    runs["setting"] = [style_of(run)["label"] for run in runs.to_dict("records")]
    training = results.records(EXPERIMENT, "training").query("loss < inf")
    runs["last_step"] = runs["run"].map(training.groupby("run")["step"].max())
    epochs = by_epoch(results, EXPERIMENT)
    length = runs["steps"].iloc[0] // epochs["epoch"].max()
    accuracy = epochs.assign(step=epochs["epoch"] * length)[["run", "step", "accuracy"]]
    measured = ["run", "step", "s_eff", "error", "converged", "threshold", "clip_factor"]
    curvature = results.records(EXPERIMENT, "effective_sharpness").reindex(columns=measured)
    data = runs[["run", *NAMES, "seed", "status", "blew_up", "last_step"]].merge(
        accuracy.merge(curvature, on=["run", "step"], how="outer"), on="run"
    )
    load = data["s_eff"] / data["threshold"]
    return data.assign(
        epoch=data["step"] / length, load=load / data["clip_factor"], clipped_load=load
    )


def style_of(run: Any) -> dict[str, Any]:
    """The line of a setting: its colour tells the clipping, and a dash the longer period."""
    if run["method"] != "kfac":
        return method_style(run["method"])
    method = "kfac_unclipped" if pd.isna(run["clip"]) else "kfac_clipped"
    return method_style(method, f"period {run['period']:g}", variant=int(run["period"] > 10))
