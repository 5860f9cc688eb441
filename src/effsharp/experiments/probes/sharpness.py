"""Sharpness, λ_max(H), on the training data."""

from collections.abc import Iterator

from effsharp.experiments.loop.state import Observer, Row, Run, Sampler
from effsharp.experiments.specs.components import CurvatureProbe


class Settings(CurvatureProbe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.curvature.measure import sharpness

        def measure() -> Iterator[Row]:
            start = run.probe_state.get(label)
            found = sharpness(*run.objective(self.samples), tol=self.tol, start=start)
            if self.samples is None and found.vector is not None:
                run.probe_state[label] = found.vector
            yield {"sharpness": found.value, "error": found.error, "converged": found.converged}

        return Sampler(run, label, self, measure, self.mode == "train")
