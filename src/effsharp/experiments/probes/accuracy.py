"""Accuracy on the test set, as a fraction."""

from collections.abc import Iterator

from effsharp.errors import InputError
from effsharp.experiments.components import PeriodicProbe
from effsharp.experiments.run import Observer, Row, Run, Sampler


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
                correct = run.learner.model(x).argmax(1) == y
            yield {"accuracy": correct.sum().item() / len(y)}

        return Sampler(run, label, self, measure)
