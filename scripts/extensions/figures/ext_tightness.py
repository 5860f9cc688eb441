"""How tight each bound is, along training and across widths."""

import pandas as pd

from effsharp.pipeline.reporting.figures import (
    BAND,
    BLACK,
    S_EFF,
    Plot,
    draw_seeds,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import beside, shade_failures
from scripts.common.style import BOUNDS
from scripts.extensions.tightness import UPPER, with_split

ALONG_TRAINING = [*UPPER, "alignment_upper", "rayleigh_lower", "converse_lower"]
# Each column of panels. Bounds that are read differently do not share one.
GROUPS = {
    "Upper bounds for any F": ["general_bound", "sharpness_bound", "split_bound"],
    "Upper bounds that assume G = F": ["ideal_bound", "alignment_upper"],
    "Lower bounds": ["rayleigh_lower", "converse_lower"],
}


def build(results: Results) -> Plot:
    trace = with_split(results, "ext_tightness_trace", spectral=True)
    widths = with_split(results, "ext_tightness_widths")
    title = (
        "Bounds on effective sharpness, with the empirical Fisher. "
        f"Top: along GD, {trace['params'].iloc[0]} parameters. "
        f"Bottom: after {widths['step'].max()} steps, by size."
    )
    figure, grid = panels(title, len(GROUPS) + 1, 2)
    figure.set_size_inches(12.4, 6.6)
    rows = [
        (trace, grid[: len(grid) // 2], {"xlabel": "step"}),
        (
            widths.assign(step=widths["params"]),
            grid[len(grid) // 2 :],
            {"xlabel": "parameters", "xscale": "log"},
        ),
    ]
    for data, (*ratios, alignment), x_axis in rows:
        for axes, (heading, group) in zip(ratios, GROUPS.items(), strict=True):
            axes.set(title=heading, ylabel=f"bound / {S_EFF}", yscale="log", **x_axis)
            axes.axhline(1, color=BLACK, linewidth=0.9)
            names = [name for name in group if name in data and data[name].notna().any()]
            for place, name in enumerate(names):
                moved = beside(data, place, len(names), log="xscale" in x_axis)
                moved["ratio"] = data[name] / data["s_eff"]
                draw_seeds(axes, moved, "ratio", bars=True, markersize=3, **BOUNDS[name])
        shade_failures(ratios[1])
        draw_seeds(alignment, data, "alignment", "", bars=True, color=BLACK)
        alignment.set(
            title="Alignment of Q with F; 1 is worst",
            ylabel=r"$\lambda_\max(P^{-1}Q)\,\mu_\min/\epsilon$",
            ylim=(0, 1.05),
            **x_axis,
        )
    for letter, axes in zip("abcdefgh", grid, strict=True):
        axes.set_title(f"({letter}) {axes.get_title('left')}")
    legend_below(figure, 4, BAND)
    columns = [
        "problem",
        "params",
        "seed",
        "step",
        "s_eff",
        *ALONG_TRAINING,
        "gauss_newton_part",
        "residual_part",
        "alignment",
    ]
    return Plot(figure, pd.concat([trace, widths])[columns])
