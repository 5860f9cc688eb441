"""SGN against the width, on a target of Corollary 1's NTK class."""

from effsharp.pipeline.reporting.figures import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.sgn.curves import BAND, Curves, with_slope

PANELS = {
    ("(a) Training risk", "risk"): [
        ("comparator", "risk", "comparator of eq. 25", RED),
        ("risk", "train_averaged", "SGN, averaged iterate", GREEN),
        ("risk", "train", "SGN, last iterate", SKY),
    ],
    ("(b) Corollary 1's comparator", "largest error on the data"): [
        ("comparator", "largest_error", "comparator of eq. 25", ORANGE)
    ],
    ("(c) Against the linearised network", "difference"): [
        ("linearised", "drift", "relative drift of the Jacobian", PURPLE),
        ("linearised", "distance", "RMS difference of outputs", BLUE),
    ],
}


def build(results: Results) -> Plot:
    figure, axes = panels(f"SGN against the width ({BAND})", len(PANELS))
    curves = Curves()
    for panel, ((title, quantity), series) in zip(axes, PANELS.items(), strict=True):
        panel.set(title=title, xlabel="width m", ylabel=quantity, xscale="log", yscale="log")
        for table, column, label, color in series:
            runs = results.records("sgn_width", table)
            label = with_slope(label, runs, "model.width", column)
            curves.draw(panel, runs, "model.width", column, label, color=color, marker="o")
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    figure.set_figheight(4.2)
    return Plot(figure, curves.data())
