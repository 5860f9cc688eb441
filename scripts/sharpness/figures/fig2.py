"""Figure 2: GD at the paper's step sizes, and at the larger ones that reach the edge."""

from effsharp.pipeline.reporting.figures import (
    SHARPNESS,
    Plot,
    draw_seeds,
    loss_axes,
    panels,
    shades,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import curves_with, cut_losses


def build(results: Results) -> Plot:
    data = curves_with(results, "edge", "sharpness")
    data["threshold"] = 2 / data["lr"]
    methods = {"gd": "the paper's step sizes", "gd_large_steps": "larger step sizes"}
    figure, axes = panels("Gradient descent on the linear network, against the threshold 2/η", 2, 2)
    figure.set_figwidth(8.6)
    for row, (method, title) in enumerate(methods.items()):
        left, right = axes[2 * row : 2 * row + 2]
        runs = data[data["method"] == method]
        loss_axes(left, f"({'ac'[row]}) Loss, {title}", runs)
        right.set(
            title=f"({'bd'[row]}) Sharpness; dashed: 2/η",
            xlabel="step",
            ylabel=SHARPNESS,
            yscale="log",
        )
        by_rate = runs.groupby("lr")
        for (lr, records), color in zip(by_rate, shades(by_rate.ngroups), strict=True):
            draw_seeds(left, records, "loss", f"η = {lr:g}", color=color)
            draw_seeds(right, records, "sharpness", "", color=color)
            right.axhline(records["threshold"].iloc[0], color=color, linestyle="--", linewidth=0.9)
        cut_losses(left, runs["loss"])
        right.legend(*left.get_legend_handles_labels(), loc="center left", bbox_to_anchor=(1, 0.5))
    return Plot(
        figure, data[["method", "lr", "seed", "status", "step", "loss", "sharpness", "threshold"]]
    )
