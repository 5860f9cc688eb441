"""The blocks of a study's figure. Each has some panels over one legend."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from effsharp.experiments.specs.figure import FigureOptions, PanelOptions
from effsharp.experiments.specs.sweep import is_number, varied_settings
from effsharp.pipeline.reporting.figures import BLACK, UNCONVERGED, plain, shades
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import SETTING_COLORS
from scripts.studies import panels, phases, probe_panels, study, sweeps

Handles = tuple[list[Artist], list[Artist]]
"""The legend's entries for the settings, and for the marks."""


@dataclass(frozen=True)
class Block:
    title: str
    count: int
    draw: Callable[[list[Axes]], Handles]


def entry(method: str, setting: str) -> str:
    return ", ".join(filter(None, [method, setting]))


class Blocks:
    def __init__(self, results: Results, data: pd.DataFrame, options: FigureOptions) -> None:
        self._results, self._data, self._options = results, data, options
        entries = results.manifest[study.name_of(results)]
        self.settings = {(e["path"], e["method"]): varied_settings(e) for e in entries}
        self.probes = {label: p for e in entries for label, p in e["spec"]["probes"].items()}

    def text(self, given: str | None, default: str) -> str:
        return default if given is None else given if self._options.math else plain(given)

    def of_curves(self, chosen: dict[str, PanelOptions]) -> Iterator[Block]:
        """One for each case, or for each case and method if one would run out of colours."""
        for case, runs in self._data.groupby("case", sort=False) if chosen else ():
            is_crowded = runs.groupby(study.NAMES).ngroups > len(SETTING_COLORS)
            for _, own in runs.groupby("method" if is_crowded else "case", sort=False):
                yield Block(plain(str(case)), len(chosen), partial(self._curves, own, chosen))

    def of_sweep(self, axes: tuple[str, ...], chosen: dict[str, PanelOptions]) -> Iterator[Block]:
        """With two settings, one for each value of all the others. With one, for each case."""
        if not (axes and chosen):
            return
        ends = phases.ends(self._data, [*study.NAMES, "seed"], study.uses_whole_set(self._data))
        settings = [self.settings[key] for key in zip(ends["run"], ends["method"], strict=True)]
        values = [[own.get(axis) for own in settings] for axis in axes]
        rest = [{k: v for k, v in own.items() if k not in axes} for own in settings]
        cases, methods = study.names_apart(rest)
        ends = ends.assign(x=pd.Series(values[0], dtype=object), case=cases, setting=methods)
        ends = ends.assign(by=pd.Series(values[-1], dtype=object))[ends["x"].map(is_number)]
        keys = study.NAMES if len(axes) > 1 else ["case"]
        for _, runs in ends.astype({"x": float}).groupby(keys, sort=False):
            first = runs.iloc[0]
            method = self._name(first["method"], first["setting"]) if len(axes) > 1 else ""
            title = entry(plain(first["case"]), method)
            yield Block(title, len(chosen), partial(self._sweep, runs, axes, chosen))

    def _name(self, method: str, setting: str) -> str:
        labels = {key: self.text(text, "") for key, text in self._options.labels.items()}
        name, details = (plain(textwrap.shorten(t, 80, placeholder="…")) for t in (method, setting))
        return labels.get(entry(method, setting)) or entry(labels.get(method, name), details)

    def _curves(
        self, data: pd.DataFrame, chosen: dict[str, PanelOptions], grid: list[Axes]
    ) -> Handles:
        groups = [runs for _, runs in data.groupby(["method", "setting"], sort=False)]
        settings = []
        for runs, style in zip(groups, self._styles(groups), strict=False):
            label = self._name(runs["method"].iloc[0], runs["setting"].iloc[0]) + _fates(runs)
            settings.append(panels.Setting(runs, label, style))
        for axes, (panel, own) in zip(grid, chosen.items(), strict=True):
            if panel in panels.KINDS:
                self._over_steps(axes, panels.KINDS[panel], own, settings)
            else:
                probe_panels.draw(axes, self._results, panel, self.probes[panel], settings)
                _apply_range(axes, own)
            self._retitle(axes, own)
        return [Line2D([], [], label=s.label, **s.style) for s in settings], _marks(grid)

    def _styles(self, groups: list[pd.DataFrame]) -> list[dict[str, Any]]:
        """Shades in the order of the values, if one number alone tells three or more apart."""
        settings = [self.settings[runs["run"].iloc[0], runs["method"].iloc[0]] for runs in groups]
        varied = [k for k in settings[0] if len({repr(own.get(k)) for own in settings}) > 1]
        values = [own.get(varied[0]) for own in settings] if len(varied) == 1 else []
        if len(values) > 2 and all(map(is_number, values)) and not self._options.style:
            colors = shades(len(values))
            return [{"color": colors[sorted(values, key=sweeps.order).index(v)]} for v in values]
        return _categorical(len(groups))

    def _over_steps(
        self, axes: Axes, kind: panels.Kind, own: PanelOptions, settings: list[panels.Setting]
    ) -> None:
        x = self._options.x
        # On a log axis, a line from step 0 would lie flat at the next measurement.
        panels.draw(axes, kind, settings, own.scale, own.limits, first_step=int(x.scale == "log"))
        axes.set(title=kind.title, xlabel=self.text(x.label, "step"), ylabel=kind.label)
        last = max(setting.runs["step"].max() for setting in settings)
        if x.scale == "log":
            axes.set(xscale="log", xlim=x.limits or (1, max(last, 2)))
        else:
            axes.set_xlim(x.limits or (-0.02 * last, 1.02 * last))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))

    def _sweep(
        self,
        ends: pd.DataFrame,
        swept: tuple[str, ...],
        chosen: dict[str, PanelOptions],
        grid: list[Axes],
    ) -> Handles:
        lines, x, entries = self._lines(ends, swept), self._options.sweep, list[Artist]()
        is_log = ends["x"].min() > 0 and (
            x.scale == "log" if x.scale else sweeps.is_wide(ends["x"])
        )
        for axes, (panel, own) in zip(grid, chosen.items(), strict=True):
            sweeps.set_up_x(axes, ends["x"], is_log)
            if panel == "phases":
                entries = sweeps.draw_phases(axes, lines, is_log, swept[0] == "optimizer.lr")
                axes.set(title="Phases", ylabel=sweeps.word(swept[1]) if len(swept) > 1 else "")
            else:
                kind = panels.KINDS[panel.removeprefix("final_")]
                sweeps.draw_final(axes, kind, lines, own.scale)
                title = kind.title.split(":")[0].lower()
                axes.set(title=f"Final {title}", ylabel=kind.label, ylim=own.limits)
            axes.set(xlabel=self.text(x.label, sweeps.word(swept[0])), xlim=x.limits)
            self._retitle(axes, own)
        has_lines = set(chosen) != {"phases"}
        handles: list[Artist] = [Line2D([], [], label=e.label, **e.style) for e in lines]
        return handles * has_lines, [*_marks(grid), *sweeps.marks(grid), *entries]

    def _lines(self, ends: pd.DataFrame, swept: tuple[str, ...]) -> list[sweeps.Line]:
        if len(swept) == 1:
            groups = [runs for _, runs in ends.groupby(["method", "setting"], sort=False)]
            names = [self._name(r["method"].iloc[0], r["setting"].iloc[0]) for r in groups]
            return list(map(sweeps.Line, groups, names, names, _categorical(len(groups))))
        groups = [runs for _, runs in ends.groupby(ends["by"].map(repr), sort=False)]
        groups.sort(key=lambda runs: sweeps.order(runs["by"].iloc[0]))
        ticks = [sweeps.shown(runs["by"].iloc[0]) for runs in groups]
        styles = [{"color": color} for color in shades(len(groups))]
        if not ends["by"].map(is_number).any():
            styles = _categorical(len(groups))
        labels = [f"{sweeps.word(swept[1])} {tick}" for tick in ticks]
        return list(map(sweeps.Line, groups, labels, ticks, styles))

    def _retitle(self, axes: Axes, own: PanelOptions) -> None:
        # The padding is room for the cross of a diverged run.
        axes.set_title(
            self.text(own.title, axes.get_title(mpl.rcParams["axes.titlelocation"])), pad=6
        )
        axes.set_ylabel(self.text(own.label, axes.get_ylabel()))


