"""A figure with its numbers, and the drawing that figures share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from effsharp.files import atomic_writer, write_text
from effsharp.reporting.record import Record
from effsharp.reporting.tables import summarise

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#888888"
S_EFF = r"$S_\mathrm{eff}$"
SHARPNESS = r"$\lambda_\max(H)$"
UNCONVERGED = "solve did not converge"
BAND = "mean ± s.d. over seeds; bands end at the lowest seed"


@dataclass
class Plot:
    figure: Figure
    data: pd.DataFrame
    """The numbers that are plotted."""
    style: Mapping[Any, Any] = field(default_factory=dict)
    """Matplotlib reads some of its settings only when it saves."""

    def save(self, stem: str) -> None:
        write_text(f"{stem}.csv", self.data.to_csv(index=False))
        for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
            with mpl.rc_context(dict(self.style)), atomic_writer(f"{stem}.{kind}") as stream:
                self.figure.savefig(stream, format=kind, metadata=metadata)

    def record(self) -> Record:
        return Record(title=self.figure.get_suptitle(), note="")


def plain(label: str) -> str:
    """A user's text as a label that Matplotlib shows as it is, and not as a formula."""
    return " ".join(label.split()).replace("$", r"\$")


def panels(title: str, columns: int, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.7 * columns, 6.8), 0.7 + 2.9 * rows))
    figure.suptitle(title)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend_below(figure: Figure, columns: int, title: str | None = None) -> None:
    """One legend for all panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, title=title)


def shades(count: int) -> list[Any]:
    """Colours for the values of an ordered setting."""
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.85, count)))


def draw_seeds(axes: Axes, records: pd.DataFrame, column: str, label: str, **style: Any) -> None:
    """Draw the mean of `column` over seeds against the step, with a band of one s.d.

    The mean ends where the first run stops. If runs diverged, a cross marks where it ends or
    leaves the axes' fixed limits, and the label counts them.
    """
    curve = summarise(records, ["step"], [column]).sort_values("step")
    runs, diverged = curve["runs"].max(), curve["diverged"].max()
    curve = curve[np.isfinite(curve[f"{column}_mean"])]
    steps, mean, sd = curve["step"], curve[f"{column}_mean"], curve[f"{column}_sd"]
    if diverged:
        label += f" ({diverged} of {runs} diverged)" if runs > 1 else " (diverged)"
    (line,) = axes.plot(steps, mean, label=label, **style)
    if runs > 1:
        # mean − s.d. is often negative, which a log axis cannot show.
        lowest = records.groupby("step")[column].min().loc[steps].to_numpy()
        lower = np.maximum(mean - sd, lowest)
        axes.fill_between(steps, lower, mean + sd, color=line.get_color(), alpha=0.16, linewidth=0)
    if diverged:
        top = np.inf if axes.get_autoscaley_on() else axes.get_ylim()[1]
        end = curve[mean > top].head(1) if (mean > top).any() else curve.tail(1)
        height = end[f"{column}_mean"].clip(upper=top)
        axes.plot(end["step"], height, "X", color=line.get_color(), markersize=8, clip_on=False)
    _mark_unconverged(axes, records, column)


def _mark_unconverged(axes: Axes, records: pd.DataFrame, column: str) -> None:
    if f"{column}_converged" in records:
        loose = records[records[f"{column}_converged"].eq(False) & records[column].notna()]
        if len(loose):
            axes.plot(
                loose["step"], loose[column], "o", color=BLACK, fillstyle="none", label=UNCONVERGED
            )


def loss_axes(axes: Axes, title: str, losses: pd.DataFrame) -> None:
    """Set up a log axis for losses, limited so that a diverged run does not flatten the rest."""
    axes.set(title=title, xlabel="step", ylabel="training loss", yscale="log")
    usable = losses[np.isfinite(losses["loss"]) & (losses["loss"] > 0)]
    if (losses["status"] == "diverged").any():
        settled = usable[(usable["status"] == "finished") | (usable["step"] == 0)]
        axes.set_ylim(usable["loss"].min() / 3, settled["loss"].max() * 1e4)
