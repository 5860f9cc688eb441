"""A user's study: its results against the settings that it sweeps, and its curves."""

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
from matplotlib.rcsetup import cycler

from effsharp.errors import InputError
from effsharp.experiments.own.functions import load
from effsharp.experiments.own.paths import existing_file
from effsharp.experiments.specs.figure import (
    CURVE_PANELS,
    PROBES_WITH_PANELS,
    SWEEP_PANELS,
    FigureOptions,
    PanelOptions,
)
from effsharp.experiments.specs.sweep import is_number, sweep_axes
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.reporting.figures import Plot, plain
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import SETTING_COLORS
from scripts.studies import legend, study
from scripts.studies.blocks import Block, Blocks, entry

MAX_ROWS, _FEW_ROWS = 40, 2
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
    options, data = options or FigureOptions(), study.marked_curves(results)
    sheets = [_style_sheet(options.style)] if options.style else []
    with matplotlib.style.context([_STYLE, *sheets]):
        if options.script:
            figure = _from_script(options.script, data.drop(columns=["run", "is_plain"]), results)
        else:
            figure = _figure(results, data, options)
        style = {key: value for key, value in mpl.rcParams.items() if key != "backend"}
        return Plot(figure, study.for_csv(data), style)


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
        load_converged=data.get("load_converged", data.get("s_eff_converged", np.nan)),
        accuracy=data.get("accuracy", np.nan),
    )
    data["sharpness"] = data["sharpness"].fillna(data["s_eff"].where(data["is_plain"]))
    _require_known_labels(data, options)
    maker, name = Blocks(results, data, options), study.name_of(results)
    if len(blocks := _blocks(maker, data, options)) > MAX_ROWS:
        raise InputError(
            f"The figure of {name} would have {len(blocks)} rows of panels, and the limit is "
            f"{MAX_ROWS}. Split the experiment; paper_tables/{name}.md has no such limit."
        )
    across = max(int(options.width / _LEAST_PANEL_WIDTH), 1)
    lines = [math.ceil(block.count / across) for block in blocks]
    figure = Figure(figsize=(options.width, 1), layout="constrained")
    cells, heights = figure.add_gridspec(len(blocks), 1), []
    for index, (block, count) in enumerate(zip(blocks, lines, strict=True)):
        part = figure.add_subfigure(cells[index])
        handles = block.draw(_grid(part, block.count, count))
        _label_lowest(part.axes[: block.count], math.ceil(block.count / count))
        below = legend.add(part, handles, block.title, options.width)
        heights.append(count * options.panel_height + below)
    cells.set_height_ratios(heights)
    above = legend.add_title(figure, _title(results, data, options, maker), options.width)
    figure.set_figheight(sum(heights) + above)
    return figure


def _blocks(maker: Blocks, data: pd.DataFrame, options: FigureOptions) -> list[Block]:
    """Unless the panels are chosen, a sweep has its curves below it only if they are few."""
    chosen = options.panels or {}
    is_asked = bool(options.sweep.model_fields_set or chosen.keys() & {*SWEEP_PANELS})
    swept = sweep_axes([*maker.settings.values()], options.sweep, is_asked)
    if chosen:
        final = {name: own for name, own in chosen.items() if name in SWEEP_PANELS}
        others = {name: own for name, own in chosen.items() if name not in final}
        return [*maker.of_sweep(swept, final), *maker.of_curves(others)]
    kinds = list(_default_panels(data))
    final = {f"final_{name}": PanelOptions() for name in kinds if name != "stability"}
    final["phases" if len(swept) > 1 else "final_stability"] = PanelOptions()
    kinds += (k for k, p in maker.probes.items() if p["name"] in PROBES_WITH_PANELS[:-1])
    sweep = list(maker.of_sweep(swept, final))
    curves = list(maker.of_curves({name: PanelOptions() for name in kinds}))
    is_swept = all(is_number(own.get(a)) for own in maker.settings.values() for a in swept[:1])
    has_pictures = not {*kinds} <= {*CURVE_PANELS}
    is_enough = sweep and is_swept and not has_pictures and len(curves) > _FEW_ROWS
    return sweep if is_enough else sweep + curves


def _default_panels(data: pd.DataFrame) -> Iterator[str]:
    yield from ("loss", "sharpness")
    if data.loc[~data["is_plain"], "s_eff"].notna().any():
        yield "effective_sharpness"
    yield "stability"
    if data["accuracy"].notna().any():
        yield "accuracy"


def _title(
    results: Results, data: pd.DataFrame, options: FigureOptions, maker: Blocks
) -> list[str]:
    if options.title is not None:
        return [maker.text(options.title, "")]
    bands = " (median and range over seeds)" if data["seed"].nunique() > 1 else ""
    source = textwrap.shorten(f"Data: {study.sources(results)}", 240, placeholder=" …")
    return [plain(line) for line in (study.name_of(results) + bands, source, study.caveat(results))]


def _require_known_labels(data: pd.DataFrame, options: FigureOptions) -> None:
    pairs = data[["method", "setting"]].drop_duplicates().to_numpy()
    known = {text for method, setting in pairs for text in (method, entry(method, setting))}
    for key in options.labels.keys() - known:
        raise InputError(f"figure.labels: {unknown('method or entry', key, known)}")


def _grid(block: SubFigure, count: int, lines: int) -> list[Axes]:
    columns = math.ceil(count / lines)
    cells = block.add_gridspec(lines, columns)
    return [block.add_subplot(cells[divmod(index, columns)]) for index in range(count)]


def _label_lowest(grid: list[Axes], columns: int) -> None:
    """A panel leaves its label to the one below it, if that has the same."""
    for axes, below in zip(grid, grid[columns:], strict=False):
        if axes.get_xlabel() == below.get_xlabel():
            axes.set_xlabel("")
