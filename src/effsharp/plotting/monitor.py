"""The figure of a monitor's rows."""

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from pandas import DataFrame

from effsharp.plotting.style import BESIDE, BLUE, GREY, VERMILION, literal

_PANELS = {
    "loss": "probe loss",
    "max_stable_lr": "learning rate",
    "s_eff": r"$\lambda_{\max}(P^{-1}H)$",
    "sharpness": r"$\lambda_{\max}(H)$",
}
_MARKS = {"spiking": "^", "ruined": "x"}
_LAYER_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9")


def plot_rows(frame: DataFrame, layers: DataFrame) -> Figure:
    if frame.empty:
        raise ValueError("the monitor has measured nothing yet")
    columns = [*_PANELS][:2] + [name for name in [*_PANELS][2:] if frame[name].notna().any()]
    count = len(columns) + (not layers.empty)
    figure, axes = pyplot.subplots(
        count, sharex=True, figsize=(7.5, 0.5 + 1.7 * count), layout="constrained"
    )
    for panel, name in zip(axes, columns, strict=False):
        _draw(panel, name, frame if name in [*_PANELS][:2] else frame[frame["products"] > 0])
    if not layers.empty:
        _draw_layers(axes[-1], layers)
    for panel in axes:
        if len(panel.get_legend_handles_labels()[0]) > 1:
            panel.legend(**BESIDE)
    axes[-1].set_xlabel("step")
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _draw(panel: Axes, name: str, frame: DataFrame) -> None:
    steps, top = frame["step"], frame["loss"][np.isfinite(frame["loss"])].max()
    if name == "max_stable_lr":
        panel.plot(steps, frame["lr"], ".-", color=BLUE, label="in use")
        panel.plot(steps, frame[name], ".--", color=VERMILION, label="would ruin the run")
    else:
        panel.plot(steps, frame[name], ".-", color=BLUE, label="measured")
    if name == "s_eff":
        panel.plot(steps, frame["threshold"], "--", color=VERMILION, label="full-batch threshold")
        if len(doubtful := frame[~frame["converged"]].dropna(subset="s_eff")):
            panel.plot(doubtful["step"], doubtful["s_eff"], "kx", label="not converged")
    for state, mark in _MARKS.items() if name == "loss" else ():
        if len(rows := frame[frame["state"] == state]):
            # A loss that is not finite is marked as high as the highest that is.
            heights = rows["loss"].where(np.isfinite(rows["loss"]), top)
            panel.plot(rows["step"], heights, mark, color=VERMILION, label=state)
    panel.set_ylabel(_PANELS[name])
    panel.grid(alpha=0.3)
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in panel.lines])
    values = values[np.isfinite(values)]
    if len(values) and 0 < 20 * values.min() < values.max():
        panel.set_yscale("log")
        panel.yaxis.set_minor_formatter(NullFormatter())


def _draw_layers(panel: Axes, layers: DataFrame) -> None:
    shares = layers.pivot_table("share", "step", "layer", sort=False).fillna(0)
    largest = shares.mean().nlargest(len(_LAYER_COLORS)).index
    shown = shares.loc[:, shares.columns.isin(largest)]
    bands, colors = [shown[name] for name in shown], list(_LAYER_COLORS[: len(largest)])
    # Matplotlib hides a label that starts with an underscore.
    labels = [literal(f"layer {name}") for name in shown]
    if len(shown.columns) < len(shares.columns):
        bands.append(1 - shown.sum(axis=1))
        labels, colors = [*labels, "the others"], [*colors, GREY]
    panel.stackplot(shares.index, *bands, labels=labels, colors=colors)
    panel.set(ylabel="share of the top mode", ylim=(0, 1))
