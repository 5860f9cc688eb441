"""SGN's gap to the best point of the ball against the step, with Theorem 1 and its certificate."""

from effsharp.pipeline.reporting.figures import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Plot,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.sgn.curves import BAND, Curves
from scripts.sgn.theory import theorem_1

BOUNDS = {
    "main_text": ("Theorem 1, as printed", RED, "-"),
    "appendix": ("eq. 17, as printed", ORANGE, "-"),
    "corrected": ("Theorem 1, corrected", PURPLE, "-"),
    "trivial": ("gap at the start", GREY, ":"),
    "mean_gap": ("mean gap of the iterates", BLUE, "-"),
}
GAPS = {
    "certificate": ("certificate", BLACK, "--"),
    "mean_gap": BOUNDS["mean_gap"],
    "averaged_gap": ("gap of the averaged iterate", GREEN, "-"),
    "last_gap": ("gap of the last iterate", SKY, "-"),
}


def build(results: Results) -> Plot:
    depths = theorem_1(results, "sgn_convergence").groupby(["model.depth", "model.width"])
    figure, axes = panels("SGN: convergence and its bounds", len(depths), 2, sharey="row")
    curves = Curves()
    for column, ((depth, width), runs) in enumerate(depths):
        rows = zip(axes[column :: len(depths)], (BOUNDS, GAPS), ("Bounds", "Gaps"), strict=True)
        for panel, series, title in rows:
            panel.set(xscale="log", yscale="log", xlabel="step k")
            panel.set(title=f"{title}: depth {depth}, width {width}")
            panel.set_ylabel("" if column else "gap in training risk")
            for name, (label, color, linestyle) in series.items():
                curves.draw(panel, runs, "step", name, label, color=color, linestyle=linestyle)
    legend_below(figure, 4, BAND)
    return Plot(figure, curves.data())
