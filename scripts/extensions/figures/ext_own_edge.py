"""Each method's effective sharpness over its own stability threshold, on the first problem."""

import pandas as pd
from matplotlib.axes import Axes

from effsharp.pipeline.reporting.figures import BLACK, S_EFF, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import SETTING_COLORS, method_name, problem_name
from scripts.extensions.own_edge import SETTING, settings, trajectories

LIMITS = (0.01, 30)
TICKS = [0.03, 0.1, 0.3, 1, 3, 10]
COLUMNS = 3


def build(results: Results) -> Plot:
    data, summary = trajectories(results), settings(results)
    problem = summary["problem"].iloc[0]
    methods = summary[summary["problem"] == problem].groupby("method", sort=False)
    title = f"Who trains at the edge of stability? The {problem_name(problem)}, a line per seed"
    figure, grid = panels(title, COLUMNS, -(-methods.ngroups // COLUMNS), sharey=True)
    for axes, (method, rows) in zip(grid, methods, strict=False):
        for color, (_, row) in zip(SETTING_COLORS, rows.iterrows(), strict=False):
            is_own = data[SETTING].fillna(0).eq(row[SETTING].fillna(0)).all(axis=1)
            _draw(axes, data[is_own], color, _label(row))
        axes.axhline(1, color=BLACK, linestyle="--", linewidth=0.9)
        axes.set(title=method_name(method), xlabel="step", yscale="log", ylim=LIMITS)
        axes.set_yticks(TICKS, [f"{tick:g}" for tick in TICKS])
        axes.legend(loc="lower right")
    for axes in grid[::COLUMNS]:
        axes.set_ylabel(S_EFF + " / own threshold")
    shown = ["seed", "status", "step", "loss", "s_eff", "s_eff_converged", "sharpness", "threshold"]
    return Plot(figure, data[[*SETTING, *shown, "load"]])


def _label(row: pd.Series) -> str:
    label = f"η = {row['lr']:g}" + ("" if pd.isna(row["damping"]) else f", γ = {row['damping']:g}")
    if pd.notna(row["control_diverged"]):
        label += f" (GD at η/γ: {row['control_diverged']:.0f} of {row['seeds']} diverge)"
    return label + (", × diverged" if row["diverged"] else "")


def _draw(axes: Axes, runs: pd.DataFrame, color: str, label: str) -> None:
    for index, (_, run) in enumerate(runs.groupby("seed")):
        shown = None if index else label
        axes.plot(run["step"], run["load"], color=color, linewidth=0.9, alpha=0.7, label=shown)
        if run["status"].iloc[0] == "diverged":
            end = run[run["load"].notna()].tail(1)
            axes.plot(end["step"], end["load"].clip(*LIMITS), "X", color=color, clip_on=False)
