"""S_eff under a damped Fisher that the run does not step with. Cheaper than all the bounds."""

from collections.abc import Iterator
from typing import Literal

from pydantic import PositiveFloat

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import CurvatureProbe


class Settings(CurvatureProbe):
    damping: PositiveFloat
    fisher: Literal["empirical_fisher", "gauss_newton"]

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.measure import effective_sharpness

        def measure() -> Iterator[Row]:
            objective = run.objective(self.samples)
            found = effective_sharpness(*objective, self.fisher, self.damping, self.tol)
            yield {"s_eff": found.value, "error": found.error, "converged": found.converged}

        return Sampler(run, label, self, measure, self.mode == "train")
