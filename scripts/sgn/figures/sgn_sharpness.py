"""η·S_eff in SGN's own metric, and whether it foretells the descent of one full-batch step."""

import numpy as np

from effsharp.pipeline.reporting.figures import BLACK, GREY, Plot, legend_below, panels, shades
from effsharp.pipeline.reporting.results import Results

EDGE = r"$\eta\,S_\mathrm{eff}$"


def build(results: Results) -> Plot:
    losses = results.records("sgn_sharpness", "training")
    losses["change"] = losses.groupby("run")["loss"].shift(-1) / losses["loss"]
    steps = results.records("sgn_sharpness", "effective_sharpness")
    steps = steps.merge(losses[["run", "step", "loss", "change"]])
    steps = steps.assign(edge=steps["lr"] * steps["s_eff"], rose=steps["change"] > 1)
    balls = steps.assign(radius=steps["radius"].astype(float).fillna(np.inf)).groupby("radius")
    figure, axes = panels("SGN at full batch, against its own edge of stability", 3, len(balls))
    for row, (radius, runs) in enumerate(balls):
        trace, loss, scatter = axes[3 * row : 3 * row + 3]
        name = "no ball" if radius == np.inf else f"radius {radius:g}"
        trace.set(title=f"Effective sharpness, {name}", xlabel="step k", ylabel=EDGE, yscale="log")
        loss.set(title=f"Loss, {name}", xlabel="step k", ylabel="summed loss", yscale="log")
        below, above = (runs.loc[side, "rose"] for side in (runs["edge"] <= 2, runs["edge"] > 2))
        counts = [f"{rose.sum()} of {len(rose)}" for rose in (below, above)]
        scatter.set(title=f"The loss rose in {counts[0]} steps up to 2,\nand in {counts[1]} above")
        scatter.set(xlabel=EDGE, ylabel="loss after / loss before", xscale="log", yscale="log")
        rates = runs.groupby("lr")
        for (lr, own), color in zip(rates, shades(len(rates)), strict=True):
            for panel, column in ((trace, "edge"), (loss, "loss")):
                by_step = own.groupby("step")[column]
                panel.plot(by_step.median(), color=color, label=f"ξ = {lr:g}")
                low, high = by_step.min(), by_step.max()
                panel.fill_between(low.index, low, high, color=color, alpha=0.18, linewidth=0)
            scatter.plot(own["edge"], own["change"], ".", color=color, markersize=3, alpha=0.6)
        trace.axhline(2, color=BLACK, linestyle="--", linewidth=1, label=f"{EDGE} = 2")
        scatter.axvline(2, color=BLACK, linestyle="--", linewidth=1)
        scatter.axhline(1, color=GREY, linewidth=1)
    legend_below(figure, 5, "median and range over seeds")
    columns = ["radius", "lr", "seed", "step", "loss", "s_eff", "converged", "edge", "change"]
    return Plot(figure, steps[columns])
