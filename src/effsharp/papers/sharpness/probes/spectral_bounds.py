"""The bounds that need whole spectra, from dense matrices. For small models."""

from collections.abc import Iterator
from dataclasses import asdict

from pydantic import PositiveFloat

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    """Eq. 12, Proposition IV.6, κ(F), the effective rank, and two values that Table VII prints.

    Those two take R = H − F as the residual, with (μ_j, v_j) the eigenpairs of F + γI:
    `h_minus_f_upper` is 1 + ‖R‖/μ_min, and `h_minus_f_rayleigh` is 1 + max_j v_jᵀ|R|v_j/μ_j.
    The second is no lower bound (F = 1 and H = ½ give 1.5), so the library does not offer it.
    """

    damping: PositiveFloat

    @property
    def uses_empirical_fisher(self) -> bool:
        return True

    def attach(self, run: Run, label: str) -> Observer:
        import torch

        from effsharp.curvature.bounds.dense import bounds_from_eigenpairs, dense_curvature

        def measure() -> Iterator[Row]:
            curvature = dense_curvature(*run.objective())
            fisher_values, fisher_vectors = torch.linalg.eigh(curvature.empirical_fisher)
            bounds = bounds_from_eigenpairs(curvature, self.damping, fisher_values, fisher_vectors)
            damped = fisher_values.clamp(min=0) + self.damping
            values, vectors = torch.linalg.eigh(curvature.hessian - curvature.empirical_fisher)
            quotients = values.abs() @ (vectors.T @ fisher_vectors).square() / damped
            yield {
                **asdict(bounds),
                "h_minus_f_upper": 1 + (values.abs().max() / damped.min()).item(),
                "h_minus_f_rayleigh": 1 + quotients.max().item(),
            }

        return Sampler(run, label, self, measure)
