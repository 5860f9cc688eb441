"""Figure 6: SP-GD at several dampings."""

import numpy as np
import pandas as pd

from effsharp.reporting.figures import BAND, BLACK, Plot, legend_below, panels, shades
from effsharp.reporting.results import Results
from scripts.common.curves import draw_panels
from scripts.common.style import method_style


def build(results: Results) -> Plot:
    data, gd = results.curves("damping"), results.curves("regression", method="gd")
    figure, (curves, boxes) = panels("SP-GD on the linear network, by damping", 2)
    final = results.final("damping")
    dampings = sorted(set(data["damping"]))
    lines = [(gd, method_style("gd", variant=1))]
    for position, (damping, color) in enumerate(zip(dampings, shades(len(dampings)), strict=True)):
        lines.append(
            (data[data["damping"] == damping], {"label": f"γ = {damping:g}", "color": color})
        )
        runs = final[final["damping"] == damping]
        losses = runs.loc[runs["status"] == "finished", "loss"]
        boxes.boxplot(
            losses, positions=[position], widths=0.5, showfliers=False, medianprops={"color": BLACK}
        )
        boxes.plot(np.full(len(losses), position), losses, "o", color=color)
        if diverged := len(runs) - len(losses):
            boxes.text(
                position,
                1,
                f"{diverged} diverged",
                ha="center",
                va="top",
                transform=boxes.get_xaxis_transform(),
            )
    draw_panels([curves], ["loss"], lines)
    boxes.set(
        title="(b) Final loss of each seed", xlabel="damping γ", ylabel="final loss", yscale="log"
    )
    boxes.set_xticks(range(len(dampings)), [f"{damping:g}" for damping in dampings])
    legend_below(figure, 5, BAND)
    return Plot(
        figure, pd.concat([data, gd])[["method", "damping", "seed", "status", "step", "loss"]]
    )
