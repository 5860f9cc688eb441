"""Loss curves with the probes' values beside them, and the panels that show both."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from effsharp.reporting.figures import BLACK, S_EFF, SHARPNESS, draw_seeds, loss_axes
from effsharp.reporting.results import Results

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
    panels: list[Axes], columns: list[str], lines: list[tuple[pd.DataFrame, dict[str, Any]]]
) -> dict[str, Axes]:
    """One panel per column and, in each, one line per pair of records and style."""
    for letter, axes, column in zip("abcd", panels, columns, strict=False):
        if column == "loss":
            loss_axes(axes, f"({letter}) Loss", pd.concat(records for records, _ in lines))
        else:
            axes.set(
                **_AXES[column] | {"title": f"({letter}) {_AXES[column]['title']}"}, xlabel="step"
            )
        for records, style in lines:
            if column in records and records[column].notna().any():
                draw_seeds(axes, records, column, **style)
    return dict(zip(columns, panels, strict=True))


def draw_threshold(axes: Axes, records: pd.DataFrame) -> None:
    for lr in records["lr"].unique():
        axes.axhline(2 / lr, color=BLACK, linestyle="--", linewidth=0.9, label=f"2/η = {2 / lr:g}")
