"""Figure 4 again, with the true Fisher, with label noise and with a teacher outside the class."""

from typing import Any

from effsharp.reporting.figures import (
    BAND,
    BLACK,
    ORANGE,
    SHARPNESS,
    SKY,
    Plot,
    draw_seeds,
    legend_below,
    panels,
)
from effsharp.reporting.results import Results
from scripts.common.style import BOUNDS
from scripts.extensions.true_fisher import LABELS, both_fishers

LINES = {name: {**style, "marker": None} for name, style in BOUNDS.items()}
COLUMNS: dict[str, dict[str, dict[str, Any]]] = {
    "terms": {
        "sharpness": {"label": SHARPNESS, "color": BLACK},
        "delta": {"label": "δ = ‖G − F‖", "color": ORANGE, "linestyle": "--"},
        "epsilon": {"label": "ε = ‖H − G‖", "color": SKY},
    },
    "empirical Fisher": {
        "general_bound": LINES["general_bound"],
        "s_eff": LINES["s_eff"],
        "ideal_bound": LINES["ideal_bound"] | {"linestyle": "--"},
    },
    "true Fisher": {
        "s_eff_true": LINES["s_eff"],
        "ideal_bound_true": LINES["ideal_bound"] | {"linestyle": "--"},
    },
}


def build(results: Results) -> Plot:
    data = both_fishers(results, "ext_true_trace")
    kinds = data.groupby("labels", sort=False)
    figure, grid = panels(
        "The bounds along GD runs, by the kind of labels", 3, kinds.ngroups, sharey="col"
    )
    figure.set_figheight(figure.get_figheight() * 0.9)
    cells = iter(grid)
    for labels, runs in kinds:
        for title, lines in COLUMNS.items():
            axes = next(cells)
            axes.set(
                title=f"{LABELS[str(labels)]}: {title}", xlabel="step", ylabel="value", yscale="log"
            )
            for column, style in lines.items():
                draw_seeds(axes, runs, column, **style)
    legend_below(figure, 6, BAND)
    return Plot(
        figure, data[["labels", "seed", "step", *(c for lines in COLUMNS.values() for c in lines)]]
    )
