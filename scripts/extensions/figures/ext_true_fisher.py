"""Figure 4 again, with the true Fisher, with label noise and with a teacher outside the class."""

from typing import Any

from effsharp.pipeline.reporting.figures import (
    BAND,
    BLACK,
    BLUE,
    ORANGE,
    PURPLE,
    S_EFF,
    SHARPNESS,
    SKY,
    Plot,
    draw_seeds,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import beside, shade_failures
from scripts.common.style import BOUNDS
from scripts.extensions.true_fisher import LABELS, both_fishers

EMPIRICAL, TRUE = {"color": BLUE}, {"color": PURPLE, "linestyle": "--"}
# The lines of each row of panels, under the label of its axis.
ROWS: dict[str, dict[str, dict[str, Any]]] = {
    f"Theorem IV.2's bound / {S_EFF}": {
        "ratio": EMPIRICAL | {"label": "with the empirical Fisher F"},
        "ratio_true": TRUE | {"label": "with the true Fisher G"},
    },
    "eigenvalue or bound": {
        "general_bound": BOUNDS["general_bound"] | {"marker": None},
        "s_eff": EMPIRICAL | {"label": f"{S_EFF} with F"},
        "s_eff_true": TRUE | {"label": f"{S_EFF} with G"},
    },
    "spectral norm or eigenvalue": {
        "sharpness": {"label": SHARPNESS, "color": BLACK},
        "delta": {"label": "δ = ‖G − F‖", "color": ORANGE, "linestyle": "--"},
        "epsilon": {"label": "ε = ‖H − G‖", "color": SKY},
    },
}
COLUMNS = [
    "labels",
    "seed",
    "step",
    "sharpness",
    "delta",
    "epsilon",
    "general_bound",
    "s_eff",
    "ideal_bound",
    "s_eff_true",
    "ideal_bound_true",
]


def build(results: Results) -> Plot:
    data = both_fishers(results, "ext_true_trace")
    data["ratio"] = data["ideal_bound"] / data["s_eff"]
    data["ratio_true"] = data["ideal_bound_true"] / data["s_eff_true"]
    kinds = data.groupby("labels", sort=False)
    title = f"The bounds along GD runs, by the kind of labels ({BAND})"
    figure, grid = panels(title, kinds.ngroups, len(ROWS), sharex=True, sharey="row")
    figure.set_size_inches(2.2 + 3 * kinds.ngroups, 7.6)
    rows = [grid[start : start + kinds.ngroups] for start in range(0, len(grid), kinds.ngroups)]
    for row, (quantity, lines) in zip(rows, ROWS.items(), strict=True):
        row[0].set(ylabel=quantity, yscale="log")
        for axes, (_, runs) in zip(row, kinds, strict=True):
            for place, (column, style) in enumerate(lines.items()):
                draw_seeds(axes, beside(runs, place, len(lines)), column, bars=True, **style)
    for top, bottom, (labels, _) in zip(rows[0], rows[-1], kinds, strict=True):
        top.set_title(LABELS[str(labels)])
        shade_failures(top)
        bottom.set_xlabel("step")
    for row in rows:
        row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return Plot(figure, data[COLUMNS])
