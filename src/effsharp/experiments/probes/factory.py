"""A measurement by a user's function."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import PeriodicProbe

MAX_POINTS = 100_000


class Settings(PeriodicProbe, Factory):
    """`function(model, loss_fn, (x, y), **settings)` gives numbers, or curves, by name.

    A curve has a row for each `index`, and the numbers beside it stand in each of them.

    It gets the training data and a copy of the model, so what it does to the model stays there.
    """

    def attach(self, run: Run, label: str) -> Observer:
        function = self.loaded()

        def measure() -> Iterator[Row]:
            model, loss_fn, data = run.objective()
            found = self.call(function, copy.deepcopy(model), loss_fn, data)
            return self._rows(found if isinstance(found, Mapping) else {"value": found})

        return Sampler(run, label, self, measure)

    def _rows(self, found: Mapping[Any, Any]) -> Iterator[Row]:
        values = {str(name): self._as_floats(name, value) for name, value in found.items()}
        curves = {name: value for name, value in values.items() if isinstance(value, list)}
        for name in values.keys() & {"step", *["index"] * bool(curves)}:
            raise InputError(f"{self.function} must give numbers by name, but none as {name!r}.")
        numbers = {name: value for name, value in values.items() if isinstance(value, float)}
        if not (length := max(map(len, curves.values()), default=0)):
            yield numbers
        for index in range(length):
            points = {name: curve[index] for name, curve in curves.items() if index < len(curve)}
            yield {"index": index, **points, **numbers}

    def _as_floats(self, name: object, value: Any) -> float | list[float]:
        import torch

        try:
            tensor = torch.as_tensor(value, device="cpu", dtype=torch.float64).detach()
        except (TypeError, ValueError, RuntimeError):
            tensor = None
        if tensor is not None and tensor.numel() == 1:
            return tensor.item()
        if tensor is None or tensor.ndim != 1 or len(tensor) > MAX_POINTS:
            got = type(value).__name__ if tensor is None else f"shape {tuple(tensor.shape)}"
            raise InputError(
                f"{self.function} must give numbers by name, or curves of up to {MAX_POINTS:,} "
                f"numbers. For {name!r} it gave {got}."
            )
        return tensor.tolist()
