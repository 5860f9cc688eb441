"""How well the network that the proof of Corollary 1 constructs fits the training data."""

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Run, Sampler
from effsharp.experiments.specs.components import PeriodicProbe, Probe
from effsharp.papers.sgn.data.ntk_class import Settings as NTKClass


class Settings(Probe):
    def attach(self, run: Run, label: str) -> Observer:
        from effsharp.papers.sgn.probes._sgn_run import SGNRun

        view, data, (x, y) = SGNRun(run, label), run.spec.data, run.dataset.train
        if not isinstance(data, NTKClass) or view.radius < data.target().radius:
            raise InputError(
                f"The probe {label!r} needs the data ntk_class, and a radius of at least "
                "√(readout² + hidden²)."
            )
        errors = data.target().comparator(view.model)(x) - y
        row = {
            "largest_error": errors.abs().max().item(),
            "risk": errors.square().mean().item() / 2,
        }
        return Sampler(run, label, PeriodicProbe(at=(0,)), lambda: [row])
