"""Figure 11: the bounds against the size of the network."""

import numpy as np

from effsharp.reporting.figures import GREY, Plot, panels
from effsharp.reporting.results import Results
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import scaling, trend

RATIOS = {
    "general_ratio": BOUNDS["general_bound"] | {"label": r"$(\epsilon + \delta)/\mu_\min$"},
    "ideal_ratio": BOUNDS["ideal_bound"] | {"label": r"$\epsilon/\mu_\min$"},
}


def build(results: Results) -> Plot:
    data = scaling(results)
    title = f"Bounds after {data['step'].max()} GD steps, by size (mean ± s.d. over seeds)"
    figure, (ratios, values) = panels(title, 2)
    bounds = {name: BOUNDS[name] for name in ("general_bound", "s_eff", "ideal_bound")}
    for axes, styles in ((ratios, RATIOS), (values, bounds)):
        for name, style in styles.items():
            axes.errorbar(data["params"], data[f"{name}_mean"], data[f"{name}_sd"], **style)
        axes.set(xscale="log", xlabel="parameters d")
    slope, intercept, r_squared, p = trend(data)
    data["trend"] = intercept + slope * np.log(data["params"])
    if np.isfinite(slope):
        label = f"fit in ln d: slope {slope:.0f}, R² = {r_squared:.2f}, p = {p:.2f}"
        ratios.plot(data["params"], data["trend"], "--", color=GREY, label=label)
    ratios.set(title="(a) The two ratios", ylabel="ratio")
    values.set(
        title="(b) Effective sharpness and its bounds", ylabel="eigenvalue or bound", yscale="log"
    )
    for axes in (ratios, values):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22))
    figure.set_figheight(4.2)
    return Plot(figure, data)
