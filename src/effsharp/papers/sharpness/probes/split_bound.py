"""λ_max(P⁻¹G) and λ_max(P⁻¹Q) for the damped empirical Fisher, whose sum bounds S_eff."""

from collections.abc import Iterator
from dataclasses import asdict

from pydantic import PositiveFloat

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import CurvatureProbe


class Settings(CurvatureProbe):
    damping: PositiveFloat

    @property
    def uses_empirical_fisher(self) -> bool:
        return True

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.products.objective import Objective
        from effsharp.papers.sharpness.split import split_bound

        def measure() -> Iterator[Row]:
            objective = Objective(*run.objective(self.samples))
            yield asdict(split_bound(objective, "empirical_fisher", self.damping, self.tol))

        return Sampler(run, label, self, measure, self.mode == "train")
