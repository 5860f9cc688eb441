"""Figure 12: K-FAC against SGD and its controls on CIFAR-10, with S_eff beside raw sharpness."""

import textwrap

from matplotlib.ticker import MaxNLocator

from effsharp.pipeline.reporting.figures import (
    BLACK,
    ORANGE,
    S_EFF,
    SHARPNESS,
    SKY,
    Plot,
    draw_seeds,
    legend_below,
    panels,
)
from effsharp.pipeline.reporting.results import Results
from scripts.cifar.epochs import by_epoch, evaluation_set, origin
from scripts.common.curves import corner_note
from scripts.common.style import BOUNDS, method_style

LOAD_FLOOR = 0.01
PANELS = {
    "sharpness": ("(b) Raw sharpness, evaluation mode (the paper's)", SHARPNESS),
    "training_sharpness": ("(c) Raw sharpness, training mode", SHARPNESS),
    "s_eff": ("(d) Own-P effective sharpness, training mode", S_EFF),
    "load": ("(e) The same, over the clipped step's threshold", S_EFF + " / threshold"),
}
FISHER = {
    "general_bound": BOUNDS["general_bound"],
    "fisher_s_eff": BOUNDS["s_eff"] | {"label": S_EFF + " of F + γI", "color": BLACK},
    "delta": {"label": "δ", "color": ORANGE, "marker": "o"},
    "epsilon": {"label": "ε", "color": SKY, "marker": "s"},
}


def build(results: Results) -> Plot:
    data = by_epoch(results.at_hand(), "cifar_final")
    data["load"] = data["s_eff"] / data["threshold"]
    source = origin(results, "cifar_final")
    figure, (accuracy, *curvature, fisher) = panels(
        "\n".join(textwrap.wrap(f"CIFAR-10. {source}", 120)), 3, 2
    )
    figure.set_size_inches(12, 7.2)
    split = evaluation_set(results.at_hand().runs("cifar_final"))
    accuracy.set(title=f"(a) Accuracy on the {split} images", ylabel="fraction correct")
    for axes, (title, label) in zip(curvature, PANELS.values(), strict=True):
        axes.set(title=title, ylabel=label, yscale="log")
    curvature[2].sharey(curvature[1])
    for method, runs in data.assign(step=data["epoch"]).groupby("method", sort=False):
        for axes, column in zip([accuracy, *curvature], ["accuracy", *PANELS], strict=True):
            draw_seeds(axes, runs, column, **method_style(method))
        # A schedule moves the threshold, and panel (e) accounts for that.
        limits = runs["unclipped_threshold"]
        if limits.max() < 1.001 * limits.min():
            label = "threshold without clipping, (2 + 2β)/η"
            curvature[2].axhline(
                limits.max(), color=BLACK, linestyle="--", linewidth=0.9, label=label
            )
    curvature[3].axhline(1, color=BLACK, linewidth=0.9)
    # A schedule takes the ratio to zero, which would flatten the other lines.
    if data["load"].min() < LOAD_FLOOR < data["load"].max():
        curvature[3].set_ylim(bottom=LOAD_FLOOR)
        corner_note(curvature[3], f"axis cut at {LOAD_FLOOR:g}:\ncurves go on below")
    legend_below(figure, 5)
    measured = data[data["general_bound"].notna()]
    for column, style in FISHER.items() if len(measured) else ():
        draw_seeds(fisher, measured.assign(step=measured["epoch"]), column, **style)
        fisher.legend(ncols=2, loc="center")
    fisher.set(
        title="(f) K-FAC's run, for F + γI: no bound on (d)",
        ylabel="value, evaluation mode",
        yscale="log",
    )
    fisher.set_visible(len(measured) > 0)
    for axes in figure.axes:
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return Plot(figure, data.drop(columns="run").assign(origin=source))
