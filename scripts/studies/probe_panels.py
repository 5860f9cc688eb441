"""The panels of spectra, of landscapes and of a user's own measurements."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from effsharp.pipeline.reporting.figures import BLACK, UNCONVERGED, plain
from effsharp.pipeline.reporting.results import Results
from effsharp.plotting.landscape import draw_plane
from effsharp.plotting.spectra import plot_density
from scripts.common.style import LINE_STYLES
from scripts.studies import panels

QUADRATIC = "quadratic model"
Series = list[tuple[pd.DataFrame, dict[str, Any]]]
"""For each setting, the rows of its runs and its style."""


def draw(
    axes: Axes, results: Results, label: str, probe: dict[str, Any], settings: list[panels.Setting]
) -> None:
    """It sets the title and the labels. Ruined runs are left out, unless all are ruined."""
    is_hopeless = all(setting.runs["ruined"].all() for setting in settings)
    series: Series = []
    for setting in settings:
        paths = setting.runs.loc[~setting.runs["ruined"] | is_hopeless, "run"].unique()
        tables = {p: results.table(p, label) for p in paths if label in results.file(p).records}
        if tables:
            series.append((pd.concat(tables, names=["run"]).reset_index("run"), setting.style))
    series = [(rows, style) for rows, style in series if len(_measured(rows))]
    axes.set_title(plain(label))
    if series:
        _DRAW[probe["name"]](axes, series, probe)
    else:
        panels.say_not_measured(axes, "")


def _measured(rows: pd.DataFrame) -> list[str]:
    columns = rows.columns.drop(["run", "step", "index", "converged"], errors="ignore")
    return [column for column in columns if rows[column].notna().any()]


def _latest(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.dropna(subset=_measured(rows), how="all")
    return rows[rows["step"] == rows["step"].max()]


def _when(series: Series) -> str:
    steps = {int(_latest(rows)["step"].iloc[0]) for rows, _ in series}
    return f"step {steps.pop()}" if len(steps) == 1 else "the end"


def _matrix(probe: dict[str, Any]) -> str:
    return r"$P^{-1}H$" if probe["preconditioned"] else "$H$"


def _density(axes: Axes, series: Series, probe: dict[str, Any]) -> None:
    """The mean over the seeds."""
    for rows, style in series:
        nodes, weights = _latest(rows)[["node", "weight"]].to_numpy().T
        plot_density(axes, nodes, weights / weights.sum(), _matrix(probe), **style)
    axes.set_title(f"Spectrum at {_when(series)}")


def _eigenvalues(axes: Axes, series: Series, probe: dict[str, Any]) -> None:
    """Against the step, or against the rank if they were measured once."""
    is_once = all(rows["step"].nunique() == 1 for rows, _ in series)
    for rows, style in series:
        rows = rows.dropna(subset="eigenvalue")
        median = rows.groupby(["rank", "step"])["eigenvalue"].median()
        ranks = median.index.get_level_values("rank").to_numpy()
        for _, own in median.groupby(np.sign(ranks) if is_once else ranks):
            x = own.index.get_level_values("rank" if is_once else "step")
            look: dict[str, Any] = {"marker": "o" if len(own) < 12 else "", "ms": 2.5, **style}
            axes.plot(x, own, **look)
        if len(loose := rows[~rows["converged"].astype(bool)]):
            ring: dict[str, Any] = {"color": BLACK, "fillstyle": "none", "label": UNCONVERGED}
            axes.plot(loose["rank" if is_once else "step"], loose["eigenvalue"], "o", **ring)
    title = f"Eigenvalues at {_when(series)}" if is_once else "Outermost eigenvalues"
    axes.set(title=title, xlabel="rank" if is_once else "step", ylabel=f"of {_matrix(probe)}")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))


def _landscape(axes: Axes, series: Series, probe: dict[str, Any]) -> None:
    """Of each setting's first seed: the plane if there is one setting, or else cuts."""
    is_random = probe["directions"] == "random"
    names = [f"{'random direction' if is_random else 'eigenvector'} {number}" for number in "12"]
    axes.set_title(f"Landscape at {_when(series)}")
    models = []
    for rows, style in series:
        rows = _latest(rows)
        grid = rows[rows["run"] == rows["run"].iloc[0]].set_index(["a", "b"])
        losses, model = (grid[column].unstack() for column in ("loss", "quadratic"))
        if len(series) == 1 and losses.shape[1] > 1:
            shown = None if model.isna().any(axis=None) else model.to_numpy()
            draw_plane(axes, losses.index.to_numpy(), losses.to_numpy(), shown, names)
            return
        axes.plot(losses.iloc[:, losses.shape[1] // 2], **style)
        models.append((model.iloc[:, losses.shape[1] // 2], style["color"]))
    axes.set(xlabel=f"along {names[0]}", ylabel="loss", ylim=axes.get_ylim())
    for cut, color in models:
        axes.plot(cut, ":", color=color, linewidth=0.8, label=QUADRATIC)


def _own(axes: Axes, series: Series, _: dict[str, Any]) -> None:
    """Medians over the seeds: of numbers against the step, or of the latest curves."""
    is_curve = any("index" in rows for rows, _ in series)
    columns = list(dict.fromkeys(column for rows, _ in series for column in _measured(rows)))
    if is_curve:  # the numbers beside a curve stand in each of its rows
        spans = pd.concat(rows for rows, _ in series).groupby(["run", "step"]).nunique().max()
        columns = [column for column in columns if spans[column] > 1] or columns
    count, columns = len(columns), columns[: len(LINE_STYLES)]
    for rows, style in series:
        rows = _latest(rows) if is_curve else rows
        for index, column in enumerate(columns):
            if column in rows and (x := "index" if is_curve else "step") in rows:
                median = rows.groupby(x)[column].median()
                marker = "o" if len(median) < 4 else ""
                axes.plot(median, marker=marker, color=style["color"], ls=LINE_STYLES[index])
    if len(columns) > 1:
        keys = [axes.plot([], [], BLACK, ls=dashes)[0] for dashes in LINE_STYLES[: len(columns)]]
        cut = f"{len(columns)} of {count}" if len(columns) < count else None
        axes.legend(keys, [f" {plain(column)}" for column in columns], title=cut)
    xlabel = f"index, at {_when(series)}" if is_curve else "step"
    axes.set(xlabel=xlabel, ylabel=plain(columns[0]) if len(columns) == 1 else "")


_DRAW: dict[str, Callable[[Axes, Series, dict[str, Any]], None]] = {
    "density": _density,
    "eigenvalues": _eigenvalues,
    "landscape": _landscape,
    "factory": _own,
}
