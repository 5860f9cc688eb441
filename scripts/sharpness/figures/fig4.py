"""Figure 4: S_eff and its bounds along a GD run, with the empirical Fisher and with G."""

from typing import Any

from effsharp.pipeline.reporting.figures import BLACK, ORANGE, SKY, Plot, draw_seeds, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import QUANTITIES, trace

HOLLOW: dict[str, Any] = {"fillstyle": "none", "markersize": 7, "linestyle": "--", "linewidth": 1}


def build(results: Results) -> Plot:
    data = trace(results)
    title = f"Bounds on effective sharpness along a GD run, {data['params'].iloc[0]} parameters"
    figure, (terms, empirical, true_fisher) = panels(title, 3)
    true_fisher.sharey(empirical)
    terms.set(title="(a) The terms of the bounds", ylabel="spectral norm or eigenvalue")
    empirical.set(title="(b) With the empirical Fisher F", ylabel="eigenvalue or bound")
    true_fisher.set(title="(c) With the true Fisher G in place of F")
    draw_seeds(terms, data, "delta", "δ = ‖G − F‖", color=ORANGE, marker="o")
    draw_seeds(terms, data, "epsilon", "ε = ‖H − G‖", color=SKY, marker="s")
    draw_seeds(terms, data, "mu_min", r"$\mu_\min(F + \gamma I)$", color=BLACK)
    draw_seeds(empirical, data, "general_bound", **BOUNDS["general_bound"])
    for axes, suffix in ((empirical, ""), (true_fisher, "_true_fisher")):
        draw_seeds(axes, data, f"ideal_bound{suffix}", **BOUNDS["ideal_bound"], **HOLLOW)
        draw_seeds(axes, data, f"s_eff{suffix}", **BOUNDS["s_eff"])
    for axes in (terms, empirical, true_fisher):
        axes.set(xlabel="step", yscale="log")
        axes.legend()
    columns = [
        "step",
        *QUANTITIES,
        "s_eff_true_fisher",
        "ideal_bound_true_fisher",
        "converged",
        "seed",
    ]
    return Plot(figure, data[columns])
