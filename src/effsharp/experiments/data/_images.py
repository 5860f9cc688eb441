"""What the built-in sets of images in ten classes share."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset, channel_moments
from effsharp.experiments.specs.components import SQUARED_LOSSES, Data
from effsharp.experiments.specs.validation import as_list

if TYPE_CHECKING:
    from torch import Tensor

CLASSES = tuple(range(10))
Label = Annotated[int, Field(ge=0, lt=len(CLASSES))]


class LabelledImages(Data):
    losses = ("cross_entropy", *SQUARED_LOSSES)
    image_shape: ClassVar[tuple[int, int, int]]
    samples: int
    keep_classes: Annotated[tuple[Label, ...], BeforeValidator(as_list)] = CLASSES
    """They are numbered anew, in this order."""
    balanced: bool = False
    """Train on as many examples of each class."""
    standardize: Literal["channels"] | None = None
    """Give each channel mean 0 and variance 1 on the training examples."""

    @model_validator(mode="after")
    def _classes_divide(self) -> Self:
        count = len(self.keep_classes)
        if not 2 <= len(set(self.keep_classes)) == count:
            raise ValueError("keep_classes lists two classes or more, each of them once")
        if self.balanced and self.samples % count:
            raise ValueError(f"{self.samples} samples cannot be balanced among {count} classes")
        return self

    def shape(self) -> tuple[int, int]:
        inputs = self.image_shape[0] if self.is_images else math.prod(self.image_shape)
        return inputs, len(self.keep_classes)

    def kept(self, labels: Tensor) -> Tensor:
        """The rows of the classes that are kept."""
        return self._is_of_class(labels).any(1).nonzero()[:, 0]

    def split(self, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The first `count` of those rows, or the first of each class if balanced; and the rest."""
        members = self._is_of_class(labels)
        groups = members if self.balanced else members.any(1, keepdim=True)
        is_chosen = (groups & (groups.cumsum(0) <= count // groups.shape[1])).any(1)
        if (found := int(is_chosen.sum())) < count:
            raise InputError(f"samples is {count}, and these classes of {self.name} give {found}.")
        return is_chosen.nonzero()[:, 0], (members.any(1) & ~is_chosen).nonzero()[:, 0]

    def finished(self, dataset: Dataset) -> Dataset:
        if not all(len(y) for _, y in dataset.splits().values()):
            raise InputError(f"{self.samples} samples leave no image of {self.name} to test on.")
        changes: dict[str, Any] = {}
        notes = [dataset.source]
        if self.keep_classes != CLASSES:
            dataset = dataset.with_targets(lambda y: self._is_of_class(y).nonzero()[:, 1])
            notes.append(f"classes {', '.join(map(str, self.keep_classes))}")
        if self.standardize:
            mean, sd = channel_moments(self._images(dataset.train[0]))
            for name, (x, y) in dataset.splits().items():
                changes[name] = ((self._images(x) - mean.to(x)) / sd.to(x)).view_as(x), y
            notes.append("standardised by channel")
        return replace(dataset, source=", ".join(notes), **changes)

    def _images(self, x: Tensor) -> Tensor:
        return x.view(-1, *self.image_shape)

    def _is_of_class(self, labels: Tensor) -> Tensor:
        return labels[:, None] == labels.new_tensor(self.keep_classes)
