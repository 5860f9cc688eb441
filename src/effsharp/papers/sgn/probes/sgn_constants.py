"""Lemma 1's constants for the run's ball, printed and corrected, and the μ₀ of Assumption 2."""

from dataclasses import asdict

from effsharp.experiments.loop.state import Observer, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe, Probe


class Settings(Probe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.papers.sgn.probes._sgn_run import SGNRun
        from effsharp.sgn_theory.constants import printed_constants

        view = SGNRun(run, label)
        printed = asdict(printed_constants(view.start, view.radius))
        row = asdict(view.constants()) | {f"printed_{k}": v for k, v in printed.items()}
        return Sampler(run, label, PeriodicProbe(at=(0,)), lambda: [row | {"mu": view.mu()}])
