"""What one pass over the data finds out, on one rank or on all."""

from dataclasses import dataclass, field

import torch

from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.products.batches import with_rows
from effsharp.curvature.products.forward import Forward
from effsharp.curvature.products.inspection import Suspects
from effsharp.curvature.products.trees import tensors_in


@dataclass
class Census:
    eps: float
    """Of the least precise of the weights and the losses."""
    sizes: list[int] = field(default_factory=list)
    denominators: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    suspects: Suspects = field(default_factory=Suspects)
    losses: set[tuple[object, bool]] = field(default_factory=set)
    """Each batch's built-in loss, if any, and whether it is a sum."""
    is_counted: bool = True
    has_sequences: bool = False
    has_flattened: bool = False
    has_summed_penalty: bool = False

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
            whole.has_summed_penalty |= part.has_summed_penalty
        return whole

    def count(self, forward: Forward, denominator: float) -> None:
        self.sizes.append(forward.size)
        self.denominators.append(denominator)
        if denominator:
            self.losses.add((forward.loss_fn.builtin, forward.loss_fn.is_sum))
        self.is_counted &= forward.is_counted
        for shape in [f.shape for f in with_rows(forward.loss_fn.prediction(forward.output))]:
            self.has_sequences |= len(shape) > 2
            self.has_flattened |= shape[0] != forward.size

    def terms(self, weights: list[float]) -> list[float]:
        return [weight * value for weight, value in zip(weights, self.values, strict=True)]

    def weights(self, total: float, is_sum: bool) -> list[float]:
        """Each batch's share of a loss whose denominator is `total`."""
        return [float(bool(d)) if is_sum else d / total for d in self.denominators]


def require_numbers(name: str, part: object, index: int) -> None:
    # Infinities are left to the loss to report, as attention masks hold them.
    dense = (t for t in tensors_in(part) if t.is_floating_point() and t.layout == torch.strided)
    if any(tensor.isnan().any() for tensor in dense):
        raise NonFiniteError(f"the {name} of batch {index} contain NaN")
