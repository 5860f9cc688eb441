"""A measurement by a user's function."""

import copy
from collections.abc import Iterator, Mapping

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe, Factory):
    """`function(model, loss_fn, (x, y), **settings)` gives numbers by name.

    It gets the training data and a copy of the model, so what it does to the model stays there.
    """

    def attach(self, run: Run, label: str) -> Observer:
        function = self.loaded()

        def measure() -> Iterator[Row]:
            model, loss_fn, data = run.objective()
            found = self.call(function, copy.deepcopy(model), loss_fn, data)
            if not isinstance(found, Mapping) or "step" in found:
                raise InputError(f"{self.function} must give numbers by name, but none as 'step'.")
            yield {str(name): float(value) for name, value in found.items()}

        return Sampler(run, label, self, measure)
