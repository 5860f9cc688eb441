"""The largest stable rate against the batch size: observed, and as each rule advises."""

from typing import Any

from effsharp.pipeline.reporting.figures import BLACK, BLUE, RED, S_EFF, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_name
from scripts.extensions.noise import advice, by_setting

LINES: dict[str, dict[str, Any]] = {
    "observed_lr": {"label": "observed by rehearse", "color": BLACK, "marker": "o"},
    "s_eff_lr": {"label": f"advised by {S_EFF} alone", "color": RED, "marker": "^"},
    "noisy_lr": {"label": "with the noise ν", "color": BLUE, "marker": "s"},
}


def build(results: Results) -> Plot:
    data = advice(results)
    data = data.assign(s_eff_lr=data["lr"] / data["load"], noisy_lr=data["lr"] / data["total_load"])
    methods = by_setting(data, list(LINES)).groupby("method", sort=False)
    figure, grid = panels("The largest stable learning rate", methods.ngroups, sharey=True)
    figure.set_size_inches(max(2.4 * methods.ngroups, 7), 3.9)
    for axes, (method, rows) in zip(grid, methods, strict=True):
        sizes = rows["batch_size"]
        for name, style in LINES.items():
            axes.plot(sizes, rows[name], **style)
            axes.vlines(sizes, rows[f"lowest_{name}"], rows[f"highest_{name}"], style["color"])
        axes.set(title=method_name(method), xlabel="batch size", xscale="log", yscale="log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
    grid[0].set_ylabel("learning rate")
    legend_below(figure, len(LINES), "medians and ranges over seeds")
    return Plot(figure, data)
