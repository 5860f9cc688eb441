"""Figure 10: approximations of the Fisher, with K-FAC at several update periods."""

import pandas as pd

from effsharp.reporting.figures import BAND, Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.curves import curves_with, draw_panels
from scripts.common.style import method_style

COLUMNS = ["loss", "sharpness"]


def build(results: Results) -> Plot:
    baselines = [curves_with(results, "regression", "sharpness", method=m) for m in ("gd", "spgd")]
    data = pd.concat([*baselines, curves_with(results, "approximations", "sharpness")])
    lines = []
    for method, runs in data.groupby("method", sort=False):
        if method == "kfac":
            for variant, (period, group) in enumerate(runs.groupby("period")):
                lines.append((group, method_style(method, f"period {period:g}", variant)))
        else:
            lines.append((runs, method_style(method)))
    figure, axes = panels("Approximations of the Fisher on the linear network", 2)
    figure.set_size_inches(9.5, 4.4)
    if (data["status"] == "diverged").any():
        settled = data.loc[data["status"] == "finished", "sharpness"]
        axes[1].set_ylim(settled.min() / 2, settled.max() * 10)
    draw_panels(axes, COLUMNS, lines)
    legend_below(figure, 3, BAND)
    return Plot(figure, data.filter(["method", "period", "seed", "status", "step", *COLUMNS]))
