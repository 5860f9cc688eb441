"""Opening a user's table by its suffix, if it unpacks to no more than a limit."""

import gzip
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from effsharp.errors import InputError
from effsharp.experiments.own.table import Table, under_header
from effsharp.experiments.own.text_tables import read_text
from effsharp.experiments.specs.validation import unknown

_VALUE_BYTES = 20
_UNREADABLE = OSError, EOFError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile, zlib.error


def read_table(
    path: Path, target: str, limit: int, sheet: str | None, **text_form: str | None
) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            return _parquet(path, limit)
        if suffix == ".xlsx":
            table = under_header(path, _workbook(path, sheet, limit), target)
            filled = table.cells.ne("").any().to_numpy().nonzero()[0]
            nameless = filled.max(initial=0) + 1 - len(table.names)
            return replace(table, names=table.names + [""] * nameless)
        content = _gunzipped(path, limit) if suffix == ".gz" else path.read_bytes()
        return read_text(path, content, target, **text_form)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path} as a {suffix} file: {error}") from None


def _gunzipped(path: Path, limit: int) -> bytes:
    with gzip.open(path) as stream:
        # The size that the file states is modulo 4 GB, and a seek holds nothing in memory.
        _require_within(path, stream.seek(limit + 1), limit)
        stream.seek(0)
        return stream.read()


def _workbook(path: Path, sheet: str | None, limit: int) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _require_within(path, sum(member.file_size for member in archive.infolist()), limit)
    with pd.ExcelFile(path, engine="openpyxl") as file:
        cells = {s.title: _cell_count(path, s, limit) for s in file.book.worksheets}
        used = [name for name, count in cells.items() if count > 1] or list(cells)[:1]
        if sheet is None and len(used) > 1:
            raise InputError(
                f"{path} has the sheets {', '.join(map(repr, used))}. Name the `sheet`."
            )
        if (name := sheet or used[0]) not in cells:
            raise InputError(f"{path}: {unknown('sheet', name, cells)}")
        _require_within(path, _VALUE_BYTES * cells[name], limit)
        frame = pd.read_excel(file, name, header=None, dtype=object, na_filter=False)
    # The file holds each text once, however many cells show it.
    _require_within(path, sum(len(c) for c in frame.to_numpy().flat if isinstance(c, str)), limit)
    return frame.fillna("").astype(str).set_axis(frame.index + 1)


def _cell_count(path: Path, sheet: Any, limit: int) -> int:
    """Of the rectangle that is read. Some programs state none, or only "A1"."""
    if (stated := (sheet.max_row or 0) * (sheet.max_column or 0)) > 1:
        return stated
    sheet.reset_dimensions()
    count = width = 0
    for height, row in enumerate(sheet.iter_rows(values_only=True), 1):
        count = height * (width := max(width, len(row)))
        _require_within(path, _VALUE_BYTES * count, limit)
    return count


def _parquet(path: Path, limit: int) -> Table:
    """Its columns keep their types. The names count as row 1."""
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    sizes = (max(_VALUE_BYTES * c.num_values, c.total_uncompressed_size) for c in chunks)
    _require_within(path, sum(sizes), limit)
    # Texts stay in their dictionaries, so repeating one takes no memory.
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    frame = pd.read_parquet(path, engine="pyarrow", read_dictionary=list(texts))
    if frame.index.names != [None] or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names=[n or "" for n in frame.index.names], allow_duplicates=True)
    names = [str(name).strip() for name in frame.columns]
    frame.index, frame.columns = pd.RangeIndex(2, len(frame) + 2), pd.RangeIndex(len(names))
    return Table(path, 1, names, frame)


def _require_within(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} unpacks to more than the limit of {limit / 1e6:,.0f} MB. Use a part of "
            "it, or load it with a function."
        )
