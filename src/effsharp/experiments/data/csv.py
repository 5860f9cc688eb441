"""A user's table, with one example in each row: text, a workbook or a Parquet file."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from effsharp.errors import InputError
from effsharp.experiments.own.data_file import DataFile, describe_index
from effsharp.experiments.specs.components import Names

if TYPE_CHECKING:
    from effsharp.experiments.own.arrays import Arrays
    from effsharp.experiments.own.table import Table

MAX_VALUES = 200_000_000


class Settings(DataFile):
    max_bytes = 500_000_000
    target: Names = Field(min_length=1)
    features: Names = ()
    """The input columns, in this order; by default, all others that are not in `ignore`."""
    ignore: Names = ()
    use: Names = ()
    """Columns that are inputs although they look like row numbers."""
    categorical: Names = ()
    """Input columns of labels. Each becomes one indicator per label, after the numeric inputs."""
    standardize: bool | Literal["channels"] = True
    sheet: Annotated[str, BeforeValidator(str)] | None = None
    delimiter: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _classes_are_one_column(self) -> Self:
        if self.classes and len(self.target) > 1:
            raise ValueError("class labels stand in one target column")
        return self

    @model_validator(mode="after")
    def _settings_fit_the_format(self) -> Self:
        if self.sheet is not None and not self.path.lower().endswith(".xlsx"):
            raise ValueError("only an .xlsx file has a sheet")
        if self._is_typed and (self.delimiter or self.encoding or self.decimal == ","):
            raise ValueError("delimiter, encoding and a decimal comma are for text files")
        return self

    @property
    def _is_typed(self) -> bool:
        return self.path.lower().endswith((".xlsx", ".parquet"))

    def identity(self) -> dict[str, Any]:
        # Revision 1 took a float32 at its shortest decimal spelling, and not at its exact value.
        return super().identity() | {"revision": 1 + self.path.lower().endswith(".parquet")}

    def read(self, path: Path) -> Arrays:
        import numpy as np

        from effsharp.experiments.own.arrays import Arrays, describe_classes
        from effsharp.experiments.own.columns import decimal_mark, read_labels, read_numbers
        from effsharp.experiments.own.row_numbers import numbers_rows
        from effsharp.experiments.own.table_files import read_table

        form = {"delimiter": self.delimiter, "encoding": self.encoding}
        table = read_table(path, self.target[0], self.max_bytes, self.sheet, **form)
        targets = [table.column(name) for name in self.target]
        inputs, categorical, index = self._inputs(table, targets)
        if table.cells.empty:
            raise InputError(f"{path} has no rows below its header in row {table.header_row}.")
        numeric = inputs if self.classes else inputs + targets
        mark = self.decimal or decimal_mark(table, numeric)
        if self._is_typed and mark == ",":
            raise InputError(f"{path} holds numbers as text, with decimal commas. Convert them.")
        columns = [read_numbers(table, column, mark, column in targets) for column in numeric]
        x, y = np.hsplit(np.reshape(columns, (-1, len(table.cells))).T, [len(inputs)])
        confirmed = [table.column(name) for name in (*self.use, *self.features)]
        for column, values in zip(inputs, x.T, strict=True):
            if column not in confirmed and numbers_rows(name := table.names[column], values):
                quoted = json.dumps(name, ensure_ascii=False)
                raise InputError(
                    f"{table.place(table.header_row, column)}: this column only numbers the rows, "
                    "and would give away the target of a sorted file. Is it an input? Leave it "
                    f"out with `ignore: {quoted}`, or keep it with `use: {quoted}`."
                )
        coded = [read_labels(table, column, mark, is_target=False) for column in categorical]
        edges = np.cumsum([len(inputs), *(len(names) for _, names in coded)])
        for column, (_, names), width in zip(categorical, coded, edges[1:], strict=True):
            if len(x) * width > MAX_VALUES:
                raise InputError(
                    f"{table.place(table.header_row, column)}: its {len(names):,} labels bring "
                    f"the inputs above the limit of {MAX_VALUES:,} values."
                )
        if coded:
            x = np.pad(x, [(0, 0), (0, edges[-1] - edges[0])])
            for (numbers, _), edge in zip(coded, edges, strict=False):
                x[np.arange(len(x)), edge + numbers] = 1
        notes = [
            f"{len(x)} rows below the header in row {table.header_row}",
            f"{x.shape[1]} input{'s' * (x.shape[1] > 1)}",
        ]
        left_out, labels = [table.names[column] for column in index], list[str]()
        notes += map(describe_index, left_out)
        if self.classes:
            y, labels = read_labels(table, targets[0], mark, is_target=True)
            notes.append(describe_classes(labels))
        return Arrays(x, y, f"{path.name}: {', '.join(notes)}", None, labels, left_out)

    def _inputs(self, table: Table, targets: list[int]) -> tuple[list[int], ...]:
        """The numeric and the categorical input columns, and those of an index that is left out."""
        from effsharp.experiments.own.row_numbers import index_columns

        index: list[int] = []
        features, ignored, categorical, used = (
            [table.column(name) for name in names]
            for names in (self.features, self.ignore, self.categorical, self.use)
        )
        for column in {*features, *categorical, *used} & {*targets, *ignored}:
            place = table.place(table.header_row, column)
            raise InputError(f"{place}: an input cannot also be the target or be ignored.")
        for column in {*used} - {*features, *categorical} if features else ():
            place = table.place(table.header_row, column)
            raise InputError(
                f"{place}: `use` names it, but `features` lists the inputs without it."
            )
        if not features:
            features = [i for i in range(len(table.names)) if i not in targets + ignored]
            features = [i for i in features if table.names[i] or table.cells[i].ne("").any()]
            index = [
                i for i in index_columns(table.names) if i in {*features} - {*used, *categorical}
            ]
            features = [i for i in features if i not in index]
            for column in (i for i in features if not table.names[i] and i not in used):
                raise InputError(
                    f"{table.place(table.header_row, column)}: this column has no name. Name it, "
                    'or leave it out with `ignore: ""`.'
                )
        if not features + categorical:
            raise InputError(f"{table.path}, row {table.header_row}: no column is left as input.")
        return [column for column in features if column not in categorical], categorical, index
