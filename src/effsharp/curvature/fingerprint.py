"""Noticing that a model's weights have changed."""

import torch
from torch import Tensor, nn

from effsharp.curvature.vectors import is_distributed, local

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_FEW = 64


class Fingerprint:
    """Of the weights' bits. Fused optimizers and `.data` change those without telling autograd."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._weights = model, list(model.parameters())
        self._sums = self._present()

    def require_same(self) -> None:
        is_sharded = any(map(is_distributed, self._weights))  # FSDP2 swaps them as it runs
        are_same = is_sharded or set(self._weights) == set(self._model.parameters())
        if not (are_same and torch.equal(self._present(), self._sums)):
            raise RuntimeError("the weights have changed since this curvature was set up")

    def _present(self) -> Tensor:
        values = (local(p).detach() for p in self._weights)
        sums = [part for each in values if type(each) is Tensor for part in _sums(each)]
        return torch.cat([part.to(sums[0].device) for part in sums])


def _sums(weights: Tensor) -> list[Tensor]:
    """Sums that wrap around. That of all shows any one change, and the rest a new order."""
    bits = weights.flatten().view(_INTEGERS[weights.element_size()])
    whole = len(bits) - len(bits) % _FEW
    by_place = bits[:whole].view(-1, _FEW).sum(0, dtype=bits.dtype)
    return [part.long() for part in (by_place, bits[whole:], bits[:: whole // _FEW or 1])]
