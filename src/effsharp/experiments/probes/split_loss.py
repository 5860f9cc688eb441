"""The mean loss on each split of the data: squared error, or cross-entropy for class labels."""

from collections.abc import Iterator

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    def attach(self, run: Run, label: str) -> Observer:
        import torch
        from torch.nn import functional

        loss = functional.cross_entropy if run.spec.loss == "cross_entropy" else functional.mse_loss

        def measure() -> Iterator[Row]:
            with torch.no_grad():
                splits = run.dataset.splits().items()
                row = {name: loss(run.learner.model(x), y).item() for name, (x, y) in splits}
            yield row

        return Sampler(run, label, self, measure, training_mode=False)
