"""SGN's metric in units of the damping, M = I + AᵀA, held exactly by its inverse."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError
from effsharp.optim.sgn.row_store import RowStore, allocate


class Metric(Protocol):
    """What the optimizer needs of each form. All tensors are float64."""

    @property
    def form(self) -> str: ...

    @property
    def log_determinant(self) -> float: ...

    def solve(self, vector: Tensor) -> Tensor:
        """M⁻¹v."""

    def extended(self, block: Tensor, slopes: Tensor) -> tuple[Self, Tensor]:
        """M₊ = M + blockᵀblock and M₊⁻¹blockᵀslopes. M stays valid, so a step can be given up."""

    def settled(self) -> Self:
        """The same matrix, ready for the next step. The M that it came from is no longer valid."""

    def state(self) -> dict[str, Any]:
        """A copy of what `restored` needs, as tensors and numbers."""

    def restored(self, state: dict[str, Any]) -> Self: ...


@dataclass(frozen=True)
class ExactMetric:
    """M⁻¹ = P − VᵀV, where P is `dense` if there is one and otherwise I.

    A block A adds the rows L⁻¹AM⁻¹ to V, with LLᵀ = I + AM⁻¹Aᵀ. Once V has `dense_from` rows it
    is folded into P, and so is every later block.
    """

    factors: RowStore
    dense_from: int | None
    memory_limit: float
    dense: Tensor | None = None
    log_determinant: float = 0.0

    @property
    def form(self) -> str:
        return "low_rank" if self.dense is None else "dense"

    def solve(self, vector: Tensor) -> Tensor:
        rows = self.factors.rows
        image = vector if self.dense is None else torch.mv(self.dense, vector)
        return torch.addmv(image, rows.T, torch.mv(rows, vector), alpha=-1)

    def extended(self, block: Tensor, slopes: Tensor) -> tuple[Self, Tensor]:
        earlier = self.factors.rows
        solved = block if self.dense is None else block @ self.dense
        solved = torch.addmm(solved, block @ earlier.T, earlier, alpha=-1)
        factor = damped_cholesky(solved @ block.T, 1.0, block)
        # Transposed, because the solver would otherwise copy the rows into column-major order.
        rows = torch.linalg.solve_triangular(factor.T, solved.T, upper=True, left=False).T
        weights = torch.linalg.solve_triangular(factor, slopes[:, None], upper=False)[:, 0]
        metric = replace(
            self,
            factors=self.factors.appended(rows, self.memory_limit, self.dense_from),
            log_determinant=self.log_determinant + 2 * factor.diagonal().log().sum().item(),
        )
        return metric, weights @ rows

    def settled(self) -> Self:
        rows, dense = self.factors.rows, self.dense
        if dense is None:
            if self.dense_from is None or len(rows) < self.dense_from:
                return self
            size = rows.shape[1]
            dense = torch.eye(size, out=allocate(size, size, rows.device, self.memory_limit))
        dense.addmm_(rows.T, rows, alpha=-1)
        return replace(self, factors=RowStore(rows.new_empty(0, len(dense))), dense=dense)

    def state(self) -> dict[str, Any]:
        return {
            "rows": self.factors.rows.clone(),
            "dense": None if self.dense is None else self.dense.clone(),
            "log_determinant": self.log_determinant,
        }

    def restored(self, state: dict[str, Any]) -> Self:
        like, dense = self.factors.storage, state["dense"]
        return replace(
            self,
            factors=RowStore(state["rows"].to(like, copy=True), len(state["rows"])),
            dense=None if dense is None else dense.to(like, copy=True),
            log_determinant=state["log_determinant"],
        )


def damped_cholesky(gram: Tensor, shift: float, block: Tensor) -> Tensor:
    """The factor of gram + shift · I, unless rounding errors of the size ε‖block‖² swamp it."""
    damped = gram.clone()
    damped.diagonal().add_(shift)
    factor, failed = torch.linalg.cholesky_ex(damped)
    largest = torch.linalg.vector_norm(block, dim=1).max().square().item()
    if failed or not largest * torch.finfo(torch.float64).eps < shift:
        raise NonFiniteError(
            f"α‖∇φ‖² is {largest:.3g} times the damping, which is lost to rounding: training has "
            "diverged, or needs more damping"
        )
    return factor
