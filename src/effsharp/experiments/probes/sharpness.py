"""Sharpness, λ_max(H), on the training data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from effsharp.experiments.components import PeriodicProbe
from effsharp.experiments.run import Observer, Row, Run, Sampler

if TYPE_CHECKING:
    from torch import Tensor


class Settings(PeriodicProbe):
    tol: float = Field(default=1e-4, gt=0, lt=1)

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.measure import sharpness

        start: Tensor | None = None

        def measure() -> Iterator[Row]:
            nonlocal start
            found = sharpness(*run.objective(), tol=self.tol, start=start)
            start = found.vector
            yield {"sharpness": found.value, "error": found.error, "converged": found.converged}

        return Sampler(run, label, self, measure)
