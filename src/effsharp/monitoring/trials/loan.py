"""Lending a model for training, after which it is as it was."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from effsharp.curvature.products.borrowing.isolation import Isolation
from effsharp.curvature.products.borrowing.overrides import override

AS_GIVEN = torch.bool
"""The precision that widens no other."""


class Loan(Isolation):
    """The weights hold copies. Precision, kernels and gradient hooks stay those of training.

    The passes of one run build on each other.
    """

    def __init__(self, roots: Iterable[object], device: torch.device) -> None:
        super().__init__(roots, device, AS_GIVEN, ["copies"], is_exact=False)
        for weights, stand_in in self._stand_ins:
            for hook in (weights._backward_hooks or {}).values() if weights.requires_grad else ():
                stand_in.register_hook(hook)


@contextmanager
def training_mode(model: nn.Module) -> Iterator[None]:
    with ExitStack() as stack:
        for module in model.modules():
            override(stack, module, "training", module.training)
        model.train()
        yield
