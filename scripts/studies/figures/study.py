"""A user's study: the loss, the sharpness, and each method's rate over its largest stable one."""

import inspect
import logging
import math
import sys
import textwrap
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from effsharp.errors import InputError
from effsharp.experiments.own.functions import load
from effsharp.experiments.own.paths import existing_file
from effsharp.experiments.specs.figure import FigureOptions, Panel, PanelOptions
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.reporting.figures import UNCONVERGED, Plot, plain, shades
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import SETTING_COLORS
from scripts.studies import legend, panels, study

MAX_ROWS = 40
_LEAST_PANEL_WIDTH = 2.1
# For print at the figure's own size.
_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 8,
    "legend.fontsize": 7.5,
    "legend.title_fontsize": 7.5,
    "lines.linewidth": 1.1,
    "savefig.dpi": 200,
    "axes.prop_cycle": cycler(color=SETTING_COLORS),
}


def build(results: Results, options: FigureOptions | None = None) -> Plot:
    options, data = options or FigureOptions(), study.curves(results)
    sheets = [_style_sheet(options.style)] if options.style else []
    with matplotlib.style.context([_STYLE, *sheets]):
        if options.script:
            figure = _from_script(options.script, data.drop(columns="run"), results)
        else:
            figure = _figure(results, data, options)
        style = {key: value for key, value in mpl.rcParams.items() if key != "backend"}
        return Plot(figure, study.for_csv(data.drop(columns="run")), style)


def _style_sheet(path: str) -> dict[Any, Any]:
    """Matplotlib only logs the lines that it cannot use, where nobody would see them."""
    logger, faults = logging.getLogger("matplotlib"), BufferingHandler(sys.maxsize)
    logger.addHandler(faults)
    try:
        sheet = mpl.rc_params_from_file(existing_file(path), use_default_template=False)
    finally:
        logger.removeHandler(faults)
    if faults.buffer:
        raise InputError(f"figure.style: {faults.buffer[0].getMessage().strip().splitlines()[0]}")
    return dict(sheet)


def _from_script(script: str, curves: pd.DataFrame, results: Results) -> Figure:
    draw = load(script)
    extra = {"results": results} if "results" in inspect.signature(draw).parameters else {}
    if not isinstance(figure := draw(curves, **extra), Figure):
        raise InputError(f"{script} must return a Matplotlib Figure, not {type(figure).__name__}.")
    return figure


def _figure(results: Results, data: pd.DataFrame, options: FigureOptions) -> Figure:
    data = data.assign(
        is_plain=study.unpreconditioned(results, data),
        load_converged=data.get("s_eff_converged", np.nan),
        accuracy=data.get("accuracy", np.nan),
    )
    data["sharpness"] = data["sharpness"].fillna(data["s_eff"].where(data["is_plain"]))
    _require_known_labels(data, options)
    rows, name = list(_rows(data)), study.name_of(results)
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"The figure of {name} would have {len(rows)} rows of panels, and the limit is "
            f"{MAX_ROWS}. Split the experiment; paper_tables/{name}.md has no such limit."
        )
    chosen = options.panels or {panel: PanelOptions() for panel in _default_panels(data)}
    lines = math.ceil(len(chosen) / max(int(options.width / _LEAST_PANEL_WIDTH), 1))
    figure = Figure(figsize=(options.width, 1), layout="constrained")
    blocks = figure.subfigures(len(rows), squeeze=False)[:, 0]
    heights = []
    for block, (case, members) in zip(blocks, rows, strict=True):
        settings = list(_settings(data.loc[members], options))
        grid = _grid(block, len(chosen), lines)
        for axes, (panel, own) in zip(grid, chosen.items(), strict=True):
            _draw_panel(axes, panel, own, settings, options)
        for axes in grid[: -math.ceil(len(chosen) / lines)]:
            axes.set_xlabel("")
        below = legend.add(block, _handles(settings, grid), plain(case), options.width)
        heights.append(lines * options.panel_height + below)
    above = legend.add_title(figure, _title(results, data, options), options.width)
    figure.set_figheight(len(rows) * max(heights) + above)
    return figure


def _default_panels(data: pd.DataFrame) -> Iterator[Panel]:
    yield from ("loss", "sharpness")
    if data.loc[~data["is_plain"], "s_eff"].notna().any():
        yield "effective_sharpness"
    yield "stability"
    if data["accuracy"].notna().any():
        yield "accuracy"


