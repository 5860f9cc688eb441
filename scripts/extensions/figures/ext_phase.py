"""Which runs of natural gradient converge, against S_eff and a rival that measures nothing."""

from typing import Any

from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from effsharp.pipeline.reporting.figures import (
    BLACK,
    BLUE,
    GREY,
    RED,
    S_EFF,
    Plot,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_name, problem_name
from scripts.extensions.phase import CRITERIA, phase_map

RIVALS = {"ngd_empirical": ("ratio", "η/γ"), "ngd_gauss_newton": ("rate", "η")}
OUTCOMES: dict[str, dict[str, Any]] = {
    "converges": {"color": BLUE, "marker": "o", "fillstyle": "none"},
    "stable but slow": {"color": GREY, "marker": "s", "fillstyle": "none"},
    "fails": {"color": RED, "marker": "x"},
}


def build(results: Results) -> Plot:
    data = phase_map(results)
    outcome = data["converges"].map({True: "converges", False: "fails"})
    outcome = outcome.mask(data["slow"], "stable but slow")
    groups = data.groupby(["method", "problem"])
    title = "Does measuring at the start predict convergence? A mark per run"
    figure, grid = panels(title, data["problem"].nunique(), data["method"].nunique())
    figure.set_figwidth(9)
    for axes, ((method, problem), runs) in zip(grid, groups, strict=False):
        rival, label = RIVALS[str(method)]
        x, y = CRITERIA[rival].score(runs), CRITERIA["s_eff"].score(runs)
        for name, style in OUTCOMES.items():
            chosen = outcome[runs.index] == name
            axes.plot(x[chosen], y[chosen], linestyle="", markersize=5, label=name, **style)
        axes.axhline(2, color=BLACK, linewidth=0.9, label=f"η·{S_EFF} approves below this")
        axes.axvline(2, color=BLACK, linewidth=0.9, linestyle="--", label="the rival, left of this")
        axes.set(
            title=f"{method_name(method)}: {problem_name(problem)}",
            xlabel=f"{label}, which measures nothing",
            ylabel=f"η·{S_EFF} at the start",
            xscale="log",
            yscale="log",
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())
    legend_below(figure, 5)
    return Plot(figure, data)
