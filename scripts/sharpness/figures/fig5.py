"""Figure 5: natural gradient, SP-GD and GD on one problem."""

import pandas as pd

from effsharp.reporting.figures import BAND, Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.curves import curves_with, draw_panels, draw_threshold
from scripts.common.style import method_style

COLUMNS = ["loss", "sharpness", "s_eff"]


def build(results: Results) -> Plot:
    data = curves_with(results, "full_fisher", "sharpness", "s_eff")
    baseline = results.curves("full_fisher_baseline")
    lines = [(runs, method_style(method)) for method, runs in data.groupby("method", sort=False)]
    detail = f"the paper's curve ({baseline['params'].iloc[0]} parameters)"
    lines.append((baseline, method_style("gd", detail, variant=2)))
    figure, axes = panels(
        f"Fisher preconditioning on one problem, {data['params'].iloc[0]} parameters", 3
    )
    draw_threshold(draw_panels(axes, COLUMNS, lines)["s_eff"], data)
    legend_below(figure, 3, BAND)
    both = pd.concat([data, baseline])
    return Plot(figure, both[["problem", "method", "seed", "status", "step", *COLUMNS]])