def _text(text: str, options: FigureOptions) -> str:
    return text if options.math else plain(text)


def _title(results: Results, data: pd.DataFrame, options: FigureOptions) -> list[str]:
    if options.title is not None:
        return [_text(options.title, options)]
    bands = " (median and range over seeds)" if data["seed"].nunique() > 1 else ""
    source = textwrap.shorten(f"Data: {study.sources(results)}", 240, placeholder=" …")
    return [plain(line) for line in (study.name_of(results) + bands, source, study.caveat(results))]


def _rows(data: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """A row of panels per case, or per case and method if one would run out of colours."""
    for case, runs in data.groupby("case", sort=False):
        if runs.groupby(study.NAMES).ngroups <= len(SETTING_COLORS):
            yield str(case), runs.index
        else:
            yield from ((str(case), own.index) for _, own in runs.groupby("method", sort=False))


def _entry(method: str, setting: str) -> str:
    return ", ".join(filter(None, [method, setting]))


def _require_known_labels(data: pd.DataFrame, options: FigureOptions) -> None:
    pairs = data[["method", "setting"]].drop_duplicates().to_numpy()
    known = {text for method, setting in pairs for text in (method, _entry(method, setting))}
    for key in options.labels.keys() - known:
        raise InputError(f"figure.labels: {unknown('method or entry', key, known)}")


def _settings(data: pd.DataFrame, options: FigureOptions) -> Iterator[panels.Setting]:
    groups = data.groupby(["method", "setting"], sort=False)
    styles = [{"color": "black"} | style for style in mpl.rcParams["axes.prop_cycle"]]
    if len(groups) > len(styles):
        styles = [{"color": color} for color in shades(len(groups))]
    labels = {key: _text(text, options) for key, text in options.labels.items()}
    for style, (_, runs) in zip(styles, groups, strict=False):
        method, setting = runs["method"].iloc[0], runs["setting"].iloc[0]
        name, details = (plain(textwrap.shorten(t, 80, placeholder="…")) for t in (method, setting))
        label = labels.get(_entry(method, setting)) or _entry(labels.get(method, name), details)
        seeds = runs["seed"].nunique()
        for fate, rows in (
            ("blew up", runs["blew_up"]),
            ("diverged", runs["status"] == "diverged"),
        ):
            if count := runs.loc[rows, "seed"].nunique():
                label += f" ({count} of {seeds} {fate})" if seeds > 1 else f" ({fate})"
        yield panels.Setting(runs, label, style)


def _grid(block: SubFigure, count: int, lines: int) -> list[Axes]:
    columns = math.ceil(count / lines)
    cells = block.add_gridspec(lines, columns)
    return [block.add_subplot(cells[divmod(index, columns)]) for index in range(count)]


def _draw_panel(
    axes: Axes,
    panel: Panel,
    own: PanelOptions,
    settings: list[panels.Setting],
    options: FigureOptions,
) -> None:
    def text(given: str | None, default: str) -> str:
        return default if given is None else _text(given, options)

    kind, x = panels.KINDS[panel], options.x
    # On a log axis, a line from step 0 would lie flat at the next measurement.
    panels.draw(axes, kind, settings, own.scale, own.limits, first_step=int(x.scale == "log"))
    axes.set_title(text(own.title, kind.title), pad=6)  # room for the cross of a diverged run
    axes.set(xlabel=text(x.label, "step"), ylabel=text(own.label, kind.label))
    last = max(setting.runs["step"].max() for setting in settings)
    if x.scale == "log":
        axes.set(xscale="log", xlim=x.limits or (1, max(last, 2)))
    else:
        axes.set_xlim(x.limits or (-0.02 * last, 1.02 * last))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))


def _handles(settings: list[panels.Setting], grid: list[Axes]) -> tuple[list[Line2D], list[Line2D]]:
    """Those of the settings, and those of the marks that the panels show."""
    drawn = {line.get_label(): line for axes in grid for line in axes.lines}
    marks = [panels.threshold_handle()] if panels.THRESHOLD in drawn else []
    marks += [drawn[UNCONVERGED]] if UNCONVERGED in drawn else []
    return [Line2D([], [], label=s.label, **s.style) for s in settings], marks
