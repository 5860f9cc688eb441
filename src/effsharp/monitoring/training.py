"""What is known of a training loop."""

import math
from dataclasses import dataclass
from typing import Self

from effsharp.curvature.errors import require_count, require_positive


@dataclass(frozen=True)
class Training:
    """NaN stands for a size that is not known."""

    batch_size: float
    dataset_size: float = math.inf
    clip: float | None = None
    """The norm to which the loop has clipped the gradient."""
    clip_factor: float | None = None
    """What that has multiplied the gradient by, if it is known."""
    parts: int = 1
    """The gradient is the mean of this many, such as one from each rank."""

    @classmethod
    def stated(
        cls, batch_size: int | None, dataset_size: int | None, clip: float | None, parts: int = 1
    ) -> Self:
        sizes = {"batch_size": batch_size, "dataset_size": dataset_size}
        require_count(**{name: size for name, size in sizes.items() if size is not None})
        require_positive(clip=1 if clip is None else clip)
        return cls(batch_size or math.nan, dataset_size or math.inf, clip, parts=parts)

    @property
    def summed(self) -> float:
        """The examples that a summed loss adds up."""
        return self.batch_size / self.parts

    @property
    def sampling_variance(self) -> float:
        """Of a batch's mean, over one example's."""
        if self.batch_size >= self.dataset_size:
            return 0.0
        return (1 - (self.batch_size - 1) / (self.dataset_size - 1)) / self.batch_size
