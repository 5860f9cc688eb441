"""What the data sets that are read from a user's file share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset
from effsharp.experiments.own.paths import existing_file, file_checksum, require_unchanged
from effsharp.experiments.specs.components import Names, OwnData

if TYPE_CHECKING:
    from effsharp.experiments.own.arrays import Arrays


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
    left_out: tuple[str, ...] = ()
    """Planning fills in these two and the checksum."""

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
        found = {"training_examples": self._training_count(arrays), "left_out": (*arrays.left_out,)}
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
        return as_dataset(arrays, self._training_count(arrays), self.standardize)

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

    def _training_count(self, arrays: Arrays) -> int:
        count = len(arrays.x)
        held_out = round(self.test_fraction * count)
        if self.test_fraction and arrays.test is not None:
            raise InputError(f"{self.path} has a test set of its own, so leave out test_fraction.")
        if self.test_fraction and not 0 < held_out < count:
            raise InputError(
                f"test_fraction {self.test_fraction} holds out {held_out} of the {count} examples "
                f"of {self.path}."
            )
        return count - held_out
