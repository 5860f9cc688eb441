"""Loss curves with the probes' values beside them, and the panels that show both."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.figures import (
    BLACK,
    GREY,
    S_EFF,
    SHARPNESS,
    draw_seeds,
    loss_axes,
    over_seeds,
)
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import text

# Every method that gets here has solved the problem, and further decades flatten the rest.
LOSS_FLOOR = 1e-12
_PROBES = {"sharpness": "sharpness", "s_eff": "effective_sharpness", "accuracy": "accuracy"}
_AXES: dict[str, dict[str, Any]] = {
    "sharpness": {"title": "Raw sharpness", "ylabel": SHARPNESS, "yscale": "log"},
    "s_eff": {"title": "Effective sharpness, the method's own P", "ylabel": S_EFF, "yscale": "log"},
    "accuracy": {"title": "Test accuracy", "ylabel": "fraction correct"},
}


def curves_with(results: Results, experiment: str, *columns: str, **where: Any) -> pd.DataFrame:
    """The loss at each step, with these columns and `COLUMN_converged` where they were measured."""
    data = results.curves(experiment, **where)
    for column in columns:
        probe = results.curves(experiment, _PROBES[column], **where)
        probe = probe.rename(columns={"converged": f"{column}_converged"})
        kept = probe.filter(["run", "step", column, f"{column}_converged"])
        data = data.merge(kept, on=["run", "step"], how="left")
    return data


def draw_panels(
    panels: list[Axes],
    columns: list[str],
    lines: list[tuple[pd.DataFrame, dict[str, Any]]],
    letters: str = "abcd",
) -> dict[str, Axes]:
    """One panel per column and, in each, one line per pair of records and style."""
    for letter, axes, column in zip(letters, panels, columns, strict=False):
        if column == "loss":
            loss_axes(axes, f"({letter}) Loss", pd.concat(records for records, _ in lines))
        else:
            axes.set(
                **_AXES[column] | {"title": f"({letter}) {_AXES[column]['title']}"}, xlabel="step"
            )
        for records, style in lines:
            if column in records and records[column].notna().any():
                draw_seeds(axes, records, column, **style)
        if column == "loss":
            cut_losses(axes, pd.concat(records["loss"] for records, _ in lines))
    return dict(zip(columns, panels, strict=True))


def draw_threshold(axes: Axes, records: pd.DataFrame) -> None:
    for lr in records["lr"].unique():
        axes.axhline(2 / lr, color=BLACK, linestyle="--", linewidth=0.9, label=f"2/η = {2 / lr:g}")


def cut_losses(axes: Axes, losses: pd.Series, side: str = "left") -> None:
    """If any loss lies below the floor, end the axis there and say so. Call it after drawing."""
    if not losses.min() < LOSS_FLOOR < losses.max():
        return
    top = axes.get_ylim()[1]
    if axes.get_autoscaley_on():  # its margin was a share of all the decades
        top = 5 * losses[np.isfinite(losses)].max()
    axes.set_ylim(LOSS_FLOOR, top)
    corner_note(axes, f"axis cut at {text(LOSS_FLOOR)}:\ncurves go on below", side)


def corner_note(axes: Axes, note: str, side: str = "left") -> None:
    x = 0.02 if side == "left" else 0.98
    axes.text(x, 0.02, note, ha=side, fontsize="small", style="italic", transform=axes.transAxes)


def draw_final_losses(axes: Axes, x: ArrayLike, runs: pd.DataFrame, color: Any) -> None:
    """A dot per run. Those beyond the axes' limits, which must be settled, stand on their edges."""
    low, high = axes.get_ylim()
    losses, diverged = runs["loss"].to_numpy(), runs["status"].eq("diverged").to_numpy()
    heights = np.where(diverged, high, losses.clip(low, high))
    kinds = [
        (~diverged & (losses >= low), "o", ""),
        (~diverged & (losses < low), "v", f"a seed below {text(low)}"),
        (diverged, "X", "a seed that diverged"),
    ]
    for shown, marker, label in kinds:
        if shown.any():
            style = {"color": color, "label": label, "markersize": 6 if label else 4}
            axes.plot(np.asarray(x)[shown], heights[shown], marker, clip_on=False, **style)


def shade_failures(axes: Axes) -> None:
    """For an upper bound over what it bounds. Call it after drawing."""
    low, high = axes.get_ylim()
    axes.axhline(1, color=BLACK, linewidth=0.9, zorder=1)
    style: dict[str, Any] = {"color": GREY, "alpha": 0.12, "linewidth": 0, "zorder": 0}
    axes.axhspan(min(low, 1), 1, label="the bound fails", **style)
    axes.set_ylim(low, high)


def beside(records: pd.DataFrame, place: int, count: int, log: bool = False) -> pd.DataFrame:
    """The steps of one of `count` lines, moved by a hair so that their bars stand side by side."""
    steps = records["step"]
    shift = 0.009 * (place - (count - 1) / 2)
    if log:
        return records.assign(step=steps * (steps.max() / steps.min()) ** shift)
    return records.assign(step=steps + shift * (steps.max() - steps.min()))


def with_ranges(
    summary: pd.DataFrame, runs: pd.DataFrame, by: str, columns: list[str]
) -> pd.DataFrame:
    """The summary with `NAME_median`, `NAME_lowest` and `NAME_highest` of its runs."""
    for name in columns:
        summary = summary.join(over_seeds(runs, by, name).add_prefix(f"{name}_"), on=by)
    return summary
