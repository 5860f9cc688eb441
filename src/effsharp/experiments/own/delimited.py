"""The header and the rows of a text table, however a spreadsheet saved it."""

import csv
import io
import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from effsharp.errors import InputError
from effsharp.experiments.own.numerals import is_number
from effsharp.experiments.own.row_numbers import is_identifier
from effsharp.experiments.specs.validation import unknown

DELIMITERS = (",", ";", "\t", "|")
_ROWS_SEARCHED, _ROWS_COMPARED = 100, 20

Row = tuple[int, list[str]]
"""The line of the file that a row starts on, and its cells without surrounding space."""


def column_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Sheet:
    path: Path
    text: str
    delimiter: str
    header_row: int
    names: list[str]
    lengths: set[int]
    """How many cells a row may have: some programs end each line with empty ones."""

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

    def rows(self) -> Iterator[Row]:
        """The rows below the header that are not blank."""
        width = len(self.names)
        for number, cells in _rows(self.path, self.text, self.delimiter, width):
            if number <= self.header_row:
                continue
            # One cell too few or too many shifts the others into the wrong columns.
            if len(cells) < width:
                raise InputError(
                    f"{self.place(number, len(cells))}: the value is missing, as the row has only "
                    f"{len(cells)} of {width} cells."
                )
            if any(cells[width:]) or len(cells) not in self.lengths:
                raise InputError(
                    f"{self.path}, row {number}, column {len(cells)}: the header has only "
                    f"{width} columns. A cell that holds {self.delimiter!r} needs quotes, and so "
                    "do row names that have no cell in the header."
                )
            if cells[:width] == self.names:
                raise InputError(f"{self.path}, row {number}: the header is repeated.")
            yield number, cells[:width]


def read_sheet(
    path: Path, content: bytes, target: str, delimiter: str | None, encoding: str | None
) -> Sheet:
    """The header is the row that names `target`, under the delimiter that fits the rows best."""
    text = _decode(path, content, encoding)
    readings = {d: _first_rows(path, text, d) for d in ([delimiter] if delimiter else DELIMITERS)}
    candidates = _candidates(readings, target)
    # Titles and labels have spaces too, so a space separates only where nothing else does.
    if not delimiter and not any(merit[0] for merit, *_ in candidates):
        with suppress(InputError):
            readings[" "] = _first_rows(path, text, " ")
            spaced = _candidates({" ": readings[" "]}, target)
            candidates += [
                c for c in spaced if not candidates or (c[0][0] and _fits(readings[" "][c[2] :]))
            ]
    if not candidates:
        raise InputError(
            f"{path} has no header of two or more columns. If they are not separated by commas, "
            "semicolons, tabs, bars or spaces, name the `delimiter`."
        )
    _, delimiter, index = max(candidates, key=lambda candidate: candidate[0])
    number, cells = readings[delimiter][index]
    first_rows = readings[delimiter][index + 1 :]
    if _has_row_names(text, delimiter, cells, first_rows):
        cells = ["", *cells]
    below = [len(row) for _, row in first_rows]
    lengths = {_width(cells), len(cells), *(statistics.multimode(below)[:1])}
    sheet = Sheet(path, text, delimiter, number, cells[: _width(cells)], lengths)
    sheet.column(target)
    for above, cells in readings[delimiter][:index]:
        if _width(cells) == len(sheet.names) and 2 * sum(map(is_number, cells)) >= _width(cells):
            raise InputError(f"{path}, row {above}: data stands above the header in row {number}.")
    return sheet


def _candidates(
    readings: dict[str, list[Row]], target: str
) -> list[tuple[tuple[bool, bool, bool, float], str, int]]:
    return [
        (_merit(cells, rows[index + 1 :], target), delimiter, index)
        for delimiter, rows in readings.items()
        for index, (_, cells) in enumerate(rows)
        if _width(cells) > 1
    ]


def _fits(rows: list[Row]) -> bool:
    """Whether the second row is as wide as the first, but for a row name."""
    return len(rows) > 1 and _width(rows[1][1]) - _width(rows[0][1]) in (0, 1)


def _has_row_names(text: str, delimiter: str, header: list[str], rows: list[Row]) -> bool:
    """R's `write.table` gives its row names no cell in the header.

    A decimal comma or a lost name in the header leaves a cell over too. So the header and the names
    must be quoted, and no number, as R does. Or the names count from 1, under no name for them.
    """
    if not rows or statistics.mode(_width(cells) for _, cells in rows) != len(header) + 1:
        return False
    names = [cells[0] for _, cells in rows]
    *above, line = itertools.islice(io.StringIO(text, newline=""), rows[0][0])
    numbers = [cell for cell in rows[0][1][1:] if is_number(cell)]
    if line.startswith(f'"{names[0]}"{delimiter}'):
        is_quoted = delimiter.join(f'"{name}"' for name in header) in "".join(above)
        has_bare = any(cell in line.rstrip().split(delimiter) for cell in numbers)
        return is_quoted and (has_bare or not numbers) and len(set(names)) == len(names)
    counts = len(rows) > 2 and names == [str(n + 1) for n in range(len(rows))]
    return counts and delimiter != "," and not is_identifier(header[0])


def _decode(path: Path, content: bytes, encoding: str | None) -> str:
    names = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    # With one encoding named, no text is too odd to be taken.
    found = from_bytes(content, cp_isolation=names, threshold=10 if encoding else 0.2)
    if (text := found.best()) is None or "\0" in str(text):
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as CSV "
            "in UTF-8, or name its `encoding`."
        )
    return str(text)


def _merit(cells: list[str], below: list[Row], target: str) -> tuple[bool, bool, bool, float]:
    """A title may name the target too, but then the header follows, or the data does not fit."""

    def names_target(row: list[str]) -> bool:
        return column_key(target) in map(column_key, row)

    def has_numbers(row: list[str]) -> bool:
        return any(map(is_number, row))

    widths = [_width(row) for _, row in below[:_ROWS_COMPARED]]
    fitting = widths.count(_width(cells)) / max(len(widths), 1)
    # A label may equal the target's name too, but numbers then stand beside it or nowhere.
    start = [has_numbers(row) for _, row in below[:2]]
    is_followed = start == [False, True] and names_target(below[0][1])
    return names_target(cells), not is_followed, not has_numbers(cells), fitting


def _first_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    return list(itertools.islice(_rows(path, text, delimiter), _ROWS_SEARCHED))


def _rows(path: Path, text: str, delimiter: str, width: int = 0) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for raw in reader:
            if any(cells := [cell.strip() for cell in raw]):
                if width and reader.line_num > start and _swallows_rows(raw, delimiter, width):
                    raise csv.Error("a cell spans lines that look like rows")
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {start}: a quote is not closed ({error}).") from None


def _swallows_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """After a stray quote, the rows up to the next one would vanish into one cell."""
    lines = delimiter.join(cells).splitlines()
    return sum(line.count(delimiter) >= width - 1 for line in lines) > 1


def _width(cells: list[str]) -> int:
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)
