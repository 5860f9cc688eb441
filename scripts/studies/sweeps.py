"""The panels of a sweep: how runs ended, against the settings that vary."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import NullFormatter

from effsharp.experiments.specs.sweep import is_number
from effsharp.pipeline.reporting.figures import BLACK, ORANGE, SKY, UNCONVERGED, plain
from scripts.studies import panels, phases

PHASE_COLORS = {
    phases.STABLE: SKY,
    phases.EDGE: ORANGE,
    phases.RUINED: "#555555",
    phases.UNMEASURED: "#DDDDDD",
}
_CATAPULT: dict[str, Any] = {"hatch": "////", "facecolor": "none", "linewidth": 0}
_WORDS = {"optimizer.lr": "learning rate"}
_MOST_TICKS = 10
_ROW_OF_CROSSES = 0.035


@dataclass(frozen=True, eq=False)
class Line:
    """Its runs have the columns of `phases.ends`, and the swept value as `x`."""

    runs: pd.DataFrame
    label: str
    tick: str
    style: dict[str, Any]


def word(setting: str) -> str:
    return _WORDS.get(setting) or plain(setting.rpartition(".")[2].replace("_", " "))


def shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else plain(str(value))


def order(value: Any) -> tuple[bool, float]:
    """Numbers ascend, and what is none, such as a full batch, follows in the config's order."""
    return (False, value) if is_number(value) else (True, 0)


def is_wide(values: pd.Series) -> bool:
    """Whether a log axis spreads them more evenly."""
    points = np.unique(values.to_numpy(float))
    if points[0] <= 0 or len(points) < 3:
        return bool(points[0] > 0)
    plain_gaps, log_gaps = np.diff(points), np.diff(np.log(points))
    return bool(log_gaps.max() / log_gaps.min() < plain_gaps.max() / plain_gaps.min())


def draw_final(axes: Axes, kind: panels.Kind, lines: list[Line], scale: str | None) -> None:
    """Of the runs that are not ruined. A setting whose median seed is ruined has a cross."""
    column = "final" if kind.column == "loss" else kind.column
    every = pd.concat(line.runs for line in lines)
    values = every.loc[~every["ruined"] & np.isfinite(every[column]), column]
    if values.empty and not every["ruined"].all():
        panels.say_not_measured(axes, kind.probe)
        return
    crossed = [line for line in lines if line.runs["ruined"].any()]
    for line in lines:
        _draw_line(axes, line, column)
        if line in crossed:
            height = 0.97 - min(_ROW_OF_CROSSES, 0.2 / len(crossed)) * crossed.index(line)
            _mark_ruin(axes, line, height)
    if scale == "log" or (scale is None and len(values) and 0 < 30 * values.min() < values.max()):
        axes.set_yscale("log")
    if kind.column == "load" and len(values):
        axes.axhline(1, **panels.dashes(BLACK))
    if crossed:  # room for the crosses
        to, back = (t := axes.yaxis.get_transform()).transform, t.inverted().transform
        low, high = to(np.array(axes.get_ylim()))
        room = min(_ROW_OF_CROSSES * len(crossed), 0.2) + 0.03
        axes.set_ylim(*back(np.array([low, low + (high - low) / (1 - room)])))
    axes.set_ylim(axes.get_ylim())
    if values.empty:
        axes.set_yticks([])
    _draw_thresholds(axes, column, lines)


def _draw_line(axes: Axes, line: Line, column: str) -> None:
    runs, worst = line.runs, -np.inf if column == "accuracy" else np.inf
    # A ruined seed counts as the worst, so no median is taken over survivors only.
    by_value = runs[column].mask(runs["ruined"], worst).groupby(runs["x"])
    median = by_value.median().replace(worst, np.nan)
    style: dict[str, Any] = {"marker": "o", "markersize": 2.5, **line.style}
    axes.plot(median.index, median, **style)
    sound = runs[column].mask(runs["ruined"]).groupby(runs["x"])
    low, high = (edge.where(median.notna()) for edge in (sound.min(), sound.max()))
    axes.fill_between(median.index, low, high, color=line.style["color"], alpha=0.14, linewidth=0)
    if f"{column}_converged" in runs:
        loose = runs[runs[f"{column}_converged"].eq(False) & ~runs["ruined"]]
        if len(loose):
            ring: dict[str, Any] = {"color": BLACK, "fillstyle": "none", "label": UNCONVERGED}
            axes.plot(loose["x"], loose[column], "o", **ring)


