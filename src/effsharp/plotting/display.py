"""How results show themselves: in print, and in a notebook. Matplotlib loads only when needed."""

import io
import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Pictured:
    """A notebook shows its `plot()`."""

    def plot(self) -> "Figure":
        raise NotImplementedError

    def _has_picture(self) -> bool:
        return True

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        picture = {"image/png": as_png(self.plot())} if self._has_picture() else {}
        return {"text/plain": repr(self), **picture}


class Tabulated:
    """A dataclass that prints as a table of its fields."""

    def __repr__(self) -> str:
        return aligned(vars(self).items())


class Entries(dict[str, Any]):
    """A dict that prints as a table, without what is not known."""

    def __repr__(self) -> str:
        return aligned(item for item in self.items() if item[1] == item[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)  # which `torch.load` accepts


def as_png(figure: "Figure", dpi: int = 100) -> bytes:
    """It closes the figure, which a notebook would otherwise show a second time."""
    from matplotlib import pyplot

    pyplot.close(figure)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=dpi)
    return picture.getvalue()


def with_error(value: float, error: float) -> str:
    """The digits that the error leaves, and six at most."""
    if not (value and 0 < error < math.inf and math.isfinite(value)):
        return f"{value:.6g} ± {error:.2g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
    return f"{float(f'{value:.{min(max(digits, 1), 6)}g}'):.6g} ± {float(f'{error:.2g}'):g}"


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if math.isnan(value) else f"{float(f'{value:.4g}'):g}"
    return "–" if value is None else str(value)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """A table in plain text."""
    cells = [list(map(cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
