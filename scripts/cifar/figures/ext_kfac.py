"""What keeps K-FAC stable: accuracy, S_eff against its threshold, and the clipping factor."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from effsharp.pipeline.reporting.figures import (
    BLACK,
    S_EFF,
    UNCONVERGED,
    Plot,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.cifar.epochs import origin
from scripts.cifar.kfac_stability import EXPERIMENT, records, style_of

PANELS = {
    "accuracy": ("(a) Test accuracy", "fraction correct"),
    "load": ("(b) The step before clipping", S_EFF + " / (c · threshold)"),
    "clip_factor": ("(c) What clipping leaves of it", "clipping factor c"),
    "clipped_load": ("(d) The step that is taken", S_EFF + " / threshold"),
}


def build(results: Results) -> Plot:
    data, source = records(results), origin(results, EXPERIMENT)
    title = "\n".join(textwrap.wrap(f"What keeps K-FAC stable on CIFAR-10. {source}", 100))
    figure, grid = panels(title, 2, 2, sharex=True)
    figure.set_size_inches(9.6, 7.4)
    # A run on its way to diverging would flatten the other lines.
    calm = data.loc[(data["status"] == "finished") | (data["step"] == 0), ["load", "clipped_load"]]
    sizes = calm.abs().to_numpy()
    limits = np.nanmin(sizes, initial=1) / 2, np.nanmax(sizes, initial=1) * 3
    for axes, (column, (heading, label)) in zip(grid, PANELS.items(), strict=True):
        scale = "linear" if column == "accuracy" else "log"
        axes.set(title=heading, ylabel=label, yscale=scale)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if "load" in column:
            axes.set_ylim(limits)
            axes.axhline(1, color=BLACK, linewidth=0.9)
        for _, runs in data.groupby("setting", sort=False):
            _draw(axes, runs, column)
    for axes in grid[2:]:
        axes.set_xlabel("epoch")
    legend_below(
        figure,
        2,
        "One line per seed. A cross ends a diverged run; on the top edge, it is off the scale.",
    )
    return Plot(figure, data.drop(columns="run").assign(origin=source))


def _draw(axes: Axes, runs: pd.DataFrame, column: str) -> None:
    style = style_of(runs.iloc[0])
    style["label"] += f", η = {runs['lr'].iloc[0]:g}"
    if diverged := runs.loc[runs["status"] == "diverged", "seed"].nunique():
        style["label"] += f" ({diverged} of {runs['seed'].nunique()} diverged)"
    for _, run in runs.dropna(subset=column).groupby("seed"):
        axes.plot(run["epoch"], run[column], linewidth=1.1, **style)
        if run["status"].iloc[0] == "diverged":
            top = math.inf if axes.get_autoscaley_on() else axes.get_ylim()[1]
            end = run["epoch"].iloc[-1], min(run[column].iloc[-1], top)
            axes.plot(*end, "X", color=style["color"], clip_on=False)
        if "load" in column and len(loose := run[run["converged"].eq(False)]):
            ring = {"color": BLACK, "fillstyle": "none", "label": UNCONVERGED}
            axes.plot(loose["epoch"], loose[column], "o", **ring)  # type: ignore[arg-type]
