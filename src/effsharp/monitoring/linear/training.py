"""What has been stated of a training loop."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from effsharp.curvature.errors import require_count, require_positive
from effsharp.curvature.products.batches import Batch, with_rows
from effsharp.curvature.products.counting import count_examples
from effsharp.curvature.products.passes import Passes


@dataclass(frozen=True)
class Training:
    """NaN stands for a size that is not known."""

    batch_size: float = math.nan
    dataset_size: float = math.inf
    clip: float | None = None
    """The norm to which the loop clips the gradient."""
    summed: float = math.nan
    """The examples that a summed loss adds up. A step takes the mean of ranks' sums."""
    clip_factor: float | None = None
    """What clipping has multiplied the gradient by, if that is known."""

    @classmethod
    def stated(
        cls, batch_size: int | None, dataset_size: int | None, clip: float | None, ranks: int = 1
    ) -> Self:
        sizes = {"batch_size": batch_size, "dataset_size": dataset_size}
        require_count(**{name: size for name, size in sizes.items() if size is not None})
        require_positive(clip=1 if clip is None else clip)
        size = batch_size or math.nan
        return cls(size, dataset_size or math.inf, clip, size / ranks)

    def stepping_on(self, arguments: tuple[Any, ...]) -> Self:
        """Our optimizers' `step(x, y)` shows how many examples a summed loss adds up."""
        if self.summed > 0 or len(arguments) != 2 or not with_rows(arguments):
            return self
        return replace(self, summed=count_examples(Batch(*arguments), None, True) or math.nan)

    def scale(self, probe: Passes) -> float:
        """A step's loss over the probe's. A sum grows with its examples."""
        return self.summed / probe.samples if probe.loss.is_sum and self.is_scalable(probe) else 1.0

    def is_scalable(self, probe: Passes) -> bool:
        return self.summed > 0 and probe.known_samples is not None

    @property
    def sampling_variance(self) -> float:
        """Of a batch's mean, over one example's."""
        if self.batch_size >= self.dataset_size:
            return 0.0
        return (1 - (self.batch_size - 1) / (self.dataset_size - 1)) / self.batch_size
