"""What one pass over the data finds out, on one rank or on all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from effsharp.curvature.devices import Number, is_at_hand, read
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import with_rows
from effsharp.curvature.products.borrowing.fence import Fence
from effsharp.curvature.products.forward import Forward
from effsharp.curvature.products.inspection import Suspects
from effsharp.curvature.products.trees import tensors_in


@dataclass
class Census:
    """Its numbers stay on the device until it is settled."""

    eps: float
    """Of the least precise of the weights and the losses."""
    sizes: list[int] = field(default_factory=list)
    denominators: list[Any] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    suspects: Suspects = field(default_factory=Suspects)
    losses: set[object] = field(default_factory=set)
    """Each batch's built-in loss, if any."""
    is_counted: bool = True
    has_sequences: bool = False
    has_flattened: bool = False
    has_penalty: bool = False
    nans: dict[tuple[str, int], Any] = field(default_factory=dict)
    """Whether the "inputs" or the "targets" of a batch hold one."""

    @classmethod
    def joined(cls, parts: list["Census"]) -> "Census":
        whole = cls(max(part.eps for part in parts))
        for part in parts:
            whole.sizes += part.sizes
            whole.denominators += part.denominators
            whole.values += part.values
            whole.losses |= part.losses
            whole.suspects.add(part.suspects)
            whole.is_counted &= part.is_counted
            whole.has_sequences |= part.has_sequences
            whole.has_flattened |= part.has_flattened
            whole.has_penalty |= part.has_penalty
        return whole

    def look_for_nan(self, name: str, part: object, index: int) -> None:
        # Infinities are left to the loss to report, as attention masks hold them.
        dense = [t for t in tensors_in(part) if t.is_floating_point() and t.layout == torch.strided]
        self.nans[name, index] = found = sum(tensor.isnan().any() for tensor in dense)
        if name == "inputs" and is_at_hand(found):
            self.require_numbers(name, index)

    def require_numbers(self, name: str, index: int) -> None:
        if self.nans.get((name, index)):
            raise NonFiniteError(f"the {name} of batch {index} contain NaN")

    def count(self, forward: Forward) -> bool:
        """Add a batch, whose value is to follow. False if it is known to have no label."""
        denominator = forward.loss_fn.denominator(forward.batch.target, forward.size)
        self.sizes.append(forward.size)
        self.denominators.append(denominator)
        self.is_counted &= forward.is_counted
        for shape in [f.shape for f in with_rows(forward.loss_fn.prediction(forward.output))]:
            self.has_sequences |= len(shape) > 2
            self.has_flattened |= shape[0] != forward.size
        if may_have_label := not is_at_hand(denominator) or bool(denominator):
            self.losses.add(forward.loss_fn.builtin)
        return may_have_label

    def settle(self, fence: Fence, others: Sequence[Number] = ()) -> list[float]:
        """Read its numbers, and `others` with them, for one wait."""
        groups = self.denominators, self.values, self.nans.values(), fence.breaches.values(), others
        numbers = iter(read([number for group in groups for number in group]))
        parts = [list(itertools.islice(numbers, len(group))) for group in groups]
        self.denominators, self.values = parts[:2]
        self.nans = dict(zip(self.nans, parts[2], strict=True))
        for index in range(len(self.sizes)):
            self.require_numbers("inputs", index)
        fence.require_clear(parts[3])
        return parts[4]

    def terms(self, weights: list[float]) -> list[float]:
        return [w * value if w else 0.0 for w, value in zip(weights, self.values, strict=True)]

    def weights(self, total: float, is_sum: bool) -> list[float]:
        """Each batch's share of a loss whose denominator is `total`."""
        return [float(bool(d)) if is_sum else d / total for d in self.denominators]
