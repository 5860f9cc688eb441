"""Watch how close to instability a model trains."""

import copy
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_positive,
    warn,
)
from effsharp.curvature.preconditioners.of_optimizers import (
    Optimizers,
    as_optimizers,
    reference_rate,
)
from effsharp.curvature.products.batches import Data, as_batches
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.products.borrowing.shards import require_unsharded
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.objective import DERIVATIVES, Derivatives, Objective
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.solvers.lanczos import MAX_STEPS
from effsharp.curvature.vectors import is_distributed, local, trainable
from effsharp.monitoring.assessment import BLANK_ROW, Assessor, Row, step_ratio
from effsharp.monitoring.batch_watch import BatchWatch
from effsharp.monitoring.budget import Budget
from effsharp.monitoring.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_PATIENCE = 100


class Monitor:
    """Hooks `optimizer.step`, and measures on `probe_data` at steps 0, `every`, 2 · `every`, …

    The row of step t pairs H(θₜ) with the P that steps from θₜ. Its `max_stable_lr` counts the
    momentum, the batches' noise, weight decay and clipping, and `margin` is 1 − lr/max_stable_lr.
    Training is bit-identical with and without a monitor.

    Args:
        optimizer: One, or a list of those that share out the model's weights.
        batch_size: The examples in one step, over all processes. By default they are counted.
        dataset_size: The number of training examples. A batch of as many has no noise.
        clip: The `max_norm` that the loop gives to `clip_grad_norm_`.
        budget: Skip rows so that measuring takes about this fraction of the training time.
        callback: Called with each new row, a flat dict of numbers.
        raw_sharpness: Whether to solve for λ_max(H) too, where that takes a solve of its own.
        group: A process group whose ranks all make a monitor, each with its shard of the probe.
        tol, seed, reduction, examples, derivatives, max_steps: As for `effective_sharpness`.

    Attributes:
        rows: The rows so far.
        step: The number of the next optimizer step. Set it, or load a state, when resuming a run.
        training: What has been stated of the loop.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        probe_data: Data,
        optimizer: Optimizers,
        every: int = 10,
        *,
        batch_size: int | None = None,
        dataset_size: int | None = None,
        clip: float | None = None,
        budget: float | None = None,
        callback: Callable[[Row], Any] | None = None,
        raw_sharpness: bool = True,
        tol: float = 1e-3,
        seed: int = 0,
        reduction: Reduction = None,
        examples: Examples = None,
        derivatives: Derivatives = "auto",
        max_steps: int = MAX_STEPS,
        group: Group = None,
    ) -> None:
        self._ranks = ranks = Ranks(group)
        with ranks.together():
            require_count(every=every, max_steps=max_steps)
            require_positive(tol=tol)
            require_choice("derivatives", derivatives, DERIVATIVES)
            Loss(loss_fn, reduction)  # a bad loss is refused here, not in the middle of training
            if group is None:
                require_unsharded(model)
            self._replicas = 1 if group else _replicas(model)
            parts = ranks.size * self._replicas
            self.training = Training.stated(batch_size, dataset_size, clip, parts)
            self._optimizers, self._budget = as_optimizers(optimizer), Budget(budget)
            data = as_batches(probe_data)
            ranks.require_same(every=every, budget=budget, raw_sharpness=raw_sharpness, clip=clip)
            ranks.require_same(batch_size=batch_size, dataset_size=dataset_size)
        self._objective = lambda: Objective(
            model, loss_fn, data, reduction, seed, examples, derivatives, tol, ranks=ranks
        )
        self._model, self._every, self._callback = model, every, callback
        self._assessor = Assessor(self._optimizers, tol, max_steps, raw_sharpness)
        self._weights: list[tuple[Tensor, Tensor]] = []
        self._stepping: set[Optimizer] = set()
        self._stepped: set[Optimizer] = set()
        self._is_late, self._gradient_squares = False, (math.nan, 0.0)
        self._affordable_from: float = 0
        self._partial_steps = 0
        self._layers: list[tuple[int, str, float]] = []
        self.rows: list[Row] = []
        self.step = 0
        self._watch = BatchWatch(model, self._is_watching)
        self._hooks = [each.register_step_pre_hook(self._before_step) for each in self._optimizers]
        self._hooks += (each.register_step_post_hook(self._after_step) for each in self._optimizers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop measuring. The rows stay."""
        for hook in self._hooks:
            hook.remove()
        self._watch.close()
        self._weights.clear()
        self._assessor.forget()

    def state_dict(self) -> dict[str, Any]:
        """The step, the rows and the layers' shares, as plain numbers and text."""
        return copy.deepcopy({"step": self.step, "rows": self.rows, "layers": self._layers})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step, self.rows = state["step"], [BLANK_ROW | row for row in state["rows"]]
        self._layers = list(map(tuple, state["layers"]))

    def to_frame(self) -> "DataFrame":
        from pandas import DataFrame

        return DataFrame(self.rows, columns=list(BLANK_ROW))

    def layers(self) -> "DataFrame":
        """Each layer's `share` of the top mode, P⁻¹H's or else H's. They sum to 1 in each step."""
        from pandas import DataFrame

        return DataFrame(self._layers, columns=["step", "layer", "share"])

    def plot(self) -> "Figure":
        """The loss, the curvature, the learning rate beside its limit, and the layers' shares."""
        from effsharp.monitoring.plot import plot_rows

        return plot_rows(self.to_frame(), self.layers())

    def _is_due(self, step: int) -> bool:
        return (self._is_late or step % self._every == 0) and step >= self._affordable_from

    def _is_watching(self) -> bool:
        return self._is_due(self.step) or self._is_due(self.step + 1)

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any]:
        if optimizer in self._stepped:  # another has sat this step out, so measure the next
            self._is_late = self._is_due(self.step)
            self._end_step()
            self._partial_steps += 1
            if self._partial_steps == _PATIENCE:
                warn("Monitor has no rows while one of its optimizers does not step")
        self._stepping.add(optimizer)
        if self._stepped or not self._is_due(self.step):
            return args, kwargs
        # The P that steps from θₜ exists only after the step, so θₜ is kept until then.
        with self._ranks.together():
            self._weights = [(p, p.detach().clone()) for p in trainable(self._model)]
        if self.training.clip is None:
            return args, kwargs
        self._note_clipping()
        # A closure makes the gradient inside the step.
        args = (*args[:1], *map(self._noting_clipping, args[1:2]), *args[2:])
        return args, {
            k: self._noting_clipping(v) if k == "closure" else v for k, v in kwargs.items()
        }

    def _noting_clipping(self, closure: Any) -> Any:
        def noting() -> Any:
            loss = closure()
            self._note_clipping()
            return loss

        return noting if callable(closure) else closure

    def _note_clipping(self) -> None:
        gradients = [p.grad for p in self._model.parameters() if p.grad is not None]
        whole, shards = (
            torch.nn.utils.get_total_norm(
                [local(g) for g in gradients if is_distributed(g) == kind]
            )
            for kind in (False, True)
        )
        self._gradient_squares = whole.item() ** 2, shards.item() ** 2

    def _after_step(self, optimizer: Optimizer, *_: object) -> None:
        if optimizer not in self._stepping:  # a subclass's step has called its parent's
            return
        self._stepping.remove(optimizer)
        if getattr(optimizer, "found_inf", 0):  # GradScaler has told a fused optimizer to skip
            return
        self._stepped.add(optimizer)
        if len(self._stepped) == len(self._optimizers):
            step, weights, self._is_late = self.step, self._weights, False
            self._watch.end_step()
            self._end_step()
            if weights:
                self._add_row(step, weights)
                self._budget.spend()
                self._affordable_from = math.inf if self._budget.share else 0
            self._partial_steps = 0
            # Decided a step ahead, so that the batch before a row is seen too.
            is_waiting = self._affordable_from == math.inf and (self.step + 1) % self._every == 0
            if is_waiting and self._ranks.each(self._budget.allows_a_row)[0]:
                self._affordable_from = self.step + 1

    def _end_step(self) -> None:
        self.step, self._weights, self._stepped = self.step + 1, [], set()
        self._budget.earn()

    def _add_row(self, step: int, weights: list[tuple[Tensor, Tensor]]) -> None:
        row = BLANK_ROW | {"step": step, "lr": reference_rate(self._optimizers)}
        try:
            with self._ranks.together(), ExitStack() as stack:
                moves = [p.detach() - before for p, before in weights]
                stack.enter_context(substituted(weights))
                objective = self._objective()
                with objective.isolation:
                    taken, moves = objective.layout.flatten(moves), []
                    row["step_ratio"] = step_ratio(objective, taken)
                    del taken
                self._assessor.fill(row, objective, self._training(objective))
            self._layers += ((step, *share) for share in self._assessor.shares.items())
        except NonFiniteError as error:
            # Whether to go on after divergence is for the training loop to decide.
            warn(f"Monitor has no measurement: {error}", RuntimeWarning)
        self.rows.append(row)
        with self._ranks.together():
            if self._callback is not None:
                self._callback(dict(row))

    def _training(self, probe: Objective) -> Training:
        stated, (seen, is_full) = self.training, self._watch.batch(probe)
        size = self._ranks.sum(stated.batch_size) / self._ranks.size  # trainers state estimates
        size = seen * self._replicas if math.isnan(size) else size
        if math.isnan(size):
            self._assessor.say_once(
                "There is no margin, as the training batch size cannot be seen from the calls of "
                "the model. Pass batch_size= to Monitor, or the very module that the loop calls."
            )
        is_full &= size >= seen and math.isinf(stated.dataset_size)
        # Clipping leaves the gradient with the norm `clip`, up to rounding.
        whole, shards = self._gradient_squares
        length = math.sqrt(self._ranks.each(whole)[0] + self._ranks.sum(shards))
        is_clipped = math.isclose(length, stated.clip or math.nan, rel_tol=0.01)
        clip = stated.clip if is_clipped else None
        total = size if is_full else stated.dataset_size
        return replace(stated, batch_size=size, dataset_size=total, clip=clip)


def _replicas(model: nn.Module) -> int:
    """The ranks of a DDP model, each of which is taken to have a batch like this one's."""
    wrappers = (m for m in model.modules() if isinstance(m, nn.parallel.DistributedDataParallel))
    return next((wrapper.process_group.size() for wrapper in wrappers), 1)
