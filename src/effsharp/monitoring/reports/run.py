"""What a monitor has seen, in words and on a page."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from effsharp.monitoring.signs.history import Row
from effsharp.plotting.display import cell, counted
from effsharp.plotting.page import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ("step", "state", "loss", "lr", "max_stable_lr", "suspect", "sharpness", "s_eff")
_MOST_ROWS = 500


def describe_run(rows: Sequence[Row], failure: str | None) -> list[str]:
    """Its state, its rate and its curvature, in a sentence each."""
    stopped = [f"The monitor has stopped: {failure}"] if failure else []
    if not rows:
        return stopped or ["The monitor has measured nothing yet."]
    return [_state(rows), _rate(rows[-1]), _curvature(rows), *stopped]


def run_page(
    rows: Sequence[Row],
    failure: str | None,
    plot: Callable[[], "Figure"],
    layers: Sequence[tuple[int, str, float]],
) -> Page:
    page = Page("A run under effsharp's monitor", describe_run(rows, failure))
    if not rows:
        return page
    page.add_section("The run", "Each point is one row, measured on the probe data.")
    page.add_figure(plot(), "The loss, the learning rate and the curvature against the step")
    if layers:
        last = layers[-1][0]
        page.add_section("Layers", f"Each layer's share of the top mode at step {last:,}.")
        page.add_shares({layer: share for step, layer, share in layers if step == last})
    shown = "All" if len(rows) <= _MOST_ROWS else f"The last {_MOST_ROWS} of"
    page.add_section("Rows", f"{shown} {counted(len(rows), 'row')}, with the latest first.")
    page.add_table(_COLUMNS, ([row[c] for c in _COLUMNS] for row in rows[: -_MOST_ROWS - 1 : -1]))
    return page


def _state(rows: Sequence[Row]) -> str:
    first, last = rows[0], rows[-1]
    state = last["state"] if isinstance(last["state"], str) else "in an unknown state"
    text = f"At step {last['step']:,} the run is {state}, with a probe loss of {last['loss']:.4g}"
    if len(rows) > 1:
        text += f" against {first['loss']:.4g} at step {first['step']:,}"
    if unwell := [row for row in rows[:-1] if row["state"] in ("spiking", "ruined")]:
        text += f"; it was first {unwell[0]['state']} at step {unwell[0]['step']:,}"
    return text + "."


def _rate(row: Row) -> str:
    if math.isfinite(limit := row["max_stable_lr"]):
        return f"Its rate is {cell(row['lr'])}, and about {limit:.2g} would ruin it."
    if row["state"] in ("spiking", "ruined") and isinstance(row["suspect"], str):
        return f"Its rate is {cell(row['lr'])}, and the layer to suspect is {row['suspect']}."
    return f"Its rate is {cell(row['lr'])}, and the rate that would ruin it is not known."


def _curvature(rows: Sequence[Row]) -> str:
    for row in reversed(rows):
        doubt = "" if row["converged"] else ", though the solve did not converge"
        if row["threshold"] > 0 and math.isfinite(row["s_eff"]):
            return (
                f"At step {row['step']:,} the effective sharpness is {cell(row['s_eff'])}, and "
                f"full-batch steps diverge above {cell(row['threshold'])}{doubt}."
            )
        if math.isfinite(row["sharpness"]):
            return f"At step {row['step']:,} the sharpness is {cell(row['sharpness'])}{doubt}."
    return "No eigenvalue has been measured."
