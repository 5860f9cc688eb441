"""The figure of `find_lr`'s trials."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from effsharp.plotting.style import BESIDE, BLUE, GREEN, VERMILION, canvas


def plot_advice(
    ax: Axes | None, trials: DataFrame, verdict: Any, baseline: float, steps: int
) -> Figure:
    if trials.empty:
        raise ValueError(f"there are no trials to plot. {verdict.reason}")
    figure, axes = canvas(ax, (7.5, 3.6))
    # A ruined trial's loss would flatten all the others.
    span = baseline - trials["loss"].min()
    top = baseline + (0.3 * span if span > 0.01 * abs(baseline) else 0.1 * abs(baseline))
    top = max(top, np.nan_to_num(trials["loss"].min() + 0.1 * abs(baseline), posinf=top))
    longest, is_shown = trials["steps"].max(), trials["loss"] <= top
    for length, rows in trials[is_shown].groupby("steps"):
        style: Any = {"ls": "-"} if length == longest else {"ls": "", "mfc": "white"}
        label = f"trials of {length:,} steps"
        axes.plot(rows["lr"], rows["loss"], marker="o", color=BLUE, label=label, **style)
    if len(beyond := trials[~is_shown]):
        axes.plot(beyond["lr"], [top] * len(beyond), "^", color=BLUE, label="higher, or diverged")
    axes.axhline(baseline, color="grey", ls=":", label="nothing gained")
    if verdict.reason is None:
        low, high = verdict.range
        axes.axvline(verdict.best, color=GREEN, label=f"best: {verdict.best:.2g}")
        label = f"about as good: {low:.2g} to {high:.2g}"
        axes.axvspan(low, high, color=GREEN, alpha=0.15, lw=0, label=label)
    if not math.isnan(verdict.ruin):
        axes.axvline(verdict.ruin, color=VERMILION, ls="--", label=f"ruin: {verdict.ruin:.2g}")
    title = verdict.reason.split(":")[0] if verdict.reason else f"For a run of {steps:,} steps"
    axes.set(xscale="log", xlabel="peak learning rate", ylabel="held-out loss", title=title)
    axes.grid(alpha=0.3)
    axes.legend(**BESIDE)
    return figure
