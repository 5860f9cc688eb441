"""A user's table as bytes of delimited text, whichever way it is packed."""

import gzip
import zipfile
import zlib
from pathlib import Path
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.specs.validation import unknown

TYPED = (".xlsx", ".parquet")
# What a value counts for against the limit on the size: a float's digits, and a delimiter.
_VALUE_BYTES = 20
_LINE_BREAKS = r"[\r\n]+"


def unpacked(path: Path, sheet: str | None, max_bytes: int) -> bytes:
    """A workbook's rows keep their numbers as lines, and Parquet's names are line 1."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".gz":
            return _gunzipped(path, max_bytes)
        if suffix == ".xlsx":
            return _as_text(_workbook(path, sheet, max_bytes), header=False)
        if suffix == ".parquet":
            return _as_text(_parquet(path, max_bytes), header=True)
        return path.read_bytes()
    except InputError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
    ) as e:
        raise InputError(f"Cannot read {path} as a {suffix} file: {e}.") from None


def _gunzipped(path: Path, max_bytes: int) -> bytes:
    with gzip.open(path) as stream:
        # The size that the file states is modulo 4 GB, and a seek holds nothing in memory.
        _require_within(path, stream.seek(max_bytes + 1), max_bytes)
        stream.seek(0)
        return stream.read()


def _workbook(path: Path, sheet: str | None, max_bytes: int) -> Any:
    import pandas as pd

    with zipfile.ZipFile(path) as archive:
        _require_within(path, sum(member.file_size for member in archive.infolist()), max_bytes)
    with pd.ExcelFile(path, engine="openpyxl") as file:
        cells = {s.title: _cell_count(path, s, max_bytes) for s in file.book.worksheets}
        used = [name for name, count in cells.items() if count > 1] or list(cells)[:1]
        if sheet is None and len(used) > 1:
            raise InputError(
                f"{path} has the sheets {', '.join(map(repr, used))}. Name the `sheet`."
            )
        if (name := sheet or used[0]) not in cells:
            raise InputError(f"{path}: {unknown('sheet', name, cells)}")
        _require_within(path, _VALUE_BYTES * cells[name], max_bytes)
        frame = pd.read_excel(file, name, header=None, dtype=object, na_filter=False)
    # The file holds each text once, however many cells show it.
    texts = (cell for cell in frame.to_numpy().flat if isinstance(cell, str))
    _require_within(path, sum(map(len, texts)), max_bytes)
    return frame.replace(_LINE_BREAKS, " ", regex=True)


def _cell_count(path: Path, sheet: Any, max_bytes: int) -> int:
    """Of the rectangle that is read. Some programs state none, or only "A1"."""
    if (stated := (sheet.max_row or 0) * (sheet.max_column or 0)) > 1:
        return stated
    sheet.reset_dimensions()
    count = width = 0
    for height, row in enumerate(sheet.iter_rows(values_only=True), 1):
        count = height * (width := max(width, len(row)))
        _require_within(path, _VALUE_BYTES * count, max_bytes)
    return count


def _parquet(path: Path, max_bytes: int) -> Any:
    import pandas as pd
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    sizes = (max(_VALUE_BYTES * c.num_values, c.total_uncompressed_size) for c in chunks)
    _require_within(path, sum(sizes), max_bytes)
    # Texts stay in their dictionaries until their size is known.
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    frame = pd.read_parquet(path, engine="pyarrow", read_dictionary=list(texts))
    if frame.index.names != [None] or not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names=[n or "" for n in frame.index.names], allow_duplicates=True)
    counts = (column.value_counts() for _, column in frame.select_dtypes("category").items())
    _require_within(path, sum(len(str(t)) * n for c in counts for t, n in c.items()), max_bytes)
    labels = frame.select_dtypes("category").columns
    return frame.astype(dict.fromkeys(labels, object)).replace(_LINE_BREAKS, " ", regex=True)


def _as_text(frame: Any, header: bool) -> bytes:
    return frame.to_csv(index=False, header=header, lineterminator="\n").encode()


def _require_within(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(
            f"{path} unpacks to more than the limit of {max_bytes / 1e6:,.0f} MB. Use a part of "
            "it, or load it with a function."
        )
