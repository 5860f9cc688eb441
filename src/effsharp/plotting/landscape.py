"""Figures of a slice through the loss."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from effsharp.plotting.smoothing import Array
from effsharp.plotting.style import BLUE, VERMILION, canvas

_LEVELS = 12


def plot_landscape(
    ax: Axes | None, offsets: Array, losses: Array, quadratic: Array | None, names: Sequence[str]
) -> Figure:
    """A new figure of a plane has the cuts along its two axes beside it."""
    if losses.ndim == 1:
        figure, ax = canvas(ax)
        draw_cut(ax, offsets, losses, quadratic, names[0])
        return figure
    if ax is not None:
        draw_plane(canvas(ax)[1], offsets, losses, quadratic, names)
        return canvas(ax)[0]
    figure, panels = pyplot.subplot_mosaic(
        "PA;PB", figsize=(9, 4.4), width_ratios=(1.35, 1), layout="constrained"
    )
    draw_plane(panels["P"], offsets, losses, quadratic, names)
    middle = len(offsets) // 2
    for key, name, across in zip("AB", names, (1, 0), strict=True):
        if len(offsets) % 2 == 0:
            name += f", with the other at {offsets[middle]:.2g}"
        model = None if quadratic is None else quadratic.swapaxes(0, across)[middle]
        draw_cut(
            panels[key],
            offsets,
            losses.swapaxes(0, across)[middle],
            model,
            name,
            has_legend=key == "A",
        )
    return figure


def draw_cut(
    ax: Axes,
    offsets: Array,
    losses: Array,
    quadratic: Array | None,
    name: str,
    has_legend: bool = True,
) -> None:
    ax.plot(offsets, losses, ".-", color=BLUE, label="loss")
    if _spans_decades(losses):
        ax.set_yscale("log")
    if quadratic is not None:
        ax.set_ylim(ax.get_ylim())  # far out, the model may dwarf the loss
        ax.plot(offsets, quadratic, "--", color=VERMILION, label="quadratic model")
    if len(lost := offsets[~np.isfinite(losses)]):
        along = ax.get_xaxis_transform()
        ax.plot(lost, [0.97] * len(lost), "kx", transform=along, label="not finite")
    if has_legend and len(ax.get_legend_handles_labels()[0]) > 1:
        ax.legend(fontsize="small")
    ax.set(xlabel=f"along {name}", ylabel="loss")
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.grid(alpha=0.3)


def draw_plane(
    ax: Axes, offsets: Array, losses: Array, quadratic: Array | None, names: Sequence[str]
) -> None:
    shown = np.ma.masked_invalid(losses).T
    low, high = (shown.min(), shown.max()) if shown.count() else (0.0, 0.0)
    if is_log := _spans_decades(losses):
        levels = np.geomspace(low, high, _LEVELS + 1)
    else:
        levels = np.array(MaxNLocator(_LEVELS).tick_values(low, high))
    filled = ax.contourf(offsets, offsets, shown, levels, norm=LogNorm() if is_log else None)
    bar = ax.figure.colorbar(filled, ax=ax, label="loss", format="%.3g" if is_log else None)
    bar.minorticks_off()
    if quadratic is not None and np.ptp(quadratic) > 0:
        inside = levels[(quadratic.min() < levels) & (levels < quadratic.max())]
        ax.contour(
            offsets, offsets, quadratic.T, inside, colors="w", linestyles="--", linewidths=0.9
        )
        ax.text(
            0.02,
            0.02,
            "dashed: quadratic model",
            transform=ax.transAxes,
            fontsize="small",
            bbox={"color": "white", "alpha": 0.85},
        )
    ax.plot(0, 0, "o", color=VERMILION, mec="white")
    ax.set(xlabel=f"along {names[0]}", ylabel=f"along {names[1]}")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(5))


def _spans_decades(losses: Array) -> bool:
    finite = losses[np.isfinite(losses)]
    return bool(len(finite) and 0 < 100 * finite.min() < finite.max())
