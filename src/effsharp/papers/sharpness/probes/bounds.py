"""ε, δ, μ_min, S_eff and the bounds on it, for a damped Fisher. Matrix-free."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Literal

from pydantic import PositiveFloat

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import CurvatureProbe


class Settings(CurvatureProbe):
    """With batch norm, `mode` must be `eval`: otherwise no example has a loss of its own."""

    damping: PositiveFloat | Literal["optimizer"]
    """A number, or `optimizer` for the damping that the run steps with."""
    fisher: Literal["empirical_fisher", "gauss_newton"] = "empirical_fisher"

    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.bounds.matrix_free import stability_bounds

        damping = self.damping
        if damping == "optimizer":
            damping = getattr(run.spec.optimizer, "damping", 0.0)
            if not damping:
                raise InputError(f"probes.{label}: {run.spec.optimizer.name} has no damping.")

        def measure() -> Iterator[Row]:
            objective = run.objective(self.samples)
            yield asdict(stability_bounds(*objective, self.fisher, float(damping), self.tol))

        return Sampler(run, label, self, measure, self.mode == "train")