def _mark_ruin(axes: Axes, line: Line, height: float) -> None:
    share = line.runs["ruined"].groupby(line.runs["x"]).mean()
    for marker, where in (("x", share >= 0.5), ("+", (share > 0) & (share < 0.5))):
        if len(points := share.index[where]):
            style = {"color": line.style["color"], "markersize": 3.5, "label": marker}
            axes.plot(
                points,
                [height] * len(points),
                marker,
                transform=axes.get_xaxis_transform(),
                **style,
            )


def _draw_thresholds(axes: Axes, column: str, lines: list[Line]) -> None:
    """One in black, if all lines share it."""
    found = []
    for line in lines:
        runs = line.runs[np.isfinite(line.runs["threshold"]) & ~line.runs["ruined"]]
        runs = runs[runs["is_plain"] if column == "sharpness" else runs["x"].notna()]
        if column in ("sharpness", "s_eff") and len(runs):
            found.append((runs.groupby("x")["threshold"].median(), line.style["color"]))
    if found:
        together = pd.concat([threshold for threshold, _ in found], axis=1).sort_index()
        if np.allclose(together.min(axis=1), together.max(axis=1), rtol=1e-3):
            found = [(together.min(axis=1), BLACK)]
    for threshold, color in found:
        axes.plot(threshold.index, threshold, label=panels.THRESHOLD, **panels.dashes(color))


def draw_phases(axes: Axes, lines: list[Line], is_log: bool, is_rate: bool) -> list[Artist]:
    """A row of cells for each line. Gives the legend's entries."""
    values = np.unique(np.concatenate([line.runs["x"].to_numpy(float) for line in lines]))
    edges = _edges(values, is_log)
    cells: dict[str, list[Rectangle]] = {}
    mixed = []
    for row, line in enumerate(lines):
        for x, runs in line.runs.groupby("x"):
            left, right = edges[int(np.searchsorted(values, float(str(x)))) :][:2]
            is_catapult = runs["catapult"].mean() > 0.5
            for name in (phases.typical(runs["phase"]), *["catapult"] * int(is_catapult)):
                cells.setdefault(name, []).append(Rectangle((left, row - 0.5), right - left, 1))
            mixed += [(x, row)] * (runs["phase"].nunique() > 1)
    entries: list[Artist] = []
    for name in (name for name in (*phases.ORDER, "catapult") if name in cells):
        style = _CATAPULT if name == "catapult" else {"facecolor": PHASE_COLORS[name], "lw": 0.3}
        axes.add_collection(PatchCollection(cells[name], edgecolor="white", **style))
        base = {"facecolor": "#999999"} if name == "catapult" else {}
        entries.append(Patch(label=name, edgecolor="white", **style | base))
    if mixed:
        dots: dict[str, Any] = {
            "marker": "o",
            "ms": 2.5,
            "mfc": "white",
            "mec": BLACK,
            "mew": 0.4,
            "ls": "",
        }
        entries += axes.plot(*zip(*mixed, strict=True), label="the seeds differ", **dots)
    rates = [(line.runs["x"] / line.runs["first_load"]).median() for line in lines]
    if is_rate and np.isfinite(rates).any():
        rows = np.repeat(np.arange(len(lines)), 2) + np.tile([-0.5, 0.5], len(lines))
        entries += axes.plot(np.repeat(rates, 2), rows, color=BLACK, label=r"$\eta = 2/\lambda_0$")
    ticks = range(0, len(lines), math.ceil(len(lines) / _MOST_TICKS))
    axes.set_yticks(ticks, [lines[row].tick for row in ticks])
    axes.set(xlim=(edges[0], edges[-1]), ylim=(-0.5, len(lines) - 0.5))
    axes.grid(False)
    return entries


def _edges(values: np.ndarray, is_log: bool) -> np.ndarray:
    points = np.log(values) if is_log else values
    gaps = np.diff(points) if len(points) > 1 else np.ones(1)
    edges = np.append(
        points - np.append(gaps[0], gaps)[: len(points)] / 2, points[-1] + gaps[-1] / 2
    )
    return np.exp(edges) if is_log else edges


def set_up_x(axes: Axes, values: pd.Series, is_log: bool) -> None:
    points = np.unique(values.to_numpy(float))
    edges = _edges(points, is_log)
    axes.set(xscale="log" if is_log else "linear", xlim=(edges[0], edges[-1]))
    if is_log and points[-1] < 30 * points[0]:  # where there may be no power of ten to label
        ticks = points[:: math.ceil(len(points) / 4)]
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())


def marks(grid: list[Axes]) -> Iterator[Artist]:
    drawn = {line.get_label() for axes in grid for line in axes.lines}
    for marker, label in (("x", "ruined"), ("+", "some seeds ruined")):
        if marker in drawn:
            yield Line2D([], [], marker=marker, color=BLACK, ls="", markersize=4, label=label)
