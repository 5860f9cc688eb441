"""Counterexamples to Lemmas 3 and 7 on the SGN paper's network. They do not depend on the run."""

from dataclasses import asdict

from effsharp.experiments.loop.state import Observer, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe


class Settings(PeriodicProbe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.sgn_theory.counterexamples import network_counterexamples

        return Sampler(run, label, self, lambda: map(asdict, network_counterexamples()))
