"""How far the run is from SGN on the network linearised at w₀, on the same batches."""

from effsharp.experiments.loop.state import Observer, Run
from effsharp.experiments.specs.components import Probe


class Settings(Probe):
    """At the end: `drift` is ‖J − J₀‖_F/‖J₀‖_F, and `distance` the RMS difference of outputs."""

    def attach(self, run: Run, label: str) -> Observer:
        return _Linearised(run, label)


class _Linearised(Observer):
    def __init__(self, run: Run, label: str) -> None:
        from torch import nn

        from effsharp.papers.sgn.probes._sgn_run import SGNRun
        from effsharp.papers.sgn.probes._twin import twin_of

        self._view, self._label = SGNRun(run, label), label
        residuals, features = self._view.linearise(run.dataset.train)
        model = nn.utils.skip_init(nn.Linear, features.shape[1], 1, False, dtype=features.dtype)
        nn.init.zeros_(model.weight)
        self._twin = twin_of(run, model, (features, -residuals[:, None]))

    def before_update(self, step: int) -> None:
        run, twin = self._view.run, self._twin
        if step < run.spec.steps:
            twin.learner.step(*twin.batches.at(step))
            return
        features, targets = twin.dataset.train
        residuals, jacobian = self._view.linearise(run.dataset.train)
        apart = residuals - (twin.learner.model(features) - targets).flatten()
        drift = ((jacobian - features).norm() / features.norm()).item()
        row = {"step": step, "drift": drift, "distance": apart.square().mean().sqrt().item()}
        run.records[self._label].append(row)
