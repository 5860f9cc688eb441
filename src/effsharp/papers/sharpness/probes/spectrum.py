"""A whole spectrum, largest value first. For small models."""

from collections.abc import Iterator
from typing import Literal

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    of: Literal["hessian", "gauss_newton", "empirical_fisher", "weights"]
    """A matrix, for its eigenvalues, or `weights` for the pooled singular values of the layers."""

    @property
    def uses_empirical_fisher(self) -> bool:
        return self.of == "empirical_fisher"

    def attach(self, run: Run, label: str) -> Observer:
        import torch

        from effsharp.curvature.bounds.dense import dense_curvature

        def measure() -> Iterator[Row]:
            if self.of == "weights":
                weights = [p.detach() for p in run.learner.model.parameters() if p.ndim > 1]
                if not all(w.isfinite().all() for w in weights):
                    raise FloatingPointError
                values = torch.cat([torch.linalg.svdvals(w.flatten(1)) for w in weights])
            else:
                values = torch.linalg.eigvalsh(getattr(dense_curvature(*run.objective()), self.of))
            for index, value in enumerate(sorted(values.tolist(), reverse=True)):
                yield {"index": index, "value": value}

        return Sampler(run, label, self, measure)
