"""The columns of a table as numbers and labels."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from effsharp.errors import InputError
from effsharp.experiments.own.arrays import MISSING, number_labels
from effsharp.experiments.own.numerals import OTHER, Mark, parse
from effsharp.experiments.own.table import Table

# Cells of these characters alone mean to Python what they mean to `parse`, and are read faster.
_PLAIN = re.compile(r"[-+.0-9eE]*")
_TRUTH = {"true": 1.0, "false": 0.0}


def decimal_mark(table: Table, columns: Sequence[int]) -> Mark:
    """The mark of the first number that can be read in one way only."""
    doubtful = None
    kinds = table.cells.dtypes.tolist()
    texts = [column for column in columns if not is_numeric_dtype(kinds[column])]
    rows = zip(table.cells.index, table.cells[texts].to_numpy(object), strict=True)
    for row, cells in rows if texts else ():
        for column, cell in zip(texts, map(str, cells), strict=True):
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in OTHER if parse(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            # Between commas and in typed files, a point is the standard's decimal mark.
            if marks and not (table.delimiter in (",", None) and "." in cell):
                doubtful = doubtful or (table.place(row, column), cell)
    if doubtful:
        place, cell = doubtful
        readings = " or ".join(f"{parse(cell, mark):g}" for mark in OTHER)
        raise InputError(
            f'{place}: {cell} may be {readings}. Set `decimal: "."` or `decimal: ","`.'
        )
    return "."


def read_numbers(table: Table, column: int, mark: Mark, is_target: bool) -> np.ndarray:
    cells = table.cells[column]
    if (values := _at_once(cells, mark)) is None:
        codes, texts, place = _distinct(table, column)
        numbers = np.array([_TRUTH.get(t.casefold(), parse(t, mark)) for t in texts], float)
        if not np.isin(numbers[np.isfinite(numbers)], (0, 1)).all():
            for index in (i for i, text in enumerate(texts) if text.casefold() in _TRUTH):
                raise InputError(f"{place(index)}: {texts[index]} stands in a column of numbers.")
        values = numbers[codes]
    if not (is_finite := np.isfinite(values)).all():
        row = cells.index[is_finite.argmin()]
        fault = _fault(_text(cells[row]), mark, is_target)
        raise InputError(f"{table.place(row, column)}: {fault}")
    return values


def read_labels(
    table: Table, column: int, mark: Mark, is_target: bool
) -> tuple[np.ndarray, list[str]]:
    """Class numbers and names. Labels that are all numbers count by value, so 1 is 1.0."""
    codes, texts, place = _distinct(table, column)
    labels: Sequence[str | float] = texts
    for spelling in (mark, OTHER[mark]):
        values = [value for text in texts if (value := parse(text, spelling)) is not None]
        if len(values) == len(texts):
            if is_target or all(value.is_integer() for value in values):
                labels = values
            break
    numbers, names = number_labels(labels, place)
    return numbers[codes], names


def _distinct(table: Table, column: int) -> tuple[np.ndarray, list[str], Callable[[int], str]]:
    """Each cell's index among the distinct texts, those, and where each first stands."""
    try:
        codes, cells = pd.factorize(table.cells[column], use_na_sentinel=False)
    except TypeError:
        place = table.place(table.header_row, column)
        raise InputError(f"{place}: its cells are lists. Give each value a column.") from None

    def place_of(index: int) -> str:
        return table.place(table.cells.index[(codes == index).argmax()], column)

    return codes, list(map(_text, cells)), place_of


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _at_once(cells: pd.Series, mark: Mark) -> np.ndarray | None:
    if is_numeric_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    with suppress(TypeError, ValueError):  # some cell needs a closer look
        if mark == "." and _PLAIN.fullmatch("".join(texts := cells.to_numpy(object))):
            return texts.astype(float)
    return None


def _fault(cell: str, mark: Mark, is_target: bool) -> str:
    if cell.casefold() in MISSING:
        shown = f" ({cell!r})" if cell else ""
        return (
            f"the value is missing{shown}. Fill it in or delete the row; none is dropped for you."
        )
    if parse(cell, OTHER[mark]) is not None:
        return f"{cell} has the decimal mark {OTHER[mark]!r}, and the file's is {mark!r}."
    remedy = (
        "use `loss: cross_entropy` if the column holds class labels"
        if is_target
        else "list the column under `categorical` or `ignore`"
    )
    return (
        f"{cell[:60]!r} is not a finite number. Correct the cell, delete the row if it is no "
        f"example, or {remedy}."
    )
