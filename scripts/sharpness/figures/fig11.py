"""Figure 11: the bounds against the size of the network."""

from typing import Any

import numpy as np

from effsharp.pipeline.reporting.figures import BAND, GREY, Plot, draw_seeds, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.curves import beside, with_ranges
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import bounds, scaling, trend

SHOWN = ["general_bound", "s_eff", "ideal_bound"]
RATIOS: dict[str, dict[str, Any]] = {
    "general_ratio": BOUNDS["general_bound"] | {"label": r"$(\epsilon + \delta)/\mu_\min$"},
    "ideal_ratio": BOUNDS["ideal_bound"] | {"label": r"$\epsilon/\mu_\min$"},
}


def build(results: Results) -> Plot:
    runs = bounds(results, "scaling")
    data = with_ranges(scaling(results), runs, "params", SHOWN)
    figure, (ratios, values) = panels(f"Bounds after {data['step'].max()} GD steps, by size", 2)
    for name, style in RATIOS.items():
        ratios.errorbar(data["params"], data[f"{name}_mean"], data[f"{name}_sd"], **style)
    for place, name in enumerate(SHOWN):
        moved = beside(runs.assign(step=runs["params"]), place, len(SHOWN), log=True)
        draw_seeds(values, moved, name, bars=True, **BOUNDS[name])
    slope, intercept, r_squared, p = trend(data)
    data["trend"] = intercept + slope * np.log(data["params"])
    if np.isfinite(slope):
        label = f"fit in ln d: slope {slope:.0f}, R² = {r_squared:.2f}, p = {p:.2f}"
        ratios.plot(data["params"], data["trend"], "--", color=GREY, label=label)
    ratios.set(title="(a) The two ratios", ylabel="ratio")
    values.set(
        title="(b) Effective sharpness and its bounds", ylabel="eigenvalue or bound", yscale="log"
    )
    for axes, spread in ((ratios, "mean ± s.d. over seeds"), (values, BAND)):
        axes.set(xscale="log", xlabel="parameters d")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), title=spread)
    figure.set_figheight(4.4)
    return Plot(figure, data)
