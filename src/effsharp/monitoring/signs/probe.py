"""The loss on the probe, by forward passes alone, at whatever weights the model has."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import Batch, unwrapped
from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.borrowing.shards import ShardedLayout, layout_of
from effsharp.curvature.products.census import Census, require_numbers
from effsharp.curvature.products.forward import Examples, Forward
from effsharp.curvature.products.inspection import CutFinder, WeightAccess
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.passes import frozen_batches
from effsharp.curvature.progress import Progress
from effsharp.curvature.ranks import ALONE, Ranks
from effsharp.monitoring.step import Step

Hooks = dict[nn.Module, Callable[[nn.Module, Any, Any], Any]]


@dataclass
class Probe:
    """Every pass draws the same random numbers. Use inside `ranks.together()`.

    Weights that are narrower than `dtype` are copied for a pass.
    """

    model: nn.Module
    loss_fn: LossFunction
    data: Iterable[Any]
    reduction: Reduction = None
    seed: int = 0
    examples: Examples = None
    ranks: Ranks = ALONE
    dtype: torch.dtype = torch.float32
    samples: int = field(default=0, init=False)
    terms: float = field(default=math.inf, init=False)
    """What the loss is a mean or a sum over, such as tokens."""
    sizes: list[int] = field(default_factory=list, init=False)
    """Of this rank's batches."""
    _copies_weights: bool = field(default=False, init=False)
    _keeps_graphs: bool = field(default=False, init=False)

    @property
    def network(self) -> nn.Module:
        """The module whose names the user knows."""
        return self.model.module if isinstance(self.model, Step) else unwrapped(self.model)

    def batches(self) -> list[Batch]:
        with (isolation := self.isolation()):
            return list(frozen_batches(self.data, isolation, self.seed, self.ranks.rank))

    def isolation(self) -> Isolation:
        layout = layout_of(self.model, self.dtype, self.ranks)
        roots = [part for part in (self.model, self.loss_fn) if isinstance(part, nn.Module)]
        shards = layout if isinstance(layout, ShardedLayout) else None
        return Isolation(roots, layout.device, self.dtype, self._copies_weights, shards)

    def loss(
        self, hooks: Callable[[], Hooks] = dict, is_first: bool = False, swaps: bool = False
    ) -> float:
        """With these forward hooks. A row's first pass finds out what the model needs.

        `swaps` moves each example to another's place, and so under its dropout masks.
        """
        own: Census | str
        with (isolation := self.isolation()):  # in which a rank serves its shard to the others
            try:
                own = self._pass(isolation, hooks(), is_first, swaps)
            except WeightAccess:
                own = "copies"
            except Exception as error:
                is_final = self._keeps_graphs or isinstance(error, NonFiniteError)
                if (is_first and is_final) or isinstance(error, torch.OutOfMemoryError):
                    raise
                # The model differentiates its output, or needs autocast. Or else it refuses weights
                # or activations that we have changed, as a distribution refuses a scale of 0.
                own = "graphs" if is_first else "refuses"
            parts = self.ranks.gather(own)
        if needs := [part for part in parts if isinstance(part, str)]:
            if "refuses" in needs:
                return math.nan
            self._copies_weights |= "copies" in needs
            if "graphs" in needs:
                self._keeps_graphs, self.dtype = True, torch.float32
            return self.loss(hooks, is_first, swaps)
        whole = Census.joined([part for part in parts if isinstance(part, Census)])
        if not (total := sum(whole.denominators)) > 0:
            raise ValueError("the probe is empty, or every target in it is ignored")
        self.samples, self.sizes = sum(whole.sizes), cast(Census, own).sizes
        self.terms, is_sum = total, any(is_sum for _, is_sum in whole.losses)
        return sum(whole.terms(whole.weights(total, is_sum)))

    def _pass(self, isolation: Isolation, hooks: Hooks, is_first: bool, swaps: bool) -> Census:
        census, loss = Census(0.0), Loss(self.loss_fn, self.reduction)
        device = next(self.model.parameters()).device
        stream = frozen_batches(self.data, isolation, self.seed, self.ranks.rank)
        with ExitStack() as stack, Progress("The probe's loss", "batches") as progress:
            for layer, hook in hooks.items():
                stack.enter_context(layer.register_forward_hook(hook))
            # Not no_grad, under which a model may take other paths than in training.
            if not self._keeps_graphs:
                stack.enter_context(saved_tensors_hooks(lambda _: None, _discarded))
            if is_first and not self._copies_weights:
                stack.enter_context(CutFinder(census.suspects, isolation.weights))
            for index, batch in enumerate(stack.enter_context(closing(stream))):
                if is_first:
                    require_numbers("inputs", batch.inputs, index)
                isolation.lend_state()
                own = (batch.map(_rolled) if swaps else batch).copy(device, self.dtype)
                forward = Forward(self.model, loss, own, self.examples, record=False)
                target = forward.batch.target
                census.count(forward, count := forward.loss_fn.denominator(target, forward.size))
                census.values.append(forward.loss_fn(forward.output, target).item() if count else 0)
                progress.advance()
        return census


def _rolled(tensor: Tensor) -> Tensor:
    """By half of its first axis that has several entries."""
    axes = [axis for axis, size in enumerate(tensor.shape) if size > 1]
    return tensor.roll(tensor.shape[axes[0]] // 2, axes[0]) if axes else tensor


def _discarded(_: None) -> Tensor:
    raise RuntimeError("this pass has kept no graph")
