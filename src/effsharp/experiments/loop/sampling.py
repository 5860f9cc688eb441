"""The batch of each step.

Each draw has a generator of its own, seeded by the run's seed and the epoch or step. So there is
no state to restore after a restart, and every device sees the same batches.
"""

import numpy as np
import torch
from torch import Tensor

from effsharp.experiments.dataset import Dataset, Examples
from effsharp.experiments.specs.spec import RunSpec

_EPOCH, _STEP, _PROBE = range(3)


class Batches:
    def __init__(self, dataset: Dataset, spec: RunSpec) -> None:
        self._dataset, self._spec = dataset, spec
        self._size = len(dataset.train[0])
        self._epoch: tuple[int, Tensor, Tensor | None] | None = None

    def at(self, step: int) -> Examples:
        """The batch that leads from θ_step. An epoch keeps its short last batch."""
        spec = self._spec
        if spec.batch_size is None:
            return self._dataset.train
        if spec.sampling == "independent":
            return self._gather(*self._draw(_STEP, step, spec.batch_size))
        epoch, position = divmod(step, spec.steps_per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            self._epoch = (epoch, *self._draw(_EPOCH, epoch, self._size))
        _, order, draws = self._epoch
        part = slice(position * spec.batch_size, (position + 1) * spec.batch_size)
        return self._gather(order[part], None if draws is None else draws[part])

    def sample(self, step: int, count: int) -> Examples:
        """A newly shuffled batch for the probes of this step, augmented if training's are."""
        indices, draws = self._draw(_PROBE, step, count)
        return self._gather(indices, draws if self._spec.batch_size else None)

    def _draw(self, purpose: int, index: int, count: int) -> tuple[Tensor, Tensor | None]:
        seed = np.random.SeedSequence([self._spec.seed, purpose, index]).generate_state(1)
        generator = torch.Generator().manual_seed(int(seed[0]))
        device, augmentation = self._dataset.train[0].device, self._dataset.augmentation
        order = torch.randperm(self._size, generator=generator)[:count].to(device)
        return order, augmentation.draw(count, generator).to(device) if augmentation else None

    def _gather(self, indices: Tensor, draws: Tensor | None) -> Examples:
        x, y = (tensor[indices] for tensor in self._dataset.train)
        if self._dataset.augmentation is not None and draws is not None:
            x = self._dataset.augmentation.apply(x, draws)
        return x, y