def _categorical(count: int) -> list[dict[str, Any]]:
    styles = [{"color": "black"} | style for style in mpl.rcParams["axes.prop_cycle"]]
    return styles[:count] if count <= len(styles) else [{"color": c} for c in shades(count)]


def _apply_range(axes: Axes, own: PanelOptions) -> None:
    if own.scale:
        axes.set_yscale(own.scale)
    if own.limits:
        axes.set_ylim(own.limits)


def _fates(runs: pd.DataFrame) -> str:
    seeds, has_diverged = runs["seed"].nunique(), runs["status"] == "diverged"
    fates = {
        "blew up": runs["blew_up"],
        "ruined": runs["ruined"] & ~(has_diverged | runs["blew_up"]),
    }
    counts = {
        fate: runs.loc[rows, "seed"].nunique()
        for fate, rows in (fates | {"diverged": has_diverged}).items()
    }
    return "".join(
        f" ({count} of {seeds} {fate})" if seeds > 1 else f" ({fate})"
        for fate, count in counts.items()
        if count
    )


def _marks(grid: list[Axes]) -> list[Artist]:
    drawn = {line.get_label(): line for axes in grid for line in axes.lines}
    marks: list[Artist] = [panels.threshold_handle()] if panels.THRESHOLD in drawn else []
    if probe_panels.QUADRATIC in drawn:
        marks.append(Line2D([], [], color=BLACK, ls=":", label=probe_panels.QUADRATIC))
    return marks + ([drawn[UNCONVERGED]] if UNCONVERGED in drawn else [])
