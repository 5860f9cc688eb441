"""How tight each bound is, along training and across widths."""

import pandas as pd

from effsharp.reporting.figures import BAND, BLACK, S_EFF, Plot, draw_seeds, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.style import BOUNDS
from scripts.extensions.tightness import UPPER, with_split

ALONG_TRAINING = [*UPPER, "alignment_upper", "rayleigh_lower", "converse_lower"]


def build(results: Results) -> Plot:
    trace = with_split(results, "ext_tightness_trace", spectral=True)
    widths = with_split(results, "ext_tightness_widths")
    figure, (training, sizes, *alignments) = panels(
        "Bounds on effective sharpness, with the empirical Fisher", 2, 2
    )
    figure.set_size_inches(9.5, 7)
    views = [
        (trace, ALONG_TRAINING, training, {"xlabel": "step"}),
        (
            widths.assign(step=widths["params"]),
            [*UPPER, "rayleigh_lower"],
            sizes,
            {"xlabel": "parameters", "xscale": "log"},
        ),
    ]
    for (data, names, axes, x_axis), below in zip(views, alignments, strict=True):
        for name in names:
            ratios = data.assign(ratio=data[name] / data["s_eff"])
            draw_seeds(axes, ratios, "ratio", markersize=3, **BOUNDS[name])
        axes.axhline(1, color=BLACK, linewidth=0.9)
        axes.set(ylabel=f"bound / {S_EFF}", yscale="log", **x_axis)
        draw_seeds(below, data, "alignment", "", color=BLACK)
        below.set(ylabel=r"$\lambda_\max(P^{-1}Q)\,\mu_\min/\epsilon$", ylim=(0, 1.05), **x_axis)
    training.set_title(f"(a) Along GD, {trace['params'].iloc[0]} parameters")
    sizes.set_title(f"(b) After {widths['step'].max()} steps, by size")
    for letter, axes in zip("cd", alignments, strict=True):
        axes.set_title(f"({letter}) Alignment of Q with F; 1 is the worst case")
    legend_below(figure, 3, BAND)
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
