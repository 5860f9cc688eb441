"""Equally tuned optimizers: loss against steps and against time."""

import numpy as np

from effsharp.reporting.figures import Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.style import method_style
from scripts.extensions.race import race

VIEWS = [
    ("step", "train", "training loss by step"),
    ("cpu_seconds", "train", "training loss by time"),
    ("step", "test", "test loss by step"),
]
DASHED = {"soap", "adahessian", "sgn"}


def build(results: Results) -> Plot:
    data = race(results)
    tasks = data.groupby("task", sort=False)
    figure, grid = panels("Optimizers with the same tuning budget", len(VIEWS), tasks.ngroups)
    cells = iter(grid)
    for task, runs in tasks:
        for x, y, title in VIEWS:
            axes = next(cells)
            for method, records in runs.groupby("method", sort=False):
                # Step 0 takes no time, which a log axis cannot show.
                steps = records[records["step"] >= (x != "step")].groupby("step")
                at = steps[x].median() if x != "step" else steps[y].median().index
                style = method_style(method, variant=int(method in DASHED))
                axes.plot(at, steps[y].median(), **style)
                axes.fill_between(
                    at,
                    steps[y].min(),
                    steps[y].max(),
                    color=style["color"],
                    alpha=0.08,
                    linewidth=0,
                )
            axes.set(title=f"{str(task).capitalize()}: {title}", ylabel="loss", yscale="log")
            axes.set(
                xlabel="step" if x == "step" else "CPU seconds",
                xscale="linear" if x == "step" else "log",
            )
            medians = runs.groupby(["method", "step"])[y].median()
            axes.set_ylim(
                medians[medians > 0].min() / 2,
                4 * runs.loc[runs["step"] == 0, y].replace(np.inf, np.nan).max(),
            )
    legend_below(figure, 5, "median over seeds; bands span all seeds")
    return Plot(figure, data)
