"""Lending a model for training, after which it is as it was."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.borrowing.kernels import override

AS_GIVEN = torch.bool
"""The precision that widens no other."""


class Loan(Isolation):
    """The weights hold copies. Precision, kernels and gradient hooks stay those of training."""

    def __init__(self, roots: Iterable[nn.Module], device: torch.device) -> None:
        super().__init__(roots, device, AS_GIVEN, copies_weights=True)
        self._frozen = {}  # the passes of one run build on each other
        for weights, stand_in in self._stand_ins:
            for hook in (weights._backward_hooks or {}).values() if weights.requires_grad else ():
                stand_in.register_hook(hook)

    def _set_up_passes(self, stack: ExitStack) -> None:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if torch.is_autocast_enabled(self._device.type):  # it would cache the first step's weights
            stack.enter_context(torch.autocast(self._device.type, enabled=False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))


@contextmanager
def own_draws(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """Afterwards the global random streams are as they were."""
    with (quiet := Isolation([], device, AS_GIVEN)).same_draws():
        if seed is not None:
            quiet.reseed(seed)
        yield


@contextmanager
def training_mode(model: nn.Module) -> Iterator[None]:
    with ExitStack() as stack:
        for module in model.modules():
            override(stack, module, "training", module.training)
        model.train()
        yield
