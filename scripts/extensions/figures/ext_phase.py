"""Where natural gradient converges, with the predicted boundary."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import BoundaryNorm

from effsharp.reporting.figures import BLACK, RED, Plot, legend_below, panels
from effsharp.reporting.results import Results
from scripts.common.style import method_name
from scripts.extensions.phase import phase_map


def build(results: Results) -> Plot:
    data = phase_map(results)
    seeds = data["seed"].nunique()
    figure, grid = panels(
        "Natural gradient on the linear network: seeds that converge", data["method"].nunique()
    )
    figure.set_size_inches(9, 4.6)
    shading: dict[str, Any] = {
        "cmap": mpl.colormaps["Blues"].resampled(seeds + 2),
        "norm": BoundaryNorm(np.arange(seeds + 2) - 0.5, seeds + 1),
    }
    for axes, (method, runs) in zip(grid, data.groupby("method", sort=False), strict=True):
        counts = runs.pivot_table(index="damping", columns="lr", values="converges", aggfunc="sum")
        mesh = axes.pcolormesh(
            np.log10(counts.columns), np.log10(counts.index), counts, edgecolors="white", **shading
        )
        axes.set(
            xlim=axes.get_xlim(),
            ylim=axes.get_ylim(),
            title=method_name(method),
            xlabel="step size η",
            ylabel="damping γ",
        )
        rates = np.logspace(*axes.get_xlim(), 400)
        sharpness = runs["sharpness_start"].median()
        axes.plot(
            np.log10(rates),
            np.log10(rates * sharpness / 2),
            color=BLACK,
            label="γ = ηλ/2: the edge once F has vanished",
        )
        if method == "ngd_gauss_newton":
            large = rates[rates > 2]
            axes.plot(
                np.log10(large),
                np.log10((large - 2) * sharpness / 2),
                color=BLACK,
                linestyle="--",
                label="γ = (η − 2)λ/2: the edge for G",
            )
        axes.axhline(
            np.log10(runs["paper_damping"].median()),
            color=RED,
            label="the paper's γ = 0.1·μ_median",
        )
        axes.set_xticks(np.log10(counts.columns), [f"{lr:g}" for lr in counts.columns])
        axes.set_yticks(np.log10(counts.index), [f"{damping:.3g}" for damping in counts.index])
        axes.grid(visible=False)
    figure.colorbar(mesh, ax=grid, ticks=range(seeds + 1), label="seeds that converge")
    legend_below(figure, 3, "λ is the sharpness at the start; lines are medians over seeds")
    return Plot(figure, data.drop(columns=["run", "steps"]))
