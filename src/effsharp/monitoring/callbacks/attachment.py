"""What the callbacks of all trainers have in common."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from effsharp.curvature.devices import own_draws
from effsharp.curvature.errors import require_count
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Batch, Data, as_batches
from effsharp.curvature.products.borrowing.parallel import refusing_collectives
from effsharp.curvature.products.frozen import with_own_workers
from effsharp.curvature.products.layers import batch_statistics_layer
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.ranks import Ranks
from effsharp.monitoring.assessment import BLANK_ROW
from effsharp.monitoring.callbacks.counting import count_in
from effsharp.monitoring.loaders import batch_size_of, probe_batches
from effsharp.monitoring.monitor import Monitor, stopped
from effsharp.monitoring.signs.history import Row
from effsharp.monitoring.step import Step, as_input, given_loss

PREFIX = "stability/"
_EVERY, _BUDGET, _PROBE_BATCHES = 100, 0.05, 8
_ALWAYS_LOGGED = ("loss", "lr", "max_stable_lr", "margin", "samples")


class Attachment:
    """A `Monitor` that a trainer sets up.

    Args:
        probe_data: Batches as the training loader gives them, on each rank its own. By default,
            `probe_batches` of that loader's.
        every: The steps between rows, each of which then has eigenvalues. Without it, rows come
            as the budget allows, and at the run's start, middle and end.
        loss_fn: `loss_fn(model(inputs), target)`, in place of the trainer's own step.
        options: Any of `Monitor`'s. They override what is found.

    Attributes:
        monitor: Once training has begun, the monitor with its rows and plot. If it could not
            be set up, a warning has said why, and this is None.
    """

    def __init__(
        self,
        probe_data: Data | None = None,
        *,
        every: int | None = None,
        probe_batches: int | None = None,
        loss_fn: LossFunction | None = None,
        **options: Any,
    ) -> None:
        counts = {"every": every, "probe_batches": probe_batches}
        require_count(**{name: count for name, count in counts.items() if count is not None})
        _require_valid(options)
        self._probe = None if probe_data is None else as_batches(probe_data)
        self._count, self._loss_fn = probe_batches, loss_fn
        self._every, self._options = every, options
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
        others: Callable[[], Sequence[Any]],
        mean_over: Reduction = None,
        is_parallel: bool,
        steps: range,
        accumulated: int,
        **found: Any,
    ) -> Monitor:
        """`prepare` takes a batch from the loader to `step`, which must leave `others()` as is.

        `steps` are those that are still to come, each of `accumulated` batches on each rank.
        `found` are options for `Monitor`.
        """
        found["group"] = dist.group.WORLD if is_parallel else None
        found["every"], count = self._every or _EVERY, _PROBE_BATCHES
        if self._every is None:
            budget = self._options.get("budget")
            found |= {"budget": _BUDGET, "eigenvalues": "spare" if budget else False}
            count = _affordable_batches(module, len(steps) * accumulated, budget or _BUDGET)
        options, count = found | self._options, self._count or count
        ranks, device = Ranks(options["group"]), next(module.parameters()).device
        size = batch_size_of(loader)
        with ranks.together(), own_draws(device, options.get("seed", 0)), refusing_collectives():
            if self._probe is None:
                as_one = batch_statistics_layer(module) is not None
                drawn = probe_batches(loader, count, as_one, ranks)
            else:
                drawn = [(batch, None) for batch in with_own_workers(self._probe)]
            probe = [(prepare(batch), examples) for batch, examples in drawn]

        def report(row: Row) -> None:
            log(row["step"], {PREFIX + name: value for name, value in _logged(row).items()})
            if callback := self._options.get("callback"):
                callback(row)

        def examples(inputs: Any, _: Any) -> int:
            return self._options["examples"]((pair := Batch.of(*inputs)).inputs, pair.target)

        options["callback"], self._others = report, others
        self._step, self._optimizers = None, as_optimizers(optimizers)
        if self._loss_fn is not None:
            batches = [Batch.of(batch) for batch, _ in probe]
            monitor = Monitor(module, self._loss_fn, batches, optimizers, **options)
        else:
            options["examples"] = options.get("examples") and examples
            self._step = Step(module, step, [*others(), *self._optimizers], mean_over)
            batches = [as_input(batch, known or count_in(batch, size)) for batch, known in probe]
            monitor = Monitor(self._step, given_loss, batches, optimizers, **options)
        monitor.step = steps.start
        # A trainer averages the sums of its accumulated batches.
        summed = monitor.training.summed / accumulated if options.get("batch_size") else size
        monitor.training = replace(monitor.training, summed=summed or math.nan)
        if self._every is None:
            monitor.pace.required = {*steps[:1], *steps[len(steps) // 2 :][:1], *steps[-1:]}
        self.monitor = monitor
        return monitor

    def _keep_up(self, optimizers: Optimizers, step: int) -> None:
        """Before each step. `step` is the trainer's count of them, skipped or not."""
        if (monitor := self.monitor) is None or monitor.failure:
            return
        try:
            if (present := as_optimizers(optimizers)) != self._optimizers:
                self._optimizers = present
                monitor.follow(present)
                if self._step is not None:
                    self._step.protect([*self._others(), *present])
        except Exception as error:
            monitor.fail(error)
        if len(self._optimizers) == 1:  # or else Lightning counts each one's
            monitor.keep_up(step)

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        """A failure ends no training."""
        self._detach()
        self.monitor = None
        try:
            yield
        except Warning:  # which the user has asked to be raised
            raise
        except Exception as error:
            self._detach()
            self.monitor = None
            stopped(error)

    def _detach(self) -> None:
        if self.monitor is not None:
            self.monitor.close()


def _require_valid(options: dict[str, Any]) -> None:
    """Before training begins, since a mistake that is found later only brings a warning."""
    idle = torch.optim.SGD([torch.zeros(1, device="cpu")])
    own: dict[str, Any] = {"budget": _BUDGET} | options | {"group": None}
    Monitor(nn.Module(), given_loss, [], idle, **own).close()


def _affordable_batches(module: nn.Module, batches: int, budget: float) -> int:
    """For a run of so many, such that its three sure rows of about six passes fit the budget."""
    weights = [p for p in module.parameters() if not nn.parameter.is_lazy(p)]
    trained, total = (
        sum(p.numel() * p.requires_grad for p in weights),
        sum(map(Tensor.numel, weights)),
    )
    passes = budget * batches * (2.2 if 2 * trained > total else 1)  # training's, as forward ones
    return min(max(int(passes / 18), 1), _PROBE_BATCHES)


def _logged(row: Row) -> Row:
    """Numbers and text, without the columns that the row has not measured."""
    blank = {
        name for name, value in BLANK_ROW.items() if row[name] is value and not row["products"]
    }
    left_out = blank.difference(_ALWAYS_LOGGED) | {"step"}
    return {k: v if isinstance(v, str) else float(v) for k, v in row.items() if k not in left_out}
