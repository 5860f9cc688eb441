"""The loss on each split of the data. For the summed `half_squares`, the mean squared error."""

from collections.abc import Iterator

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    def attach(self, run: Run, label: str) -> Observer:
        import torch
        from torch.nn import functional

        loss = functional.mse_loss if run.spec.loss == "half_squares" else run.learner.loss_fn

        def measure() -> Iterator[Row]:
            with torch.no_grad(), run.learner.evaluated():
                splits = run.dataset.splits().items()
                row = {name: loss(run.learner.model(x), y).item() for name, (x, y) in splits}
            yield row

        return Sampler(run, label, self, measure, training_mode=False)
