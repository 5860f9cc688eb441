"""Data from a user's function."""

import inspect
from typing import Any

from pydantic import PositiveInt

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset, Examples
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import OwnData


class Settings(OwnData, Factory):
    """The function returns `(x, y)` or `((x, y), (x_test, y_test))`, as tensors or arrays.

    The generators of torch, NumPy and `random` are seeded before it is called.
    """

    samples: PositiveInt | None = None
    """How many training examples it returns. Epochs need it. Passed on if the function takes it."""

    def load(self) -> Dataset:

        function = self.loaded()
        takes_samples = self.samples and "samples" in inspect.signature(function).parameters
        returned = self.call(function, sizes={"samples": self.samples} if takes_samples else {})
        nested = _is_pair(returned) and isinstance(returned[0], tuple)
        train, test = map(self._examples, returned) if nested else (self._examples(returned), None)
        if self.samples not in (None, len(train[0])):
            raise InputError(
                f"{self.function} gave {len(train[0])} examples, and samples is {self.samples}."
            )
        return Dataset(train, f"{self.function}: {len(train[0])} examples", test)

    def _examples(self, pair: Any) -> Examples:
        import numpy as np
        import torch

        try:
            x, y = (
                part.detach() if torch.is_tensor(part) else torch.tensor(np.array(part))
                for part in (pair if _is_pair(pair) else ())
            )
            inputs, targets = len(x), len(y)
        except (TypeError, ValueError):
            raise InputError(
                f"{self.function} must return (x, y) or ((x, y), (x_test, y_test)), as numeric "
                "tensors or arrays."
            ) from None
        if not inputs == targets > 0:
            raise InputError(f"{self.function} gave {inputs} inputs and {targets} targets.")
        for name, values in (("x", x), ("y", y)):
            for index in (~values.isfinite()).nonzero()[:1].tolist():
                raise InputError(f"{self.function} gave a value that is not finite: {name}{index}.")
        if not self.classes:
            return x, (y[:, None] if y.ndim == 1 else y).double()
        if (y != y.long()).any() or (y.is_floating_point() and y.numel() != len(y)):
            raise InputError(
                f"{self.function} must give one class number, from 0, per example or per token."
            )
        return x, y.long().flatten() if y.numel() == len(y) else y.long()


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
