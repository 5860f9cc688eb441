"""Figure 8: the Hessian's spectrum after GD and after SP-GD, on common bins."""

from typing import Any

import numpy as np
import pandas as pd

from effsharp.pipeline.reporting.figures import SHARPNESS, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import RERUNS, Results
from scripts.common.style import method_style

BINS = 50
# An outline over a fill: two fills would mix into a third colour.
FILLS: dict[str, dict[str, Any]] = {
    "gd": {"alpha": 0.45},
    "spgd": {"histtype": "step", "linewidth": 1.2},
}
STARTS = {
    "dln_main": "(a) From the same weights",
    "dln_main_redrawn": "(b) SP-GD from other weights, as in the paper",
}


def build(results: Results) -> Plot:
    data = results.records("spectrum", "hessian")
    reruns = results.records("spectrum", f"{RERUNS}.hessian")
    shown = {problem: [("dln_main", "gd"), (problem, "spgd")] for problem in STARTS}
    edges = np.histogram_bin_edges(data["value"].dropna(), BINS).tolist()
    figure, (*histograms, scatter) = panels(f"Eigenvalues of H after {data['step'].max()} steps", 3)
    histograms[1].sharey(histograms[0])
    for axes, (start, title) in zip(histograms, STARTS.items(), strict=True):
        for problem, method in shown[start]:
            values = data.loc[(data["problem"] == problem) & (data["method"] == method), "value"]
            style = method_style(method) | FILLS[method]
            axes.hist(values.dropna(), edges, density=True, **style)
        axes.set(title=title, xlabel="eigenvalue", ylabel="density", yscale="log")
    largest = reruns[reruns["index"] == 0]
    for position, start in enumerate(STARTS):
        for offset, (problem, method) in zip((-0.15, 0.15), shown[start], strict=True):
            values = largest.loc[
                (largest["problem"] == problem) & (largest["method"] == method), "value"
            ]
            color = method_style(method)["color"]
            scatter.plot(
                np.full(len(values), position + offset), values, "o", color=color, alpha=0.6
            )
    scatter.set(title="(c) Reruns from perturbed weights", ylabel=SHARPNESS, xlim=(-0.5, 1.5))
    scatter.set_xticks([0, 1], ["same weights", "other weights"])
    legend_below(figure, 2)
    columns = ["problem", "method", "seed", "status", "step", "rerun", "index", "value"]
    return Plot(figure, pd.concat([data, largest])[columns])
