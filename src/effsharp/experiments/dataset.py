"""The tensors that a run trains and tests on."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

import torch
from torch import Tensor

Examples = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Dataset:
    train: Examples
    source: str
    test: Examples | None = None

    def to(self, dtype: torch.dtype) -> Dataset:
        def cast(examples: Examples) -> Examples:
            x, y = examples
            return x.to(dtype), y.to(dtype) if y.is_floating_point() else y

        return replace(self, train=cast(self.train), test=self.test and cast(self.test))

    def checksum(self) -> str:
        """SHA-256 of the training and test tensors."""
        digest = hashlib.sha256()
        for tensor in (*self.train, *(self.test or ())):
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()
