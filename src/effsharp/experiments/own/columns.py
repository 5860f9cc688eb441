"""The columns of a text table as numbers and labels."""

import math
import re
from array import array
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from effsharp.errors import InputError
from effsharp.experiments.own.arrays import MISSING, number_labels
from effsharp.experiments.own.delimited import Sheet
from effsharp.experiments.own.numerals import OTHER, Mark, parse

# Cells of these characters alone mean to Python what they mean to `parse`, and are read faster.
_PLAIN = re.compile(r"[-+.0-9]*")
_TRUTH = {"true": 1.0, "false": 0.0}


def decimal_mark(sheet: Sheet, columns: Sequence[int]) -> Mark:
    """The mark of the first number that can be read in one way only."""
    doubtful = None
    for row, cells in sheet.rows():
        for column in columns:
            cell = cells[column]
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in OTHER if parse(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            # Between commas, a point is the standard's decimal mark.
            if marks and not (sheet.delimiter == "," and "." in cell):
                doubtful = doubtful or (sheet.place(row, column), cell)
    if doubtful:
        place, cell = doubtful
        readings = " or ".join(f"{parse(cell, mark):g}" for mark in OTHER)
        raise InputError(
            f'{place}: {cell} may be {readings}. Set `decimal: "."` or `decimal: ","`.'
        )
    return "."


def read_numbers(
    sheet: Sheet, columns: Sequence[int], mark: Mark, targets: Sequence[int]
) -> np.ndarray:
    values, count, truths = array("d"), 0, set[int]()
    for row, cells in sheet.rows():
        count += 1
        chosen = [cells[column] for column in columns]
        if mark == "." and _PLAIN.fullmatch("".join(chosen)):
            with suppress(ValueError):
                if math.isfinite(sum(numbers := list(map(float, chosen)))):
                    values.extend(numbers)
                    continue
        for column, cell in zip(columns, chosen, strict=True):
            if (value := _TRUTH.get(cell.casefold())) is not None:
                truths.add(column)
            elif (value := parse(cell, mark)) is None:
                fault = _fault(cell, mark, column in targets)
                raise InputError(f"{sheet.place(row, column)}: {fault}")
            values.append(value)
    if not count:
        raise InputError(f"{sheet.path} has no rows below its header in row {sheet.header_row}.")
    table = np.frombuffer(values).reshape(count, len(columns))
    for column in truths:
        if not np.isin(table[:, columns.index(column)], (0, 1)).all():
            row, cell = next(
                (r, c[column]) for r, c in sheet.rows() if c[column].casefold() in _TRUTH
            )
            raise InputError(f"{sheet.place(row, column)}: {cell} stands in a column of numbers.")
    return table


def read_labels(
    sheet: Sheet, column: int, mark: Mark, is_target: bool
) -> tuple[np.ndarray, list[str]]:
    """Class numbers and names. Labels that are all numbers count by value, so 1 is 1.0."""
    rows, labels = zip(*((row, cells[column]) for row, cells in sheet.rows()), strict=True)

    def place(index: int) -> str:
        return sheet.place(rows[index], column)

    for spelling in (mark, OTHER[mark]):
        values = {text: v for text in set(labels) if (v := parse(text, spelling)) is not None}
        if len(values) == len(set(labels)):
            if not is_target and not all(value.is_integer() for value in values.values()):
                break
            return number_labels([values[text] for text in labels], place)
    return number_labels(labels, place)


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
