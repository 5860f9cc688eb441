"""Figure 6: SP-GD at several dampings."""

import numpy as np
import pandas as pd

from effsharp.pipeline.reporting.figures import (
    BAND,
    BLACK,
    Plot,
    draw_seeds,
    legend_below,
    loss_axes,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import cut_losses, draw_final_losses
from scripts.common.style import method_style


def build(results: Results) -> Plot:
    data, gd = results.curves("damping"), results.curves("regression", method="gd")
    both, dampings = pd.concat([data, gd]), data.groupby("damping")
    title = "SP-GD on the linear network, by damping"
    figure, (*curves, finals) = panels(title, dampings.ngroups + 1, sharey=True)
    figure.set_size_inches(max(2.5 * len(figure.axes), 6.8), 3.9)
    # Settled before any curve is drawn, as a diverged run is marked where it leaves the axes.
    loss_axes(curves[0], "", both)
    if curves[0].get_autoscaley_on():
        curves[0].set_ylim(both.loc[both["loss"] > 0, "loss"].min() / 3, both["loss"].max() * 5)
    for axes, (damping, runs) in zip(curves, dampings, strict=True):
        cut_losses(axes, pd.concat([runs, gd])["loss"])
        axes.set(title=f"γ = {damping:g}", xlabel="step")
        draw_seeds(axes, gd, "loss", **method_style("gd", variant=1))
        draw_seeds(axes, runs, "loss", **method_style("spgd"))

    ends = {"GD": results.final("regression", method="gd")}
    ends |= {f"{damping:g}": runs for damping, runs in results.final("damping").groupby("damping")}
    for position, runs in enumerate(ends.values()):
        color = method_style("spgd" if position else "gd")["color"]
        draw_final_losses(finals, position + np.linspace(-0.24, 0.24, len(runs)), runs, color)
        finals.plot([position - 0.35, position + 0.35], [runs["loss"].median()] * 2, color=BLACK)
    finals.set(title="Final losses, and their median", xlabel="damping γ")
    finals.set_xticks(range(len(ends)), list(ends))
    finals.grid(axis="x", visible=False)
    legend_below(figure, 4, BAND)
    return Plot(figure, both[["method", "damping", "seed", "status", "step", "loss"]])
