"""What the data sets that are read from a user's file share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset
from effsharp.experiments.own.paths import existing_file, file_checksum, require_unchanged
from effsharp.experiments.specs.components import Names, OwnData

if TYPE_CHECKING:
    from effsharp.experiments.own.arrays import Arrays
    from effsharp.experiments.own.repeated_rows import Groups


def describe_index(name: str) -> str:
    return f"the index column {repr(name) if name else 'without a name'} is left out"


class DataFile(OwnData):
    max_bytes: ClassVar[int]
    path: str
    standardize: bool | Literal["channels"]
    """Give each input, and a numeric target, mean 0 and variance 1 on the training set.

    With "channels", each index of the inputs' axis 1 gets them instead.
    """
    keep_classes: Names = ()
    test_fraction: float = Field(default=0.0, ge=0, lt=1)
    """The share of the examples that each seed holds out at random."""
    checksum: str | None = None
    training_examples: PositiveInt | None = None
    repeats: NonNegativeInt = 0
    """The rows that are identical to an earlier one, if some are held out."""
    left_out: tuple[str, ...] = ()
    """Planning fills in these three and the checksum."""

    @model_validator(mode="after")
    def _keeps_classes(self) -> Self:
        count = len(self.keep_classes)
        if count and not (self.classes and 2 <= len(set(self.keep_classes)) == count):
            raise ValueError("keep_classes needs class labels, and lists two or more, each once")
        return self

    def read(self, path: Path) -> Arrays:
        raise NotImplementedError

    def pinned(self) -> Self:
        path = self._file()
        arrays = self._kept(path)
        found: dict[str, Any] = {
            "training_examples": len(arrays.x),
            "left_out": (*arrays.left_out,),
        }
        if groups := self._groups(arrays):
            found |= {
                "training_examples": len(arrays.x) - groups.held_out,
                "repeats": groups.repeats,
            }
        return self.model_copy(update=found | {"checksum": file_checksum(path)})

    def remarks(self) -> list[str]:
        return [f"{self.path}: {describe_index(name)}." for name in self.left_out]

    def identity(self) -> dict[str, Any]:
        # The file enters by content, so moving it reruns nothing.
        hidden = "path" if self.checksum else None
        return {key: value for key, value in super().identity().items() if key != hidden}

    def training_size(self) -> int | None:
        return self.training_examples

    def load(self) -> Dataset:
        from effsharp.experiments.own.tensors import as_dataset

        path = self._file()
        arrays = self._kept(path)
        require_unchanged(self.path, self.checksum, file_checksum(path))
        return as_dataset(arrays, self._groups(arrays), self.standardize)

    def _kept(self, path: Path) -> Arrays:
        arrays = self.read(path)
        return arrays.of_classes(self.keep_classes) if self.keep_classes else arrays

    def _file(self) -> Path:
        path = existing_file(self.path)
        if (size := path.stat().st_size) > self.max_bytes:
            raise InputError(
                f"{path} has {size / 1e6:,.0f} MB, and the limit for {self.name} files is "
                f"{self.max_bytes / 1e6:,.0f} MB. Use a part of it, or load it with a function."
            )
        return path

    def _groups(self, arrays: Arrays) -> Groups | None:
        from effsharp.experiments.own.repeated_rows import Groups

        if not self.test_fraction:
            return None
        if arrays.test is not None:
            raise InputError(f"{self.path} has a test set of its own, so leave out test_fraction.")
        groups, count = Groups(arrays, self.test_fraction), len(arrays.x)
        if not 0 < groups.held_out < count:
            distinct = f" Only {count - groups.repeats} are distinct, and equal ones stay together."
            raise InputError(
                f"test_fraction {self.test_fraction} holds out {groups.held_out} of the {count} "
                f"examples of {self.path}.{distinct if groups.repeats else ''}"
            )
        return groups
