"""Which examples and positions of a batch are padding, which K-FAC's factors leave out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.backward import MaybeTensors, derivative, filled, pull_back
from effsharp.curvature.products.layers import LayerCall
from effsharp.curvature.products.losses import Loss


class Padding:
    """An output is padding if the loss ignores it, and a position if only such outputs need it.

    Attributes:
        counted: For each of the `outputs`, a mask that broadcasts to it.
        examples: The number of those that have any output that counts.
    """

    def __init__(
        self, loss_fn: Loss, loss: Tensor, target: Any, outputs: Sequence[Tensor], size: int
    ) -> None:
        self._outputs, self._size = outputs, size
        self._generator = torch.Generator().manual_seed(0)
        self.counted: list[Tensor | None] = [None]
        if not loss_fn.builtin:
            self.counted = list(self._felt_by(loss))
        elif (ignored := loss_fn.ignored(target)) is not None:
            self.counted = [~torch.atleast_1d(ignored).unsqueeze(1)]
        masks = [mask for mask in self.counted if mask is not None]
        self._is_labelled = None
        if len(masks) == len(outputs) and all(len(mask) % size == 0 for mask in masks):
            is_labelled = torch.cat([mask.reshape(size, -1) for mask in masks], dim=1).any(1)
            self._is_labelled = is_labelled if 0 < is_labelled.sum() < size else None
        self.examples = size if self._is_labelled is None else int(self._is_labelled.sum())

    def removed_from(self, calls: Sequence[LayerCall]) -> list[LayerCall]:
        """The same calls, with inputs that are zero on the padding."""
        by_position = [call for call in calls if self._has_positions(call)]
        reached = dict(zip(map(id, by_position), self._reached(by_position), strict=True))
        result = []
        for call in calls:
            mask = reached.get(id(call))
            if mask is None and self._is_labelled is not None and len(call.input) == self._size:
                mask = self._is_labelled.view(-1, *[1] * (call.input.ndim - 1))
            inputs = call.input if mask is None else call.input.masked_fill(~mask, 0)
            result.append(LayerCall(call.layer, inputs, call.output))
        return result

    def _has_positions(self, call: LayerCall) -> bool:
        is_one_row_each = call.input.ndim <= 2 and len(call.input) == self._size
        return isinstance(call.layer, nn.Linear) and not is_one_row_each

    def _reached(self, calls: Sequence[LayerCall]) -> list[Tensor | None]:
        """The positions that any counted output depends on."""
        if not calls:
            return []
        pairs = zip(self._noise(), self.counted, strict=True)
        seeds = [noise if mask is None else noise * mask for noise, mask in pairs]
        slopes = pull_back(self._outputs, [call.output for call in calls], seeds)
        return [s if s is None else _or_all(s.ne(0).any(-1, keepdim=True)) for s in slopes]

    def _felt_by(self, loss: Tensor) -> Iterator[Tensor]:
        """The entries in which it has a slope, or a curvature, as it has where a fit is perfect."""
        slopes = derivative(loss, self._outputs, graph=True)
        bends: MaybeTensors = [None] * len(slopes)
        with suppress(RuntimeError):  # torch has no second derivative of it
            bends = pull_back(slopes, self._outputs, self._noise())
        for slope, bend in zip(*(filled(x, self._outputs) for x in (slopes, bends)), strict=True):
            yield _or_all(slope.ne(0) | bend.ne(0))

    def _noise(self) -> list[Tensor]:
        draw = partial(torch.randn, generator=self._generator, device="cpu")
        return [draw(output.shape).to(output) for output in self._outputs]


def _or_all(mask: Tensor) -> Tensor:
    """Nothing has a slope behind a layer of zeros, and that is no padding."""
    return mask | ~mask.any()
