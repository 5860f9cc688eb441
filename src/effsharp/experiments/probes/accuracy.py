"""Accuracy on the test set in evaluation mode, as a fraction."""

from collections.abc import Iterator

from effsharp.errors import InputError
from effsharp.experiments.components import PeriodicProbe
from effsharp.experiments.run import Observer, Row, Run, Sampler

_BATCH = 500


class Settings(PeriodicProbe):
    def attach(self, run: Run, label: str) -> Observer:
        import torch

        if run.dataset.test is None:
            raise InputError(
                f"The probe {label!r} needs a test set; {run.spec.data.name} has none."
            )
        x, y = run.dataset.test

        def measure() -> Iterator[Row]:
            with torch.no_grad():
                predicted = [run.learner.model(part).argmax(1) for part in x.split(_BATCH)]
            correct = torch.cat(predicted) == y
            yield {"accuracy": correct.sum().item() / len(y)}

        return Sampler(run, label, self, measure, training_mode=False)
