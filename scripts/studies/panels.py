"""One panel of a study's figure."""

from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from effsharp.pipeline.reporting.figures import BLACK, GREY, S_EFF, SHARPNESS, draw_seeds

THRESHOLD = "threshold"
# Values that span less than this factor are read best on a linear scale.
_WIDE_SPAN = 100


@dataclass(frozen=True)
class Kind:
    column: str
    title: str
    label: str
    probe: str = ""


KINDS = {
    "loss": Kind("loss", "Loss", "training loss"),
    "sharpness": Kind("sharpness", "Sharpness", SHARPNESS, "sharpness"),
    "effective_sharpness": Kind("s_eff", "Effective sharpness", S_EFF, "effective_sharpness"),
    "stability": Kind(
        "load", "Stability: 1 is the limit", "η / largest stable η", "effective_sharpness"
    ),
    "accuracy": Kind("accuracy", "Test accuracy", "fraction correct", "accuracy"),
}


@dataclass(frozen=True)
class Setting:
    runs: pd.DataFrame
    label: str
    style: dict[str, Any]


def draw(
    axes: Axes,
    kind: Kind,
    settings: list[Setting],
    scale: str | None,
    limits: tuple[float, float] | None,
    first_step: int,
) -> None:
    """The limits are settled first, as the cross of a diverged run stands where it leaves them."""
    data = pd.concat(setting.runs for setting in settings)
    if limits and limits[0] <= 0:
        scale = "linear"
    if kind.column == "loss" and scale != "linear" and (data["loss"] > 0).any():
        axes.set_yscale("log")
        _set_loss_range(axes, data)
    elif not np.isfinite(data[kind.column]).any():
        say_not_measured(axes, kind.probe)
        return
    else:
        _set_range(axes, kind.column, data, scale, limits)
    if limits:
        axes.set_ylim(limits)
    if kind.column == "load":
        axes.axhline(1, **dashes(BLACK))
    for setting in settings:
        runs = setting.runs[setting.runs["step"] >= first_step]
        runs = runs.assign(status=runs["status"].mask(runs["ruined"], "diverged"))  # for its cross
        if measured := runs.loc[runs[kind.column].notna(), "step"].unique().tolist():
            style: dict[str, Any] = ({"marker": "o"} if len(measured) < 4 else {}) | setting.style
            draw_seeds(axes, runs[runs["step"].isin(measured)], kind.column, setting.label, **style)
        if len(threshold := _threshold(kind.column, runs)):
            steps, line = threshold.index, dashes(setting.style["color"])
            if threshold.nunique() == 1:
                axes.axhline(threshold.iloc[0], label=THRESHOLD, **line)
            else:
                axes.plot(steps, threshold, label=THRESHOLD, **line)


def say_not_measured(axes: Axes, probe: str) -> None:
    note = "Not measured." + f"\nAdd the probe\n{probe}." * bool(probe)
    axes.text(0.5, 0.5, note, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set_yticks([])


def threshold_handle() -> Line2D:
    return Line2D([], [], label=THRESHOLD, **dashes(BLACK))


def dashes(color: Any) -> dict[str, Any]:
    return {"color": color, "linestyle": "--", "linewidth": 0.7 * mpl.rcParams["lines.linewidth"]}


def _threshold(column: str, runs: pd.DataFrame) -> pd.Series:
    """By step. It bounds S_eff, and so λ_max(H) only where P = I."""
    applies = runs["is_plain"] if column == "sharpness" else column == "s_eff"
    return runs[np.isfinite(runs["threshold"]) & applies].groupby("step")["threshold"].median()


def _settled(data: pd.DataFrame) -> pd.DataFrame:
    """The rows that set the axes. Of a ruined run, that is its start alone."""
    return data[~data["ruined"] | (data["step"] == data["step"].min())]


def _set_loss_range(axes: Axes, data: pd.DataFrame) -> None:
    losses = _settled(data[np.isfinite(data["loss"]) & (data["loss"] > 0)])["loss"]
    if data["ruined"].any():
        axes.set_ylim(losses.min() / 3, losses.max() * 30)


def _set_range(
    axes: Axes,
    column: str,
    data: pd.DataFrame,
    scale: str | None,
    limits: tuple[float, float] | None,
) -> None:
    """For the sound runs, and for each threshold at its lowest: a schedule sends it to ∞."""
    data = data[np.isfinite(data[column])]
    has_ruin, settled = data["ruined"].any(), _settled(data)
    sound = data if data["ruined"].all() else data[~data["ruined"]]
    floors = [_threshold(column, runs).min() for _, runs in sound.groupby(["method", "setting"])]
    values = pd.Series([*settled[column], *floors, *[1] * (column == "load")]).dropna()
    low, high = limits or (values.min(), values.max())
    # λ_max is signed, and a log axis would hide a negative one.
    is_wide = low > 0 and (has_ruin or high > _WIDE_SPAN * low) and column != "accuracy"
    if scale == "log" or (scale is None and is_wide):
        axes.set_yscale("log")
        if (values > 0).any():
            axes.set_ylim(values[values > 0].min() / 1.5, high * (10 if has_ruin else 1.5))
    elif column != "accuracy":
        axes.set_ylim(1.15 * min(low, 0), 1.15 * max(high, 0) or 1)
