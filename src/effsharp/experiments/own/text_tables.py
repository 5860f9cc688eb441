"""Delimited text. pandas reads it, and pads what is ragged, so that is checked here."""

import io
import itertools
from dataclasses import replace
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from effsharp.errors import InputError
from effsharp.experiments.own.numerals import is_number
from effsharp.experiments.own.row_numbers import is_identifier
from effsharp.experiments.own.table import ROWS_SEARCHED, Table, column_key, under_header

_SAMPLE_CHARACTERS = 10_000


def read_text(
    path: Path, content: bytes, target: str, delimiter: str | None, encoding: str | None
) -> Table:
    text = _decoded(path, content, encoding)
    lines = text.split("\n")
    delimiter = delimiter or _delimiter(lines[:ROWS_SEARCHED], target)
    if delimiter == " ":
        text = "\n".join(lines := _without_comment_mark(lines))
    counts = np.array([line.count(delimiter) for line in lines])
    width = counts[:ROWS_SEARCHED].max() + 2
    if width * len(lines) > 20 * len(text) + 10**6:
        raise InputError(f"{path}: a row near the top has far more cells than the others.")
    texts = _texts(path, text, delimiter, width)

    def within_cells(character: str) -> np.ndarray:
        if '"' not in text:
            return np.zeros(len(texts), int)
        return np.array(["".join(row).count(character) for row in texts.to_numpy()], int)

    # A quoted cell may span lines. A row has the number of its first.
    spans = 1 + within_cells("\n")
    starts = spans.cumsum() - spans
    table = under_header(path, texts.set_axis(starts + 1), target)
    for start, span in zip(starts[spans > 1], spans[spans > 1], strict=True):
        if (counts[start : start + span] >= len(table.names) - 1).sum() > 1:
            raise InputError(f"{path}, row {start + 1}: a quote is not closed, and swallows rows.")
    if _has_row_names(table, lines, delimiter):
        table = replace(table, names=["", *table.names])
    if delimiter == " ":  # several count as one, so no cell is empty
        lengths = (texts.to_numpy() != "").sum(axis=1)
    else:
        lengths = 1 + np.add.reduceat(counts, starts) - within_cells(delimiter)
    _require_aligned(table, pd.Series(lengths, starts + 1))
    return replace(table, delimiter=delimiter)


def _decoded(path: Path, content: bytes, encoding: str | None) -> str:
    names = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    # With one encoding named, no text is too odd to be taken.
    matches = from_bytes(content, cp_isolation=names, threshold=10 if encoding else 0.2)
    # Other text is hardly ever valid UTF-8, even where it reads a little better.
    found = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if found is None or "\0" in str(found):
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as CSV "
            "in UTF-8, or name its `encoding`."
        )
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def _delimiter(lines: list[str], target: str) -> str:
    """Among those that set the target's name apart. Titles and labels have spaces too."""
    key = column_key(target)
    keyed = [line.replace('"', "") for line in lines if key in column_key(line)]
    naming = [
        mark
        for mark in ",;\t|"
        if any(key in map(column_key, line.split(mark)) for line in keyed if mark in line)
    ]
    sample, marks = "\n".join(lines)[:_SAMPLE_CHARACTERS], naming or list(",;\t| ")
    dialect = clevercsv.Detector().detect(sample, delimiters=marks)
    return (dialect and dialect.delimiter) or marks[0]


def _without_comment_mark(lines: list[str]) -> list[str]:
    """`numpy.savetxt` puts "# " before the header, where it would count as a cell."""
    for index, (line, below) in enumerate(itertools.pairwise(lines[:ROWS_SEARCHED])):
        is_last = line.startswith("# ") and not below.startswith("#")
        if is_last and len(line.split()) == len(below.split()) + 1:
            return [*lines[:index], line[2:], *lines[index + 1 :]]
    return lines


def _texts(path: Path, text: str, delimiter: str, width: int) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            names=range(width),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path}: a quote is not closed, or a row has too many cells. {str(error).strip()}."
        ) from None


def _has_row_names(table: Table, lines: list[str], delimiter: str) -> bool:
    """R's `write.table` gives its row names no cell in the header.

    A decimal comma or a lost name in the header leaves a cell over too. So the header and the names
    must be quoted, and no number, as R does. Or the names count from 1, under no name for them.
    """
    cells = table.cells
    if cells.empty or cells[len(table.names)].eq("").mean() > 0.5:
        return False
    header, first = lines[table.header_row - 1], lines[cells.index[0] - 1]
    if first.startswith('"'):
        is_bare = any(map(is_number, first.split(delimiter)))
        is_quoted = header.startswith('"') and cells[0].is_unique
        return is_quoted and (is_bare or not any(map(is_number, cells.iloc[0, 1:])))
    counts = len(cells) > 2 and cells[0].tolist() == [str(n + 1) for n in range(len(cells))]
    return counts and delimiter != "," and not is_identifier(table.names[0])


def _require_aligned(table: Table, lengths: pd.Series) -> None:
    """One cell too few or too many shifts the others into the wrong columns."""
    width, below = len(table.names), lengths[table.cells.index]
    for row in below.index[below < width]:
        raise InputError(
            f"{table.place(row, below[row])}: the value is missing, as the row has only "
            f"{below[row]} of {width} cells."
        )
    # Some programs end each line with empty cells.
    is_usual = below.isin([width, lengths[table.header_row], *below.mode()[:1]])
    for row in below.index[~is_usual | table.cells.iloc[:, width:].ne("").any(axis=1)]:
        raise InputError(
            f"{table.path}, row {row}, column {below[row]}: the header has only {width} columns. "
            "A cell that holds the delimiter needs quotes, and so do row names that have no cell "
            "in the header."
        )
