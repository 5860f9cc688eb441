"""What the callbacks of all trainers have in common."""

import inspect
from collections import deque
from collections.abc import Callable, Sequence, Sized
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from effsharp.curvature.errors import require_count
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Batch, Data, as_batches
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.losses import LossFunction
from effsharp.curvature.ranks import Ranks
from effsharp.monitoring.assessment import Row
from effsharp.monitoring.callbacks.counting import ExampleCounter
from effsharp.monitoring.callbacks.probe_choice import probe_batches
from effsharp.monitoring.monitor import Monitor
from effsharp.monitoring.step import Step

PREFIX = "stability/"


class Attachment:
    """A `Monitor` that a trainer sets up.

    Args:
        probe_data: Batches as the training loader gives them, on each rank its own. By default,
            `probe_batches` of that loader's.
        loss_fn: `loss_fn(model(inputs), target)`, in place of the trainer's own step.
        options: Any of `Monitor`'s. They override what is found.

    Attributes:
        monitor: Once training has begun, the monitor with its rows and plot.
    """

    def __init__(
        self,
        probe_data: Data | None = None,
        *,
        every: int = 100,
        probe_batches: int = 8,
        loss_fn: LossFunction | None = None,
        **options: Any,
    ) -> None:
        require_count(every=every, probe_batches=probe_batches)
        inspect.signature(Monitor).bind(*[None] * 4, **options)
        self._probe = None if probe_data is None else as_batches(probe_data)
        self._count, self._loss_fn = probe_batches, loss_fn
        self._options = {"every": every, **options}
        self._sizes = deque[int](maxlen=2)  # an epoch's last batch may be short
        self.monitor: Monitor | None = None

    def _attach(
        self,
        module: nn.Module,
        optimizers: Optimizers,
        loader: Any,
        step: Callable[[Any], Tensor],
        log: Callable[[int, Row], None],
        *,
        prepare: Callable[[Any], Any] = lambda batch: batch,
        others: Sequence[Any],
        is_parallel: bool,
        **found: Any,
    ) -> Monitor:
        """`prepare` takes a batch from the loader to `step`, which is to leave `others` unchanged.

        `found` are options for `Monitor`.
        """
        self._detach()
        found["group"] = dist.group.WORLD if is_parallel else None
        options = found | self._options
        self._loader, self._ranks = loader, Ranks(options["group"])
        self._counter = ExampleCounter(loader)
        device = next(module.parameters()).device
        with self._ranks.together(), (quiet := Isolation([], device, torch.float32)):
            quiet.reseed(options.get("seed", 0))
            if (batches := self._probe) is None:
                as_one = batch_statistics_layer(module) is not None
                batches = probe_batches(loader, self._count, as_one, self._ranks)
            probe = list(map(prepare, batches))

        def report(row: Row) -> None:
            log(int(row["step"]), {PREFIX + k: float(v) for k, v in row.items() if k != "step"})
            if callback := self._options.get("callback"):
                callback(row)

        options["callback"] = report
        if self._loss_fn is not None:
            options["reduction"] = self._options.get("reduction")
            self.monitor = Monitor(
                module, self._loss_fn, [*map(Batch.of, probe)], optimizers, **options
            )
        else:
            options["examples"] = lambda inputs, _: self._examples(*inputs)
            steps = [Batch((batch,), batch) for batch in probe]
            model = Step(module, step, [*others, *as_optimizers(optimizers)])
            self.monitor = Monitor(model, lambda loss, _: loss, steps, optimizers, **options)
        return self.monitor

    def _detach(self) -> None:
        if self.monitor is not None:
            self.monitor.close()

    def _note_batch(self, batch: Any, accumulated: int) -> None:
        """A batch is about to train. Each rank averages `accumulated` of them into a step."""
        assert self.monitor is not None
        self._counter.learn(batch)
        self._sizes.append(self._examples(batch))
        parts = accumulated * self._ranks.size
        found = {"batch_size": max(self._sizes) * parts, "parts": parts}
        if self._is_one_step(accumulated):
            found["dataset_size"] = len(self._loader.dataset)
        unstated: Any = {k: v for k, v in found.items() if self._options.get(k) is None}
        self.monitor.training = replace(self.monitor.training, **unstated)

    def _is_one_step(self, accumulated: int) -> bool:
        """Whether a step takes a whole epoch."""
        is_sized = isinstance(getattr(self._loader, "dataset", None), Sized)
        return is_sized and len(self._loader) <= accumulated

    def _examples(self, batch: Any) -> int:
        if (count := self._options.get("examples")) is None:
            return self._counter(batch)
        return count((pair := Batch.of(batch)).inputs, pair.target)
