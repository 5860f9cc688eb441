"""Accuracy on the test set in evaluation mode, as a fraction of the targets that count."""

from __future__ import annotations

from collections.abc import Iterator

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import IGNORED, Outline, PeriodicProbe

_BATCH = 500


class Settings(PeriodicProbe):
    def misfit(self, spec: Outline) -> str | None:
        if not spec.data.has_classes:
            return "accuracy needs class labels; for a numeric target, use split_loss"
        if spec.data.name == "csv" and not getattr(spec.data, "test_fraction", 0):
            return "accuracy needs a test set, so give the data a `test_fraction`"
        return None

    def attach(self, run: Run, label: str) -> Observer:
        import torch

        if run.dataset.test is None:
            raise InputError(f"The probe {label!r} needs a test set, and the data has none.")
        x, y = run.dataset.test
        y = y.argmax(1) if y.is_floating_point() else y  # indicators, under a squared error

        def measure() -> Iterator[Row]:
            with torch.no_grad(), run.learner.evaluated():
                predicted = [run.learner.model(part).argmax(1) for part in x.split(_BATCH)]
            correct = torch.cat(predicted) == y
            yield {"accuracy": correct.sum().item() / (y != IGNORED).sum().item()}

        return Sampler(run, label, self, measure, training_mode=False)
