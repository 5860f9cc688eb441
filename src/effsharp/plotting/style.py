"""What all the library's figures share."""

from typing import Any, cast

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, VERMILION, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#CCCCCC"
BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
    "frameon": False,
    "fontsize": "small",
}


def canvas(ax: Axes | None, size: tuple[float, float] = (6.4, 3.4)) -> tuple[Figure, Axes]:
    """The given axes, or those of a new figure."""
    if ax is None:
        return pyplot.subplots(figsize=size, layout="constrained")
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, got {type(ax).__name__}")
    return cast(Figure, ax.figure.figure), ax


def literal(text: object) -> str:
    """Matplotlib reads what stands between dollars as mathematics."""
    return str(text).replace("$", r"\$")
