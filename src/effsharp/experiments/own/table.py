"""A user's table: its cells, and which of its rows is the header."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from effsharp.errors import InputError
from effsharp.experiments.own.numerals import is_number
from effsharp.experiments.specs.validation import unknown

ROWS_SEARCHED = 100


def column_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, hyphens and underscores.

    NumPy puts "# " before a header.
    """
    return re.sub(r"^# (?=\S)|[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    header_row: int
    names: list[str]
    cells: pd.DataFrame
    """Below the header. Rows have the file's numbers, and columns count from 0."""
    delimiter: str | None = None

    def place(self, row: int, column: int) -> str:
        name = self.names[column]
        return f"{self.path}, row {row}, column {repr(name) if name else column + 1}"

    def column(self, name: str) -> int:
        found = [i for i, own in enumerate(self.names) if own == name] or [
            i for i, own in enumerate(self.names) if column_key(own) == column_key(name)
        ]
        where = f"{self.path}, row {self.header_row}"
        if not found:
            raise InputError(f"{where}: {unknown('column', name, filter(None, self.names))}")
        if len(found) > 1:
            numbers = " and ".join(str(index + 1) for index in found)
            raise InputError(f"{where}: columns {numbers} are both called {name!r}. Rename one.")
        return found[0]


def under_header(path: Path, texts: pd.DataFrame, target: str) -> Table:
    """The header is the row that names `target`. Titles above it and blank rows are left out."""
    # As one block of objects, since a call for each column is slow on a wide table.
    stripped = np.frompyfunc(str.strip, 1, 1)(texts.to_numpy(object))
    texts = pd.DataFrame(stripped, texts.index, dtype=object)[(stripped != "").any(axis=1)]
    top = texts.head(ROWS_SEARCHED)
    rows = list(zip(top.index, map(_trimmed, top.to_numpy().tolist()), strict=True))
    merits = {
        index: _merit(cells, [below for _, below in rows[index + 1 :]], target)
        for index, (_, cells) in enumerate(rows)
        if len(cells) > 1
    }
    if not merits:
        raise InputError(
            f"{path} has no header of two or more columns. If they are not separated by commas, "
            "semicolons, tabs, bars or spaces, name the `delimiter`."
        )
    number, names = rows[index := max(merits, key=lambda index: merits[index])]
    table = Table(path, number, names, texts.iloc[index + 1 :])
    if _is_data(names, table.cells, target):
        raise InputError(
            f"{path} has no header: row {number} looks like the data below it. Add a first row "
            "that names the columns, with at least one name that is not a number."
        )
    table.column(target)
    for above, cells in rows[:index]:
        if len(cells) == len(names) and 2 * sum(map(is_number, cells)) >= len(cells):
            raise InputError(f"{path}, row {above}: data stands above the header in row {number}.")
    is_name = table.cells.to_numpy()[:, : len(names)] == np.array(names, object)
    for row in table.cells.index[is_name.all(axis=1)]:
        raise InputError(f"{path}, row {row}: the header is repeated.")
    return table


def _merit(cells: list[str], below: list[list[str]], target: str) -> tuple[bool, bool, bool, int]:
    """A title may name the target too, but then the header follows, or the data does not fit."""

    def names_target(row: list[str]) -> bool:
        return column_key(target) in map(column_key, set(row))

    def has_numbers(row: list[str]) -> bool:
        return any(map(is_number, row))

    # A label may equal the target's name too, but numbers then stand beside it or nowhere.
    is_followed = list(map(has_numbers, below[:2])) == [False, True] and names_target(below[0])
    fitting = sum(len(row) == len(cells) for row in below)
    return names_target(cells), not is_followed, not has_numbers(cells), fitting


def _is_data(names: list[str], cells: pd.DataFrame, target: str) -> bool:
    """Names may be rising whole numbers, as years are, if they stand out from the data."""
    if cells.empty:
        return False
    numbers = [is_number(name) for name in names]
    whole = [int(name) for name in names if name.isascii() and name.isdigit()]
    steps = set(np.diff(whole).tolist()) if len(whole) == sum(numbers) else set()
    if min(steps, default=0) > 0:
        below = cells.iloc[:ROWS_SEARCHED, np.flatnonzero(numbers)].to_numpy()
        has_fractions = any(not any(map(str.isdigit, column)) for column in below.T)
        if has_fractions or (len(steps) == 1 and len(whole) > 2):
            return False
    if all(is_number(name) or not name for name in names):
        return True
    # A label in the first row comes again below it, as the name of a column does not.
    labels = [i for i, name in enumerate(names) if name and not numbers[i]]
    recurs = [cells[i].eq(names[i]).any() for i in labels]
    is_repeated = (cells.iloc[:, : len(names)].to_numpy() == np.array(names, object)).all(1).any()
    is_alike = numbers == [is_number(cell) for cell in cells.iloc[0, : len(names)]]
    is_named = column_key(target) in map(column_key, names)
    if not any(numbers):
        return is_alike and all(recurs) and not (is_repeated and is_named)
    return is_alike and (all(recurs) or not is_named)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]
