"""Figure 13: S_eff between its bounds, with the residual as H − G and as H − F."""

import numpy as np

from effsharp.pipeline.reporting.figures import BAND, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import with_ranges
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import alignment, all_bounds

SHOWN = ["rayleigh_lower", "s_eff", "h_minus_f_upper", "general_bound", "ideal_bound"]


def build(results: Results) -> Plot:
    runs = all_bounds(results, "alignment")
    data = with_ranges(alignment(results), runs, "params", SHOWN)
    title = f"Effective sharpness and its bounds after {data['step'].max()} GD steps"
    figure, (axes,) = panels(title, 1)
    figure.set_figheight(4.2)
    positions = np.arange(len(data))
    for offset, name in zip(np.linspace(-0.26, 0.26, len(SHOWN)), SHOWN, strict=True):
        median = data[f"{name}_median"]
        axes.errorbar(
            positions + offset,
            median,
            [median - data[f"{name}_lowest"], data[f"{name}_highest"] - median],
            linestyle="none",
            markersize=6,
            **BOUNDS[name],
        )
    sizes = zip(data["params"], data["depth"], strict=True)
    axes.set_xticks(positions, [f"{params:,} parameters\ndepth {depth}" for params, depth in sizes])
    axes.set(ylabel="eigenvalue or bound", yscale="log")
    axes.grid(axis="x", visible=False)
    legend_below(figure, 3, BAND)
    return Plot(figure, data)
