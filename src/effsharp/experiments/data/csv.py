"""A user's table, with one example in each row."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from effsharp.errors import InputError
from effsharp.experiments.own.data_file import DataFile
from effsharp.experiments.specs.components import Names

if TYPE_CHECKING:
    from effsharp.experiments.own.arrays import Arrays
    from effsharp.experiments.own.delimited import Sheet

MAX_VALUES = 200_000_000


class Settings(DataFile):
    max_bytes = 500_000_000
    target: Names = Field(min_length=1)
    features: Names = ()
    """The input columns, in this order; by default, all others that are not in `ignore`."""
    ignore: Names = ()
    categorical: Names = ()
    """Input columns of labels. Each becomes one indicator per label, after the numeric inputs."""
    standardize: bool = True
    delimiter: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @model_validator(mode="after")
    def _classes_are_one_column(self) -> Self:
        if self.classes and len(self.target) > 1:
            raise ValueError("class labels stand in one target column")
        return self

    def read(self, path: Path) -> Arrays:
        import numpy as np

        from effsharp.experiments.own.arrays import Arrays, describe_classes
        from effsharp.experiments.own.columns import decimal_mark, read_labels, read_numbers
        from effsharp.experiments.own.delimited import read_sheet

        sheet = read_sheet(path, self.target[0], self.delimiter, self.encoding)
        targets = [sheet.column(name) for name in self.target]
        inputs, categorical = self._inputs(sheet, targets)
        numeric = inputs if self.classes else inputs + targets
        mark = self.decimal or decimal_mark(sheet, numeric)
        x, y = np.hsplit(read_numbers(sheet, numeric, mark, targets), [len(inputs)])
        for column in categorical:
            numbers, names = read_labels(sheet, column, mark, is_target=False)
            if x.size + len(x) * len(names) > MAX_VALUES:
                raise InputError(
                    f"{sheet.place(sheet.header_row, column)}: its {len(names):,} labels bring "
                    f"the inputs above the limit of {MAX_VALUES:,} values."
                )
            x = np.hstack([x, numbers[:, None] == np.arange(len(names))])
        notes = [
            f"{len(x)} rows below the header in row {sheet.header_row}",
            f"{x.shape[1]} input{'s' * (x.shape[1] > 1)}",
        ]
        if self.classes:
            y, names = read_labels(sheet, targets[0], mark, is_target=True)
            notes.append(describe_classes(names))
        return Arrays(x, y, f"{path.name}: {', '.join(notes)}")

    def _inputs(self, sheet: Sheet, targets: list[int]) -> tuple[list[int], list[int]]:
        """The numeric and the categorical input columns."""
        features, ignored, categorical = (
            [sheet.column(name) for name in names]
            for names in (self.features, self.ignore, self.categorical)
        )
        for column in {*features, *categorical} & {*targets, *ignored}:
            place = sheet.place(sheet.header_row, column)
            raise InputError(f"{place}: an input cannot also be the target or be ignored.")
        if not features:
            features = [i for i in range(len(sheet.names)) if i not in targets + ignored]
            features = [i for i in features if sheet.names[i] or _has_cells(sheet, i)]
            for column in (i for i in features if not sheet.names[i]):
                raise InputError(
                    f"{sheet.place(sheet.header_row, column)}: this column has no name. Name it, "
                    'or leave it out with `ignore: ""`.'
                )
        if not features + categorical:
            raise InputError(f"{sheet.path}, row {sheet.header_row}: no column is left as input.")
        return [column for column in features if column not in categorical], categorical


def _has_cells(sheet: Sheet, column: int) -> bool:
    return any(cells[column] for _, cells in sheet.rows())
