"""The relative error of Appendix A's recursion against the optimizer's first step."""

from effsharp.errors import InputError
from effsharp.experiments.loop.state import Observer, Run
from effsharp.experiments.specs.components import Probe


class Settings(Probe):
    """Records it for the `corrected` recursion, and for that with the `printed` sign of ηℓ′."""

    def attach(self, run: Run, label: str) -> Observer:
        return _FirstStep(run, label)


class _FirstStep(Observer):
    def __init__(self, run: Run, label: str) -> None:
        from effsharp.papers.sgn.probes._sgn_run import SGNRun

        self._view, self._label = SGNRun(run, label), label
        if self._view.optimizer.param_groups[0]["radius"] is not None:
            raise InputError(f"The probe {label!r} compares unprojected steps: give no radius.")
        self._residuals, self._jacobian = self._view.linearise(run.batches.at(0))

    def is_due(self, step: int) -> bool:
        return step == 0

    def after_update(self, step: int) -> None:
        import torch

        from effsharp.sgn_theory.kalman import kalman_step

        view, s = self._view, self._view.setting(1)
        taken = view.weights() - view.centre
        inverse = torch.eye(len(taken), dtype=taken.dtype) / s.damping
        row: dict[str, float] = {"step": step}
        for name, sign in (("corrected", 1), ("printed", -1)):
            move, _ = kalman_step(inverse, self._jacobian, sign * self._residuals, s.lr, s.alpha)
            row[name] = ((move - taken).norm() / taken.norm()).item()
        view.run.records[self._label].append(row)
