"""The tensors that a run trains and tests on. They stay on the run's device."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # planning imports this module through the parts
    import torch
    from torch import Tensor

Examples = tuple["Tensor", "Tensor"]


class Augmentation(Protocol):
    """Drawing is apart from applying, so that a whole epoch's draws reach the device at once."""

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """One row of random numbers for each example, on the CPU."""

    def apply(self, x: Tensor, draws: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Dataset:
    train: Examples
    source: str
    test: Examples | None = None
    augmentation: Augmentation | None = None
    validation: Examples | None = None

    def to(self, dtype: torch.dtype, device: str = "cpu") -> Dataset:
        def cast(examples: Examples) -> Examples:
            # Integers are class numbers or tokens.
            x, y = (t.to(device, dtype if t.is_floating_point() else t.dtype) for t in examples)
            return x, y

        test, validation = (split and cast(split) for split in (self.test, self.validation))
        return replace(self, train=cast(self.train), test=test, validation=validation)

    def splits(self) -> dict[str, Examples]:
        named = {"train": self.train, "test": self.test, "validation": self.validation}
        return {name: examples for name, examples in named.items() if examples is not None}

    def sizes(self) -> tuple[int, int]:
        """The number of inputs (of channels, for images), and of outputs or classes."""
        x, y = self.train
        inputs = x.shape[1] if x.ndim > 1 else 1
        if y.is_floating_point():
            return inputs, y[0].numel()
        return inputs, 1 + max(int(labels.max()) for _, labels in self.splits().values())

    def checksum(self) -> str:
        """SHA-256 of the tensors of every split."""
        digest = hashlib.sha256()
        for tensor in itertools.chain(*self.splits().values()):
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()
