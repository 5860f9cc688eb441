"""SGN's metric in bounded memory, by Frequent Directions (Liberty, 2013)."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from effsharp.optim.sgn.metric import damped_cholesky
from effsharp.optim.sgn.row_store import RowStore, allocate


@dataclass(frozen=True)
class SketchedMetric:
    """M = (1 + δ)I + SᵀS in place of I + AᵀA, with 0 ⪯ AᵀA − SᵀS ⪯ δI.

    When a block would take S beyond 2ℓ rows, S first shrinks to ℓ = `size`: its squared singular
    values lose the (ℓ + 1)-th, which δ = `shed` gains. For j ≤ ℓ, and Aⱼ the best approximation of
    rank j, δ ≤ ‖A − Aⱼ‖²_F/(ℓ + 1 − j). The newest block always enters whole.
    """

    form: ClassVar[str] = "sketch"
    store: RowStore
    size: int
    memory_limit: float
    gram: Tensor
    factor: Tensor
    """The Cholesky factor of (1 + δ)I + SSᵀ."""
    shed: float = 0.0

    @property
    def log_determinant(self) -> float:
        outside = (self.store.storage.shape[1] - self.store.count) * math.log1p(self.shed)
        return outside + 2 * self.factor.diagonal().log().sum().item()

    def solve(self, vector: Tensor) -> Tensor:
        return (vector - self._combine(self.store.rows @ vector)) / (1 + self.shed)

    def extended(self, block: Tensor, slopes: Tensor) -> tuple[Self, Tensor]:
        full = self.store.count > max(self.size, 2 * self.size - len(block))
        store, gram, shed = self._shrunk() if full else (self.store, self.gram, self.shed)
        old = store.count
        store = store.appended(block, self.memory_limit, 2 * self.size)
        border = block @ store.rows.T
        gram = torch.cat([torch.cat([gram, border[:, :old].T], dim=1), border])
        factor = damped_cholesky(gram, 1 + shed, block)
        metric = replace(self, store=store, gram=gram, factor=factor, shed=shed)
        # M⁻¹Sᵀc = Sᵀ((1 + δ)I + SSᵀ)⁻¹c, which has no difference to cancel in.
        return metric, metric._combine(torch.cat([slopes.new_zeros(old), slopes]))

    def settled(self) -> Self:
        return self

    def state(self) -> dict[str, Any]:
        tensors = {"rows": self.store.rows, "gram": self.gram, "factor": self.factor}
        return {name: tensor.clone() for name, tensor in tensors.items()} | {"shed": self.shed}

    def restored(self, state: dict[str, Any]) -> Self:
        rows, gram, factor = (state[k].to(self.gram, copy=True) for k in ("rows", "gram", "factor"))
        store = RowStore(rows, len(rows))
        return replace(self, store=store, gram=gram, factor=factor, shed=state["shed"])

    def _combine(self, weights: Tensor) -> Tensor:
        return torch.cholesky_solve(weights[:, None], self.factor)[:, 0] @ self.store.rows

    def _shrunk(self) -> tuple[RowStore, Tensor, float]:
        rows, kept = self.store.rows, self.size
        mixing, floor = frequent_directions(self.gram, kept)
        storage = allocate(2 * kept, rows.shape[1], rows.device, self.memory_limit)
        torch.mm(mixing.T, rows, out=storage[:kept])
        return RowStore(storage, kept), mixing.T @ self.gram @ mixing, self.shed + floor


def frequent_directions(gram: Tensor, kept: int) -> tuple[Tensor, float]:
    """W and δ, from SSᵀ, such that the `kept` rows T = WᵀS have 0 ⪯ SᵀS − TᵀT ⪯ δI."""
    values, vectors = torch.linalg.eigh(gram)
    floor = max(values[-kept - 1].item(), 0.0)
    values, vectors = values[-kept:], vectors[:, -kept:]
    return vectors * torch.where(values > floor, 1 - floor / values, 0).sqrt(), floor
