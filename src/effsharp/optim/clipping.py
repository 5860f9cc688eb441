"""Clipping of a step's direction."""

from torch import Tensor


def clip_factor(direction: Tensor, limit: float) -> Tensor:
    """min(1, limit/(‖u‖ + 10⁻⁶)), as `clip_grad_norm_` has it, without a host sync."""
    norm = direction.square().sum().sqrt()  # sum adds pairwise; norm loses digits on long vectors
    return (limit / (norm + 1e-6)).clamp(max=1.0)
