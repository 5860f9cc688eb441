"""Figures of a spectrum, and of where its top mode lies."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from effsharp.plotting.display import cell
from effsharp.plotting.smoothing import Array, smoothed
from effsharp.plotting.style import BLUE, GREY, VERMILION, canvas, literal

_MOST_LAYERS = 12
# A threshold further out than this many widths of the spectrum would flatten it.
_NEAR = 3


def plot_density(
    ax: Axes | None,
    nodes: Array,
    weights: Array,
    matrix: str,
    threshold: float | None = None,
    width: float | None = None,
    **style: Any,
) -> Figure:
    figure, ax = canvas(ax)
    margin = float(np.ptp(nodes)) / 20 or 5.0
    points = np.linspace(nodes.min() - margin, nodes.max() + margin, 1500)
    values = smoothed(nodes, weights, points, width)
    # Between outliers a Gaussian falls without end, and the outliers are what one looks for.
    outermost = smoothed(nodes, weights, [nodes.min(), nodes.max()], width)
    floor = max(outermost.min() / 100, values.max() * 1e-14)
    if ax.lines and ax.get_yscale() == "log":
        floor = min(floor, ax.get_ylim()[0])
    top = max(3 * values.max(), ax.get_ylim()[1] if ax.lines else 0)
    style = _with_color(ax, style)
    (line,) = ax.plot(points, np.maximum(values, 1e-300), **style)
    ax.fill_between(points, 1e-300, line.get_ydata(), color=line.get_color(), alpha=0.15, lw=0)
    ax.set(ylim=(floor, top), yscale="log", xlabel=f"eigenvalue of {matrix}", ylabel="density")
    if threshold is not None and math.isfinite(threshold):
        label = f"threshold: {cell(float(threshold))}"
        if abs(threshold - nodes.max()) <= _NEAR * np.ptp(points):
            ax.axvline(threshold, color=VERMILION, ls="--", label=label)
        else:
            ax.plot([], [], color=VERMILION, ls="--", label=f"{label}, far off the axis")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    ax.grid(alpha=0.3)
    return figure


def plot_eigenvalues(
    ax: Axes | None, rows: Sequence[tuple[float, float, bool]], matrix: str, **style: Any
) -> Figure:
    """`rows` hold each one's value, its error, and whether it has converged."""
    figure, ax = canvas(ax)
    values, errors, converged = map(np.array, zip(*rows, strict=True))
    ranks = np.arange(1, len(rows) + 1)
    style = _with_color(ax, style)
    style = {"marker": "o", "capsize": 3, **style}
    ax.errorbar(ranks, values, errors, **style)
    if not converged.all():
        ax.plot(ranks[~converged], values[~converged], "kx", ms=10, label="not converged")
    if 0 < 50 * values.min() < values.max():
        ax.set_yscale("log")
    ax.set(xlabel="rank, from the outside in", ylabel=f"eigenvalue of {matrix}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    ax.grid(alpha=0.3)
    return figure


def plot_shares(ax: Axes | None, shares: Mapping[str, float]) -> Figure:
    if not shares:
        raise ValueError("there are no shares to plot, as no top mode has been measured")
    largest = sorted(shares, key=lambda name: -shares[name])[:_MOST_LAYERS]
    bars = [(literal(name), shares[name], BLUE) for name in shares if name in largest]
    if rest := [share for name, share in shares.items() if name not in largest]:
        bars.append((f"the other {len(rest)}", sum(rest), GREY))
    figure, ax = canvas(ax, (6.4, 0.9 + 0.25 * len(bars)))
    names, widths, colors = zip(*bars, strict=True)
    ax.barh(range(len(bars)), widths, color=colors, tick_label=names)
    ax.set(xlabel="share of the top mode", ylabel="layer", ylim=(len(bars) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.grid(axis="x", alpha=0.3)
    return figure


def _with_color(ax: Axes, style: dict[str, Any]) -> dict[str, Any]:
    """The first line on the axes is blue, and later ones follow Matplotlib's cycle after it."""
    return style if "c" in style else {"color": f"C{len(ax.lines)}" if ax.lines else BLUE, **style}
