"""The losses that a problem can name."""

from torch import Tensor, nn

from effsharp.experiments.learner import Loss


def half_squares(output: Tensor, target: Tensor) -> Tensor:
    """Σ(output − target)²/2, summed over the batch."""
    return nn.functional.mse_loss(output, target, reduction="sum") / 2


def half_squares_mean(output: Tensor, target: Tensor) -> Tensor:
    """‖output − target‖²/2, averaged over the examples."""
    return half_squares(output, target) / len(output)


LOSSES: dict[str, Loss] = {
    "mse": nn.MSELoss(),
    "cross_entropy": nn.CrossEntropyLoss(),
    "half_squares": half_squares,
    "half_squares_mean": half_squares_mean,
}
