"""A baseline: half the mean squared error of ridge regression on each split of the run's data."""

from collections.abc import Iterator

from pydantic import PositiveFloat

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    penalties: tuple[PositiveFloat, ...]

    def attach(self, run: Run, label: str) -> Observer:
        from sklearn.linear_model import Ridge

        splits = {
            name: (x.cpu().numpy(), y.cpu().numpy().ravel())
            for name, (x, y) in run.dataset.splits().items()
        }

        def measure() -> Iterator[Row]:
            for penalty in self.penalties:
                fit = Ridge(penalty).fit(*splits["train"])
                errors = {name: fit.predict(x) - y for name, (x, y) in splits.items()}
                yield {
                    "penalty": penalty,
                    **{k: float(e @ e) / len(e) / 2 for k, e in errors.items()},
                }

        return Sampler(run, label, self, measure)
