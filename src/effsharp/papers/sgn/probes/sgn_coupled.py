"""A second run of SGN from the same start and batches, on data that differs in one example."""

from __future__ import annotations

import copy
import math
import sys

from pydantic import PositiveFloat

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Run
from effsharp.papers.sgn.probes._log_steps import LogSpacedProbe


class Settings(LogSpacedProbe):
    """After k steps: `distance` is ‖Δ_k‖_H̄, and `mean_distance` its mean over steps 1 … k.

    `loss_difference` is the largest over the test set, between the two averaged iterates.
    If the second run diverges, the later rows have only their `step`.
    """

    shift: PositiveFloat
    """Example 0 becomes the first test example, with its label moved this far towards −sign(y)."""
    lemmas: bool = False
    """Also record both sides of Lemmas 3, 5 and 7 at every step, as `LABEL.lemmas`. Costs O(p³)."""

    def attach(self, run: Run, label: str) -> Observer:
        return _Coupled(run, label, self)


class _Coupled(Observer):
    def __init__(self, run: Run, label: str, probe: Settings) -> None:
        from effsharp.optim.sgn.row_store import RowStore
        from effsharp.papers.sgn.probes._sgn_run import SGNRun
        from effsharp.papers.sgn.probes._twin import twin_of

        view = SGNRun(run, label)
        if run.dataset.test is None:
            raise InputError(f"The probe {label!r} needs a test set.")
        self._test = inputs, labels = run.dataset.test
        x, y = (tensor.clone() for tensor in run.dataset.train)
        x[0], y[0] = inputs[0], (labels[0] - probe.shift * labels[0].sign()).clamp(-1, 1)
        self._views = view, SGNRun(twin_of(run, copy.deepcopy(view.model), (x, y)), label)
        self._rows = [RowStore(x.new_empty(0, view.layout.size))] * 2
        self._label, self._due = label, probe.due_steps(run.spec) - {0}
        self._mu = view.mu() if probe.lemmas else None
        self._distances, self._has_diverged = 0.0, False

    def before_update(self, step: int) -> None:
        if not self._has_diverged:
            self._follow(step)
        elif step in self._due:
            columns = ("distance", "mean_distance", "loss_difference", "log_determinant")
            row = {"step": step, **dict.fromkeys(columns, math.nan)}
            self._views[0].run.records[self._label].append(row)

    def _follow(self, step: int) -> None:
        view, twin = self._views
        s, apart = view.setting(step), view.weights() - twin.weights()
        seen = sum((store.rows @ apart).square().sum().item() for store in self._rows)
        distance = math.sqrt(s.damping * (apart @ apart).item() + s.alpha * seen / 2)
        self._distances += distance
        if step in self._due:
            self._record(step, distance)
        if step == view.run.spec.steps:
            return
        self._rows = [
            store.appended(own.linearise(own.run.batches.at(step))[1], sys.maxsize)
            for own, store in zip(self._views, self._rows, strict=True)
        ]
        if self._mu is not None:
            self._record_lemmas(step, distance, self._mu)
        try:
            twin.run.learner.step(*twin.run.batches.at(step))
        except FloatingPointError:  # only the loop decides that the run itself ends
            self._has_diverged = True

    def _record(self, step: int, distance: float) -> None:
        (view, twin), (x, y) = self._views, self._test
        with view.optimizer.averaged(), twin.optimizer.averaged():
            own, other = ((run.model(x) - y).square() / 2 for run in self._views)
        view.run.records[self._label].append(
            {
                "step": step,
                "distance": distance,
                "mean_distance": self._distances / step,
                "loss_difference": (own - other).abs().max().item(),
                "log_determinant": view.optimizer.log_determinant,
            }
        )

    def _record_lemmas(self, step: int, distance: float, mu: float) -> None:
        import torch

        from effsharp.sgn_theory.coupled_step import CoupledStep

        view, s = self._views[0], self._views[0].setting(step)
        damped = s.damping * torch.eye(view.layout.size, dtype=view.layout.dtype)
        linearised = (own.linearise(view.run.batches.at(step)) for own in self._views)
        found = CoupledStep(
            offsets=[own.weights() - own.centre for own in self._views],
            gradients=[residuals @ jacobian for residuals, jacobian in linearised],
            metrics=[damped.addmm(store.rows.T, store.rows, alpha=s.alpha) for store in self._rows],
            distance=distance,
        ).lemmas(view.constants(), s, mu)
        view.run.records[f"{self._label}.lemmas"].append({"step": step, **found})
