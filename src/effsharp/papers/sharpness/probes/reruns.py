"""Reruns from starting weights perturbed at the level of rounding. They show what is chaotic."""

from dataclasses import dataclass

from pydantic import PositiveFloat, PositiveInt

from effsharp.experiments.loop.state import Observer, Run
from effsharp.experiments.specs.components import Probe


class Settings(Probe):
    """Trains `count` twins from θ₀ ⊙ (1 + size·z), z ~ N(0, I), on the run's own random stream.

    Their records go to the tables `LABEL.training` and `LABEL.PROBE`, with a column `rerun`.
    """

    count: PositiveInt = 10
    size: PositiveFloat = 1e-7
    repeat: tuple[str, ...] = ()
    """The run's other probes that the twins take too."""

    def needs(self) -> tuple[str, ...]:
        return self.repeat

    def attach(self, run: Run, label: str) -> Observer:
        return _Twins(run, label, self)


@dataclass
class _Twins(Observer):
    run: Run
    label: str
    settings: Settings

    def is_due(self, step: int) -> bool:
        return step == 0

    def before_update(self, step: int) -> None:
        import torch

        from effsharp.experiments.loop.training import prepare, train

        run, spec = self.run, self.run.spec
        probes = {label: spec.probes[label] for label in self.settings.repeat}
        twin_spec = spec.model_copy(update={"probes": probes})
        noise = torch.Generator().manual_seed(spec.seed)
        for rerun in range(self.settings.count):
            twin = prepare(twin_spec)
            for weights in twin.learner.model.parameters():
                z = torch.randn(weights.shape, generator=noise, dtype=weights.dtype).to(weights)
                weights.detach().addcmul_(weights.detach(), z, value=self.settings.size)
            train(twin)
            for table, rows in twin.records.items():
                run.records[f"{self.label}.{table}"] += [
                    {"rerun": rerun, **{k: v for k, v in row.items() if not k.endswith("_seconds")}}
                    for row in rows
                ]
