"""A user's NumPy archive, with `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from effsharp.experiments.own.data_file import DataFile

if TYPE_CHECKING:
    from effsharp.experiments.own.arrays import Arrays


class Settings(DataFile):
    max_bytes = 8_000_000_000
    standardize: bool | Literal["channels"] = False

    def read(self, path: Path) -> Arrays:
        from effsharp.experiments.own.archives import read_archive

        return read_archive(path, self.classes, self.max_bytes)
