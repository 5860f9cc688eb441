"""ε, δ, μ_min, S_eff and the bounds on it, for a damped Fisher. Matrix-free."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Literal

from pydantic import Field, PositiveFloat

from effsharp.experiments.components import PeriodicProbe
from effsharp.experiments.run import Observer, Row, Run, Sampler


class Settings(PeriodicProbe):
    damping: PositiveFloat
    fisher: Literal["empirical_fisher", "gauss_newton"] = "empirical_fisher"
    tol: float = Field(default=1e-4, gt=0, lt=1)

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.bounds import stability_bounds

        def measure() -> Iterator[Row]:
            yield asdict(
                stability_bounds(
                    *run.objective(), fisher=self.fisher, damping=self.damping, tol=self.tol
                )
            )

        return Sampler(run, label, self, measure)
