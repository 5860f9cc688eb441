"""Figure 10: approximations of the Fisher, with K-FAC at several update periods."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from effsharp.pipeline.reporting.figures import BAND, SHARPNESS, Plot, draw_seeds, panels
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import text
from scripts.common.curves import corner_note, curves_with, cut_losses
from scripts.common.style import method_style

COLUMNS = {"loss": "training loss", "sharpness": SHARPNESS}
Line = tuple[pd.DataFrame, dict[str, Any]]


def build(results: Results) -> Plot:
    baselines = [curves_with(results, "regression", "sharpness", method=m) for m in ("gd", "spgd")]
    data = pd.concat([*baselines, curves_with(results, "approximations", "sharpness")])
    groups = _groups(data)
    title = f"Approximations of the Fisher on the linear network ({BAND})"
    figure, grid = panels(title, len(groups), len(COLUMNS), sharex="col", sharey="row")
    figure.set_size_inches(max(3 * len(groups), 7.5), 6.2)
    rows = grid[: len(groups)], grid[len(groups) :]
    settled = data[(data["status"] == "finished") | (data["step"] == 0)]
    for row, (column, label) in zip(rows, COLUMNS.items(), strict=True):
        values = settled.loc[settled[column] > 0, column]
        row[0].set(ylabel=label, yscale="log", ylim=(values.min() / 2, values.max() * 5))
        for axes, lines in zip(row, groups.values(), strict=True):
            for runs, style in lines:
                draw_seeds(axes, runs, column, **style)
    for letter, top, bottom, (heading, lines) in zip("abcd", *rows, groups.items(), strict=False):
        runs = pd.concat(runs for runs, _ in lines)
        cut_losses(top, runs["loss"], side="right")
        _note_divergence(top, runs)
        top.set_title(f"({letter}) {heading}", pad=8)  # room for the crosses
        bottom.set_xlabel("step")
        bottom.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        bottom.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    return Plot(figure, data.filter(["method", "period", "seed", "status", "step", *COLUMNS]))


def _groups(data: pd.DataFrame) -> dict[str, list[Line]]:
    """The lines of each column of panels. In a single panel, their bands would mix."""
    groups: dict[str, list[Line]] = {}
    for method, runs in data[data["method"] != "kfac"].groupby("method", sort=False):
        heading = "Baselines" if method in ("gd", "spgd") else "Diagonal Fisher"
        groups.setdefault(heading, []).append((runs, method_style(method)))
    # Runs that diverge before their first rebuild are the same, and share a line.
    twins: dict[bytes, list[pd.DataFrame]] = {}
    for _, runs in data[data["method"] == "kfac"].groupby("period"):
        twins.setdefault(runs["loss"].to_numpy().tobytes(), []).append(runs)
    for variant, same in enumerate(twins.values()):
        periods = " or ".join(f"{runs['period'].iloc[0]:g}" for runs in same)
        heading = f"K-FAC, {'fresh' if same[0]['period'].iloc[0] == 1 else 'stale'} factors"
        style = method_style("kfac", variant=variant) | {"label": f"period {periods}"}
        groups.setdefault(heading, []).append((same[0], style))
    return groups


def _note_divergence(axes: Axes, runs: pd.DataFrame) -> None:
    lost = runs[(runs["status"] == "diverged") & np.isfinite(runs["loss"])]
    if len(lost):
        peak, last = text(lost["loss"].max(), 1), lost["step"].max() + 1
        fate = f"Losses reach {peak}; by step {last} they overflow."
        corner_note(axes, f"×: where a diverging seed is last seen.\n{fate}")
