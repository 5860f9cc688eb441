"""How far two runs of SGN drift apart when their data differs in one example."""

from effsharp.pipeline.reporting.figures import BLUE, RED, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.sgn.curves import BAND, Curves, with_slope
from scripts.sgn.stability import SWEEPS, sweep

ROWS = {
    "scaled_distance": ("weights", r"$\|\Delta_k\|_{\bar H}/\sqrt{\lambda}$", BLUE),
    "loss_difference": ("losses", "largest difference in test loss", RED),
}


def build(results: Results) -> Plot:
    title = f"SGN on two data sets that differ in one example ({BAND})"
    figure, axes = panels(title, len(SWEEPS), len(ROWS), sharey="row", sharex="col")
    figure.set_size_inches(11.1, 5.4)
    curves = Curves()
    for column, (name, (x, xlabel)) in enumerate(SWEEPS.items()):
        runs = sweep(results, name)
        for panel, (y, (label, ylabel, color)) in zip(
            axes[column :: len(SWEEPS)], ROWS.items(), strict=True
        ):
            panel.set(title=with_slope(label.capitalize(), runs, x, y), xscale="log", yscale="log")
            panel.set(xlabel=xlabel, ylabel=ylabel)
            panel.label_outer()
            curves.draw(panel, runs, x, y, label, color=color, marker="o")
    return Plot(figure, curves.data())
