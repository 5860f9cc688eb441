"""Exact solves with a damped Fisher: whole, diagonal or by layers."""

import itertools
import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import widened
from effsharp.curvature.errors import NonFiniteError
from effsharp.curvature.memory import require_memory
from effsharp.curvature.preconditioners.rows import Rows
from effsharp.curvature.solvers.preconditioner import BlockDiagonal, Diagonal, Preconditioner
from effsharp.curvature.vectors import Layout


class DampedFisher:
    """P = RᵀR + γI for an R of `count` rows, through the smaller of RᵀR and RRᵀ.

    With fewer rows than weights, P⁻¹v = (v − Rᵀ(RRᵀ + γI)⁻¹Rv)/γ. For v in the range of Rᵀ that
    difference cancels in proportion to the condition number, hence float64 throughout.
    """

    def __init__(self, chunks: Iterable[Rows], count: int, layout: Layout, damping: float) -> None:
        self.damping, layout = damping, layout.widened(torch.float64)
        order = min(count, layout.size)
        require_memory(
            3 * 8 * order**2,
            layout.device,
            f"factorising a Fisher of rank {order:,}",
            "Use fewer examples, or a diagonal or K-FAC preconditioner.",
        )
        self._rows = Rows.concatenate(chunks, count) if count < layout.size else None
        if self._rows is not None:
            self._gram = self._rows.gram()
        else:
            self._gram = torch.zeros(order, order, dtype=torch.float64, device=layout.device)
            for chunk in chunks:
                chunk.add_outer_products(self._gram)
        damped = self._gram.clone()
        damped.diagonal().add_(damping)
        largest = damped.diagonal().max().item()
        self._factor, failed = torch.linalg.cholesky_ex(damped)
        if failed or not largest * torch.finfo(torch.float64).eps < damping:
            raise NonFiniteError(
                f"the Fisher has entries of size {largest:.3g}, beside which a damping of "
                f"{damping:.3g} is lost to rounding: training has diverged, or needs more damping"
            )

    def solve(self, vector: Tensor) -> Tensor:
        vector = widened(vector)
        if self._rows is None:
            return self._solve_gram(vector)
        explained = self._rows.combine(self._solve_gram(self._rows.times(vector)))
        return (vector - explained) / self.damping

    def draw_gaussian(self, generator: torch.Generator) -> Tensor:
        """A draw from N(0, P)."""

        def normal(size: int) -> Tensor:
            noise = torch.randn(size, generator=generator, dtype=torch.float64, device="cpu")
            return noise.to(self._gram.device)

        if self._rows is None:
            return self._factor @ normal(len(self._factor))
        noise = math.sqrt(self.damping) * normal(sum(self._rows.widths))
        return self._rows.combine(normal(self._rows.count)) + noise

    def smallest_eigenvalue(self) -> float:
        """λ_min(P), which is γ unless the Fisher has full rank."""
        if self._rows is not None:
            return self.damping
        values = torch.linalg.eigvalsh(self._gram)
        noise = len(values) * torch.finfo(torch.float64).eps * values[-1].item()
        return self.damping + (values[0].item() if values[0] > noise else 0.0)

    def leading_eigenpairs(self, count: int, cutoff: float) -> Iterator[tuple[float, Tensor]]:
        """Up to `count` eigenpairs of the undamped Fisher, down to `cutoff` of the largest."""
        values, vectors = torch.linalg.eigh(self._gram)
        for value, vector in zip(values.flip(0)[:count].tolist(), vectors.T.flip(0), strict=False):
            if value > max(cutoff * values[-1].item(), 0):
                full = vector if self._rows is None else self._rows.combine(vector)
                yield value, full / full.norm()

    def _solve_gram(self, vector: Tensor) -> Tensor:
        # cholesky_solve would copy the factor on every call.
        half = torch.linalg.solve_triangular(self._factor, vector[:, None], upper=False)
        return torch.linalg.solve_triangular(self._factor.T, half, upper=True)[:, 0]


def diagonal_fisher(chunks: Iterable[Rows], layout: Layout, damping: float) -> Diagonal:
    """P = diag(RᵀR) + γI."""
    once = 0.0 if layout.ranks.rank else damping
    diagonal = layout.widened(torch.float64).zeros().add_(once)
    for chunk in chunks:
        diagonal += chunk.squares()
    if not layout.ranks.add(diagonal).isfinite().all():
        raise NonFiniteError("the Fisher's diagonal is not finite: training has diverged")
    return Diagonal(layout.cast(diagonal.reciprocal_()))


def block_fisher(
    chunks: Iterable[Rows], count: int, model: nn.Module, layout: Layout, damping: float
) -> BlockDiagonal:
    """P = γI plus the diagonal blocks of RᵀR, one for the weight and bias of each layer."""
    rows = Rows.concatenate(chunks, count)
    layer_of = {id(p): name.rpartition(".")[0] for name, p in model.named_parameters()}
    columns = zip(layout.parameters, rows.blocks, strict=True)
    sizes: list[int] = []
    blocks: list[Preconditioner] = []
    for _, members in itertools.groupby(columns, key=lambda column: layer_of[id(column[0])]):
        parameters, layer_blocks = zip(*members, strict=True)
        layer = Layout(parameters)
        sizes.append(layer.size)
        blocks.append(DampedFisher([Rows(layer_blocks)], rows.count, layer, damping))
    return BlockDiagonal(sizes, blocks)
