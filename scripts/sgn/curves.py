"""Means over seeds with their standard errors, as the SGN figures draw them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from effsharp.pipeline.reporting.statistics import log_slope

BAND = "mean ± standard error over seeds"


def with_slope(label: str, frame: pd.DataFrame, x: str, y: str) -> str:
    slope = log_slope(frame, x, y)
    return label if np.isnan(slope) else f"{label} (slope {slope:+.2f})".replace("-", "−")


class Curves:
    """Draws curves, and collects their numbers for the figure's CSV."""

    def __init__(self) -> None:
        self._frames: list[pd.DataFrame] = []

    def draw(
        self, axes: Axes, frame: pd.DataFrame, x: str, y: str, label: str, **style: Any
    ) -> None:
        """Set the axes' title and scales first."""
        groups = frame.groupby(x)[y]
        curve = pd.DataFrame(
            {
                "mean": groups.agg(lambda v: v.mean(skipna=False)),
                "error": groups.sem(),
                "runs": groups.size(),
            }
        )
        mean, error = curve["mean"], curve["error"].fillna(0)
        if axes.get_yscale() == "log":
            mean = mean.where(mean > 0)
        (line,) = axes.plot(curve.index, mean, label=label, **style)
        axes.fill_between(
            curve.index, mean - error, mean + error, color=line.get_color(), alpha=0.18, linewidth=0
        )
        if "marker" in style:
            axes.set_xticks(curve.index, [f"{value:g}" for value in curve.index])
            axes.set_xticks([], minor=True)
        names = {"panel": axes.get_title("left"), "series": label, "against": x, "quantity": y}
        self._frames.append(curve.reset_index(names="x").assign(**names))

    def data(self) -> pd.DataFrame:
        columns = ["panel", "series", "against", "quantity", "x", "mean", "error", "runs"]
        return pd.concat(self._frames)[columns]
