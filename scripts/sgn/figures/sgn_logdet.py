"""Proposition 1's log-determinant, the dimension behind it, and Condition 1's excitation."""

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

COLUMNS = {
    ("Log-determinant", "log det(H/λ)"): {
        "printed_intrinsic": ("Proposition 1, second bound", RED, "-"),
        "printed_worst_case": ("Proposition 1, first bound", ORANGE, "-"),
        "intrinsic": ("eq. 24", PURPLE, "-"),
        "worst_case": ("eq. 22", GREEN, "-"),
        "log_determinant": ("measured", BLUE, "-"),
        "expected": ("eq. 23", BLACK, ":"),
    },
    ("Dimension", "directions"): {
        "rank": ("intrinsic rank", GREY, "--"),
        "effective_dimension": ("effective dimension", SKY, "-"),
    },
    ("Excitation", r"$\lambda_\min(\Sigma J^\top J)$"): {
        "excitation": ("smallest eigenvalue, where above rounding", BLACK, "-")
    },
}


def build(results: Results) -> Plot:
    sizes = results.records("sgn_logdet", "logdet").groupby(["params", "data.samples"])
    figure, axes = panels("SGN: the growth of the metric", len(COLUMNS), len(sizes), sharex=True)
    curves, remaining = Curves(), iter(axes)
    for (size, samples), runs in sizes:
        for (title, ylabel), series in COLUMNS.items():
            panel = next(remaining)
            panel.set(title=f"{title}: p = {size}, n = {samples}", xscale="log", yscale="log")
            panel.set(xlabel="step k", ylabel=ylabel)
            for name, (label, color, linestyle) in series.items():
                curves.draw(panel, runs, "step", name, label, color=color, linestyle=linestyle)
    legend_below(figure, 5, BAND)
    return Plot(figure, curves.data())
