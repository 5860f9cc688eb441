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
from effsharp.pipeline.reporting.record import Record

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#888888"
S_EFF = r"$S_\mathrm{eff}$"
SHARPNESS = r"$\lambda_\max(H)$"
UNCONVERGED = "solve did not converge"
BAND = "median and range over seeds"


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
        return Record(title=self.figure.get_suptitle().replace(r"\$", "$"), note="")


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


def over_seeds(records: pd.DataFrame, by: str, column: str) -> pd.DataFrame:
    """The `median`, `lowest` and `highest` of `column`, at each value of `by` where all have one.

    A run that has diverged counts as the worst, so no median is taken over survivors only.
    """
    worst = -np.inf if column == "accuracy" else np.inf
    runs, diverged = _counts(records, by)
    lost = records["status"].eq("diverged") & ~np.isfinite(records[column])
    rows = {}
    for key, group in records[column].mask(lost, worst).groupby(records[by].to_numpy()):
        # A probe's own table has no rows after its run has stopped.
        values = np.append(group, [worst] * min(diverged, runs - len(group)))
        if not np.isnan(values).any():
            rows[key] = np.median(values), values.min(), values.max()
    columns = ["median", "lowest", "highest"]
    return pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float).rename_axis(by)


def _counts(records: pd.DataFrame, by: str) -> tuple[int, int]:
    """The number of runs, and of those that diverged."""
    diverged = records["status"].eq("diverged").groupby(records[by].to_numpy())
    return max(diverged.size(), default=0), max(diverged.sum(), default=0)


def draw_seeds(
    axes: Axes, records: pd.DataFrame, column: str, label: str, *, bars: bool = False, **style: Any
) -> None:
    """Draw the median of `column` over seeds against the step, and the range as a band.

    `bars` replace the band where it would lie over others. If runs diverged, the label counts
    them and each run is drawn in place of the range. A cross marks where a diverged one ends or
    leaves the axes' fixed limits.
    """
    runs, diverged = _counts(records, "step")
    curve = over_seeds(records, "step", column)
    curve = curve[np.isfinite(curve["median"])]
    if diverged:
        label += f" ({diverged} of {runs} diverged)" if runs > 1 else " (diverged)"
    (line,) = axes.plot(curve.index, curve["median"], label=label, **style)
    span, color = (curve.index, curve["lowest"], curve["highest"]), line.get_color()
    if diverged:
        for _, run in records.groupby("run" if "run" in records else "seed"):
            _draw_run(axes, run[np.isfinite(run[column])].sort_values("step"), column, color)
    elif runs > 1 and bars:
        axes.vlines(*span, color=color, alpha=0.6, linewidth=0.9)
    elif runs > 1:
        axes.fill_between(*span, color=color, alpha=0.14, linewidth=0)
    _mark_unconverged(axes, records, column)


def _draw_run(axes: Axes, run: pd.DataFrame, column: str, color: Any) -> None:
    steps, values = run["step"].to_numpy(), run[column].to_numpy()
    axes.plot(steps, values, color=color, alpha=0.5, linewidth=0.6)
    if not run["status"].eq("diverged").any():
        return
    step, height = steps[-1], values[-1]
    if not axes.get_autoscaley_on() and values.max() > (top := axes.get_ylim()[1]):
        first = int(np.argmax(values > top))
        segment, scale = slice(max(first - 1, 0), first + 1), axes.yaxis.get_transform().transform
        step = np.interp(scale([top]), scale(values[segment]), steps[segment]).item()
        height = top
    elif not axes.get_autoscaley_on():
        height = max(height, axes.get_ylim()[0])
    axes.plot(step, height, "X", color=color, markersize=6, clip_on=False)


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
