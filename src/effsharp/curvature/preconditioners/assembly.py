"""One preconditioner from pieces that each cover some of the weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from effsharp.curvature.devices import like
from effsharp.curvature.preconditioners.step_rule import Rooted, Solve
from effsharp.curvature.solvers.preconditioner import Diagonal, Preconditioner, draw_pair
from effsharp.curvature.vectors import Layout


@dataclass(frozen=True)
class OnOneWeight:
    weight: Tensor
    inverse: Solve

    def solve(self, vector: Tensor) -> Tensor:
        return self._apply(self.inverse, vector)

    def draw_pair(self, noise: Tensor, _: torch.Generator) -> tuple[Tensor, Tensor]:
        if isinstance(self.inverse, Rooted):
            return (draw := self._apply(self.inverse.root, noise)), draw
        return self.solve(noise), noise

    def _apply(self, function: Solve, vector: Tensor) -> Tensor:
        with torch.no_grad():
            return function(like(vector.view(self.weight.shape), self.weight).clone()).ravel()


@dataclass(frozen=True)
class Block:
    """P⁻¹ is `share` times `inner`'s on these weights."""

    weights: Layout
    inner: Preconditioner
    share: float

    def spans(self, layout: Layout) -> bool:
        same_order = list(map(id, self.weights.parameters)) == list(map(id, layout.parameters))
        return same_order and self.share == 1


@dataclass(frozen=True)
class Assembled:
    """`diagonal` is zero where a block takes over."""

    layout: Layout
    diagonal: Diagonal
    blocks: Sequence[Block]

    def solve(self, vector: Tensor) -> Tensor:
        result = self.diagonal.solve(vector)
        given, views = self._by_weight(vector), self._by_weight(result)
        for block in self.blocks:
            _scatter(block.inner.solve(_gather(given, block)) * block.share, block, views)
        return result

    def draw_pair(self, noise: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        pair = (first := self.diagonal.draw_pair(noise, generator)[0]), first.clone()
        given, sides = self._by_weight(noise), list(map(self._by_weight, pair))
        for block in self.blocks:
            draws = draw_pair(block.inner, _gather(given, block), generator)
            for draw, views in zip(draws, sides, strict=True):
                _scatter(draw * math.sqrt(block.share), block, views)
        return pair

    def _by_weight(self, vector: Tensor) -> dict[Tensor, Tensor]:
        return dict(zip(self.layout.parameters, self.layout.split(vector), strict=True))


def _gather(parts: dict[Tensor, Tensor], block: Block) -> Tensor:
    return block.weights.flatten([parts.get(p) for p in block.weights.parameters])


def _scatter(vector: Tensor, block: Block, views: dict[Tensor, Tensor]) -> None:
    for p, part in zip(block.weights.parameters, block.weights.split(vector), strict=True):
        if p in views:
            views[p].copy_(like(part, views[p]))
