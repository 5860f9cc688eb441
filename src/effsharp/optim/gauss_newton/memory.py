"""The metric M ← ρM + G, and solves with M + λI in the smaller of two spaces. All is float64."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from effsharp.curvature.memory import require_memory
from effsharp.curvature.preconditioners.rows import Outer, Rows, Stored
from effsharp.optim.sgn.sketch import frequent_directions

Solve = Callable[[Tensor], Tensor]
# Frequent Directions bounds what it drops by δI. Most directions hold far less, and all of δ would
# slow them for good; with none of it, steps fit each batch's noise there.
_SHED_SHARE = 0.1


@dataclass(frozen=True)
class Sketch:
    """SᵀS + δI, for the `rows` S and `shed` δ."""

    rows: Tensor
    shed: float = 0.0

    def rescaled(self, factors: Tensor) -> "Sketch":
        return Sketch(self.rows * factors, self.shed)


class WeightSpace:
    """M as a p × p `matrix`. `scale`, its largest entry, sets the size of its rounding."""

    def __init__(self, matrix: Tensor, batch: Tensor | None = None) -> None:
        self.matrix, self._batch = matrix, matrix if batch is None else batch
        self.scale = matrix.diagonal().max().item()

    @classmethod
    def of(
        cls,
        earlier: "WeightSpace | Sketch",
        fading: float,
        chunks: Iterable[Rows],
        penalty: Tensor | None,
    ) -> Self:
        like = earlier.rows if isinstance(earlier, Sketch) else earlier.matrix
        size = like.shape[1]
        remedy = 'Use form="low_rank", with fewer examples in a batch than there are weights.'
        # G, M, M + λI and its factor, beside the last step's G and M, which the first step lacks.
        needed = (6 if isinstance(earlier, Sketch) else 4) * 8 * size**2
        require_memory(needed, like.device, f"a metric of {size:,} weights", remedy)
        batch = like.new_zeros(size, size)
        for rows in chunks:
            rows.add_outer_products(batch)
        if penalty is not None:
            batch.diagonal().add_(penalty)
        if not isinstance(earlier, Sketch):
            return cls(batch.add(like, alpha=fading), batch)
        matrix = torch.addmm(batch, like.T, like, alpha=fading)
        matrix.diagonal().add_(fading * earlier.shed)
        return cls(matrix, batch)

    def inverse(self, damping: float) -> Solve | None:
        """v ↦ (M + λI)⁻¹v, or None if λ is lost to rounding."""
        return _damped_inverse(self.matrix, damping)

    def curvature(self, step: Tensor) -> float:
        """sᵀGs, for the latest batch's G."""
        return (step @ self._batch @ step).item()

    def diagonal(self) -> Tensor:
        """Of that G."""
        return self._batch.diagonal()

    def rescaled(self, factors: Tensor) -> "WeightSpace":
        return WeightSpace(self.matrix * factors * factors[:, None])

    def state(self) -> dict[str, Any]:
        return {"matrix": self.matrix.clone()}


class ResidualSpace:
    """M = SᵀS + δI, where S holds a sketch of the earlier batches above the latest one's rows."""

    def __init__(self, earlier: Sketch, batch: Rows) -> None:
        self._old, self._shed, self._new = earlier.rows, earlier.shed, batch
        old = len(self._old)
        self.count = old + batch.count
        self._gram = gram = self._old.new_empty(self.count, self.count)
        gram[:old, :old], gram[old:, old:] = self._old @ self._old.T, batch.gram()
        if old:
            gram[old:, :old] = torch.cat([piece @ self._old.T for piece in batch.pieces(32)])
            gram[:old, old:] = gram[old:, :old].T
        self.scale = gram.diagonal().max().item()

    @classmethod
    def of(cls, earlier: Sketch, fading: float, chunks: Iterable[Rows], count: int) -> Self:
        (old, size), device = earlier.rows.shape, earlier.rows.device
        what = f"a solve for {count:,} residuals and {old:,} directions of {size:,} weights"
        needed = 8 * (5 * (old + count) ** 2 + 2 * old * size)
        remedy = 'form="dense"' if count > size else "a smaller batch, or a lower rank"
        require_memory(needed, device, what, f"Use {remedy}.")
        faded = Sketch(earlier.rows * fading**0.5, fading * earlier.shed)
        return cls(faded, Rows.concatenate(chunks, count))

    def inverse(self, damping: float) -> Solve | None:
        """By (SᵀS + cI)⁻¹ = (I − Sᵀ(SSᵀ + cI)⁻¹S)/c."""
        if (inner := _damped_inverse(self._gram, shift := damping + self._shed)) is None:
            return None

        def solve(vector: Tensor) -> Tensor:
            images = torch.cat([self._old @ vector, self._new.times(vector)])
            old, new = inner(images).tensor_split([len(self._old)])
            return (vector - old @ self._old - self._new.combine(new)) / shift

        return solve

    def curvature(self, step: Tensor) -> float:
        return self._new.times(step).square().sum().item()

    def diagonal(self) -> Tensor:
        return self._new.squares()

    def sketch(self, rank: int | None) -> Sketch:
        """M itself, or its `rank` leading directions if it has over twice as many rows."""
        is_whole, size = rank is None or self.count <= 2 * rank, self._old.shape[1]
        kept = self.count if rank is None or is_whole else rank
        what = f"a memory of {kept:,} directions of {size:,} weights"
        require_memory(3 * 8 * kept * size, self._old.device, what, "Use a lower rank.")
        if is_whole:
            return Sketch(torch.cat([self._old, *self._new.pieces()]), self._shed)
        mixing, floor = frequent_directions(self._gram, kept)
        rows, done = mixing[: len(self._old)].T @ self._old, len(self._old)
        for piece in self._new.pieces(32):
            rows.addmm_(mixing[done : done + len(piece)].T, piece)
            done += len(piece)
        return Sketch(rows, self._shed + _SHED_SHARE * floor)

    def state(self) -> dict[str, Any]:
        blocks = [[tensor.clone() for tensor in block.tensors] for block in self._new.blocks]
        return {"rows": self._old.clone(), "shed": self._shed, "batch": blocks}


Metric = WeightSpace | ResidualSpace


def restored(state: dict[str, Any], device: torch.device) -> Metric:
    if "matrix" in state:
        return WeightSpace(state["matrix"].to(device, copy=True))
    parts = [[tensor.to(device, copy=True) for tensor in block] for block in state["batch"]]
    batch = Rows([Stored(*part) if len(part) == 1 else Outer(*part) for part in parts])
    return ResidualSpace(Sketch(state["rows"].to(device, copy=True), state["shed"]), batch)


def _damped_inverse(matrix: Tensor, shift: float) -> Solve | None:
    damped = matrix.clone()
    damped.diagonal().add_(shift)
    factor, failed = torch.linalg.cholesky_ex(damped)

    def solve(vector: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
        return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]

    return None if failed else solve
