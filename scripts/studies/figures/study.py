"""A user's study: the loss, the sharpness, and each method's rate over its largest stable one."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from effsharp.errors import InputError
from effsharp.reporting.figures import (
    BLACK,
    GREY,
    SHARPNESS,
    UNCONVERGED,
    Plot,
    draw_seeds,
    loss_axes,
    panels,
    plain,
    shades,
)
from effsharp.reporting.results import Results
from scripts.common.style import SETTING_COLORS
from scripts.studies import study

MAX_ROWS = 40
MAX_LEGEND_ENTRIES = 12
_PANELS = {
    "sharpness": ("Sharpness", SHARPNESS, "sharpness"),
    "load": ("Stability: 1 is the edge", r"$\eta\,/\,\eta_{\max}$", "effective_sharpness"),
    "accuracy": ("Test accuracy", "fraction correct", "accuracy"),
}


def build(results: Results) -> Plot:
    data, name = study.curves(results), study.name_of(results)
    rows = list(_rows(data))
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"The figure of {name} would have {len(rows)} rows of panels, and the limit is "
            f"{MAX_ROWS}. Split the experiment; paper_tables/{name}.md has no such limit."
        )
    columns = ["sharpness", "load", *(["accuracy"] if "accuracy" in data else [])]
    width = 1 + len(columns)
    source = textwrap.shorten(f"Data: {study.sources(results)}", 170, placeholder=" …")
    source = "\n".join(filter(None, [source, study.caveat(results)]))
    bands = " (mean ± s.d. over seeds)" if data["seed"].nunique() > 1 else ""
    figure, grid = panels(f"{plain(name)}{bands}\n{plain(source)}", width, len(rows))
    figure.set_figwidth(figure.get_figwidth() + 2)
    drawn = data.assign(load_converged=data.get("s_eff_converged", np.nan))
    for index, (title, members) in enumerate(rows):
        _draw_row(grid[index * width : (index + 1) * width], columns, drawn.loc[members], title)
    return Plot(figure, study.for_csv(data.drop(columns="run")))


def _rows(data: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """A row of panels per case, or per case and method if one would run out of colours."""
    for case, runs in data.groupby("case", sort=False):
        if runs.groupby(study.NAMES).ngroups <= len(SETTING_COLORS):
            yield str(case), runs.index
        else:
            yield from ((str(case), own.index) for _, own in runs.groupby("method", sort=False))


def _draw_row(row: list[Axes], columns: list[str], data: pd.DataFrame, case: str) -> None:
    settings = data.groupby(["method", "setting"], sort=False)
    colors = SETTING_COLORS if len(settings) <= len(SETTING_COLORS) else shades(len(settings))
    loss_axes(row[0], "Loss", data)
    for axes, column in zip(row[1:], columns, strict=True):
        _set_up(axes, column, data)
    handles = []
    for color, (names, runs) in zip(colors, settings, strict=False):
        label = plain(textwrap.shorten(", ".join(filter(None, names)), 60, placeholder="…"))  # type: ignore[arg-type]
        if blown := runs.loc[runs["blew_up"], "seed"].nunique():
            label += f" ({blown} of {runs['seed'].nunique()} blew up)"
        count = len(row[0].lines)
        draw_seeds(row[0], runs, "loss", label, color=color)
        handles.append(row[0].lines[count])
        for axes, column in zip(row[1:], columns, strict=True):
            if measured := runs.loc[runs[column].notna(), "step"].unique().tolist():
                marker = "o" if len(measured) < 4 else ""
                draw_seeds(
                    axes, runs[runs["step"].isin(measured)], column, "", color=color, marker=marker
                )
    for axes in row:
        axes.set_xlim(row[0].get_xlim())
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_title(axes.get_title("left"), pad=9)  # room for the cross of a diverged run
    positions = np.linspace(0, len(handles) - 1, min(len(handles), MAX_LEGEND_ENTRIES))
    shown = [handles[round(position)] for position in positions]
    thinned = f"{len(shown)} of {len(handles)} settings" if len(shown) < len(handles) else ""
    title = "\n".join(filter(None, [textwrap.fill(plain(case), 34), thinned]))
    shown += [line for axes in row for line in axes.lines if line.get_label() == UNCONVERGED][:1]
    labels = [str(handle.get_label()) for handle in shown]
    row[-1].legend(
        shown, labels, title=title, loc="upper left", bbox_to_anchor=(1.02, 1), alignment="left"
    )


def _set_up(axes: Axes, column: str, data: pd.DataFrame) -> None:
    title, label, probe = _PANELS[column]
    axes.set(title=title, xlabel="step", ylabel=label)
    values = data.loc[np.isfinite(data[column])]
    if values.empty:
        note = f"Not measured.\nAdd the probe {probe}."
        axes.text(0.5, 0.5, note, ha="center", color=GREY, transform=axes.transAxes)
        axes.set_yticks([])
        return
    if column == "accuracy":
        return
    # λ_max is signed, and a log axis would hide a negative one.
    if is_positive := (values[column] > 0).all():
        axes.set_yscale("log")
    if column == "load":
        axes.axhline(1, color=BLACK, linestyle="--", linewidth=0.9)
    if is_positive and (data["status"] == "diverged").any():
        settled = values.loc[
            (values["status"] == "finished") | (values["step"] == values["step"].min()), column
        ]
        axes.set_ylim(min(settled.min(), 1) / 3, max(settled.max(), 1) * 30)
