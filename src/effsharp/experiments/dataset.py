"""The tensors that a run trains and tests on. They stay on the run's device."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

Examples = tuple[Tensor, Tensor]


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

    def to(self, dtype: torch.dtype, device: str = "cpu") -> Dataset:
        def cast(examples: Examples) -> Examples:
            x, y = examples
            return x.to(device, dtype), y.to(device, dtype if y.is_floating_point() else y.dtype)

        return replace(self, train=cast(self.train), test=self.test and cast(self.test))

    def checksum(self) -> str:
        """SHA-256 of the training and test tensors."""
        digest = hashlib.sha256()
        for tensor in (*self.train, *(self.test or ())):
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()
