"""The tensors that a run trains and tests on. They stay on the run's device."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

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

    def with_targets(self, change: Callable[[Tensor], Tensor]) -> Dataset:
        changed: dict[str, Any] = {name: (x, change(y)) for name, (x, y) in self.splits().items()}
        return replace(self, **changed)

    def sizes(self) -> tuple[int, int]:
        """The number of inputs (of channels, for images), and of outputs or classes."""
        x, y = self.train
        inputs = x.shape[1] if x.ndim > 1 else 1
        if y.is_floating_point():
            return inputs, y[0].numel()
        # A token that is never a target, such as the padding, still needs its embedding.
        are_tokens = y.ndim > 1 and x.shape == y.shape and not x.is_floating_point()
        tensors = (t for split in self.splits().values() for t in split[not are_tokens :])
        return inputs, 1 + max(int(tensor.max()) for tensor in tensors)

    def checksum(self) -> str:
        """SHA-256 of the tensors of every split."""
        digest = hashlib.sha256()
        for tensor in itertools.chain(*self.splits().values()):
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the s.d. of each index of axis 1, over all other axes. A constant has s.d. 1."""
    import torch

    others = [axis for axis in range(x.ndim) if axis != 1]
    sd, mean = torch.std_mean(x.double(), others, correction=0, keepdim=True)
    return mean, sd.masked_fill(x.amax(others, keepdim=True) == x.amin(others, keepdim=True), 1)
