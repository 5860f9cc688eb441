"""Figure 5: natural gradient, SP-GD and GD on one problem."""

from typing import Any

import pandas as pd

from effsharp.pipeline.reporting.figures import BAND, GREY, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import curves_with, draw_panels, draw_threshold
from scripts.common.style import method_style

COLUMNS = ["loss", "sharpness", "s_eff"]


def build(results: Results) -> Plot:
    data = curves_with(results, "full_fisher", "sharpness", "s_eff")
    baseline = results.curves("full_fisher_baseline")
    # A row for each kind of method: in one panel, their bands would mix.
    scalar: list[tuple[pd.DataFrame, dict[str, Any]]] = []
    natural: list[tuple[pd.DataFrame, dict[str, Any]]] = []
    for method, runs in data.groupby("method", sort=False):
        (scalar if method in ("gd", "spgd") else natural).append((runs, method_style(method)))
    detail = f"the paper's curve ({baseline['params'].iloc[0]} parameters)"
    scalar.append((baseline, method_style("gd", detail, variant=2) | {"color": GREY}))
    rows = [lines for lines in (scalar, natural) if lines]
    title = f"Fisher preconditioning on one problem, {data['params'].iloc[0]} parameters"
    figure, grid = panels(title, 3, len(rows))
    for start, lines in zip((0, 3), rows, strict=False):
        drawn = draw_panels(grid[start : start + 3], COLUMNS, lines, "abcdef"[start:])
        draw_threshold(drawn["s_eff"], data)
    for column in (grid[index::3] for index in range(3)):
        lows, highs = zip(*(axes.get_ylim() for axes in column), strict=True)
        for axes in column:
            axes.set_ylim(min(lows), max(highs))
    legend_below(figure, 3, BAND)
    both = pd.concat([data, baseline])
    return Plot(figure, both[["problem", "method", "seed", "status", "step", *COLUMNS]])
