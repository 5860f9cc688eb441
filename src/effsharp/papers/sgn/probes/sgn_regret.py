"""Theorem 1's gaps to the best point of the ball, and the certificate inside its proof."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from effsharp.experiments.loop.state import Observer, Run
from effsharp.papers.sgn.probes._log_steps import LogSpacedProbe
from effsharp.sgn_theory.convergence import certificate_term, initial_certificate

if TYPE_CHECKING:
    from torch import nn


class Settings(LogSpacedProbe):
    """After k steps: `mean_gap` over w₀ … w_{k−1}, `averaged_gap` of ŵ_k and `last_gap` of w_k.

    `regret` is Σ[Φ_t(w_t) − Φ_t(w̄)]/(kB), and `certificate` its bound on this very path.
    """

    iterations: PositiveInt
    """Of the search for w̄, which finds a local optimum."""

    def attach(self, run: Run, label: str) -> Observer:
        return _Regret(run, label, self)


class _Regret(Observer):
    def __init__(self, run: Run, label: str, probe: Settings) -> None:
        from effsharp.papers.sgn.probes._sgn_run import SGNRun
        from effsharp.sgn_theory.best_point import best_point

        self._view = view = SGNRun(run, label)
        self._label, self._due = label, probe.due_steps(run.spec) - {0}
        with run.clock(label):
            self._best = best_point(view.model, *run.dataset.train, view.radius, probe.iterations)
        self._best_weights = view.layout.flatten(
            list(self._best.requires_grad_(False).parameters())
        )
        self._best_risk = self._risk(self._best)
        self._distance = (view.centre - self._best_weights).norm().item()
        self._gaps = self._regret = 0.0
        self._certificate = initial_certificate(view.setting(0), self._distance)

    def before_update(self, step: int) -> None:
        view = self._view
        gap = self._risk(view.model) - self._best_risk
        if step in self._due:
            self._record(step, gap)
        self._gaps += gap
        x, y = view.run.batches.at(step)
        self._residuals, self._jacobian = view.linearise((x, y))
        self._best_residuals = (self._best(x) - y).flatten()
        self._away = view.weights() - self._best_weights

    def after_update(self, step: int) -> None:
        own, best = self._residuals, self._best_residuals
        gradient = own @ self._jacobian
        decrement = (gradient @ self._view.optimizer.preconditioner().solve(gradient)).item()
        self._regret += (own @ own - best @ best).item() / 2
        self._certificate += certificate_term(
            self._view.setting(step), own, own - best, self._jacobian @ self._away, decrement
        )

    def _risk(self, model: nn.Module) -> float:
        x, y = self._view.run.dataset.train
        return (model(x) - y).square().mean().item() / 2

    def _record(self, step: int, last_gap: float) -> None:
        view = self._view
        with view.optimizer.averaged():
            averaged_gap = self._risk(view.model) - self._best_risk
        examples = step * view.setting(step).batch
        view.run.records[self._label].append(
            {
                "step": step,
                "mean_gap": self._gaps / step,
                "averaged_gap": averaged_gap,
                "last_gap": last_gap,
                "regret": self._regret / examples,
                "certificate": self._certificate / examples,
                "log_determinant": view.optimizer.log_determinant,
                "best_risk": self._best_risk,
                "best_distance": self._distance,
            }
        )
