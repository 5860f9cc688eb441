"""The counterexamples to the SGN paper's printed bounds. They do not depend on the run."""

from dataclasses import asdict

from effsharp.experiments.loop.state import Observer, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.sgn_theory.counterexamples import counterexamples

        return Sampler(run, label, self, lambda: map(asdict, counterexamples()))
