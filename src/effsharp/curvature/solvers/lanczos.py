"""Extreme eigenpairs of a pencil, each with an error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError, require_count, require_positive
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.krylov import Krylov, VectorAndDual
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.solvers.preconditioner import Covariance

End = Literal["largest", "smallest", "magnitude"]

MAX_STEPS = 1000

# A solve from noise goes on until it has ruled out an eigenvalue far beyond the one it has found,
# for any eigenvector whose share of the noise is at least this fraction of the typical 1/√d.
_UNLUCKY_SHARE = 0.1
# A start says nothing of the other eigenvalues. They are ruled out from `tol` on, down to this.
_RARE_SHARE = 1e-3
# In P's inner product a share can be smaller still, by the root of P's condition number.
_METRIC_SKEW = 1e-3
# Keeps the start apart from what a script that is seeded with the same number has drawn.
_SEED_OFFSET = 0x1A2C_0000


def private_generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed + _SEED_OFFSET)


@dataclass(frozen=True)
class Eigenpair:
    value: float
    error: float
    converged: bool
    vectors: VectorAndDual


@dataclass(frozen=True)
class Lanczos:
    """Solves until a residual is below max(`tol` · |λ|, `floor`), or for `max_steps` steps."""

    pencil: Pencil
    tol: float
    seed: int = 0
    max_steps: int = MAX_STEPS
    floor: float = 0.0
    basis: int | None = None
    """The vectors to hold, where memory counts for more than products."""

    def __post_init__(self) -> None:
        require_positive(tol=self.tol)
        require_count(max_steps=self.max_steps)
        self.pencil.layout.ranks.require_same(tol=self.tol, max_steps=self.max_steps)

    def extreme(self, end: End) -> Eigenpair:
        """The eigenpair at one end."""
        self.pencil.begin(self.tol)
        return self._run(self.pencil.noise(private_generator(self.seed)), end)[0]

    def outermost(self, start: Tensor | None) -> Eigenpair:
        """The largest eigenpair, from an earlier eigenvector in weight coordinates if there is one.

        A small residual cannot tell the top eigenvector from one that has been overtaken. So noise
        is searched, beside the pair found, until it is seen to hold no larger eigenvalue.
        """
        self.pencil.begin(self.tol)
        generator, guess = private_generator(self.seed), self._dual_of(start)
        first = self.pencil.noise(generator) if guess is None else guess
        (top,) = self._run(first, "largest", is_guess=guess is not None)
        del first, guess
        while self.pencil.layout.dimension > 1:
            other = (rest := self._with_steps_left()) and rest._beyond(top, generator)
            if not isinstance(other, tuple) or not (rest := self._with_steps_left()):
                return replace(top, converged=top.converged and other is True)
            (top,) = rest._run(other[1].clone(), "largest", is_guess=True)
        return top

    def _with_steps_left(self) -> "Lanczos | None":
        left = self.max_steps - self.pencil.own_products
        return replace(self, max_steps=left) if left > 0 else None

    def several(self, end: End, count: int) -> list[Eigenpair]:
        """The `count` outermost eigenpairs, from the outside in, with their multiplicities."""
        self.pencil.begin(self.tol)
        generator = private_generator(self.seed)
        found = self._run(self.pencil.noise(generator), end, count)
        # One Krylov space holds one vector of each eigenspace, so look again beside those found.
        while count > 1 and len(found) < self.pencil.layout.dimension:
            (extra,) = self._run(self.pencil.noise(generator), end, locked=found)
            lead = _outwardness(extra.value, end) - _outwardness(found[:count][-1].value, end)
            if len(found) >= count and lead <= extra.error + found[count - 1].error:
                break
            found = sorted([*found, extra], key=lambda pair: -_outwardness(pair.value, end))
        return found[:count]

    def _run(
        self,
        first: Tensor,
        end: End,
        count: int = 1,
        *,
        is_guess: bool = False,
        locked: Sequence[Eigenpair] = (),
    ) -> list[Eigenpair]:
        """Converge `count` pairs from the dual vector `first`, which is noise or a guess."""
        krylov, doubt = self._krylov(first, count, locked), None
        del first
        for order in self._steps(krylov, end, count):
            wanted = order[:count]
            done = krylov.exhausted or (
                len(wanted) == count
                and all(self._settled(krylov, index, doubt or 0.0) for index in wanted)
                and (is_guess or self._nothing_far_beyond(krylov, end))
            )
            if done and doubt is None:  # it takes a part of the tolerance, so look again
                doubt = self._doubt(krylov, wanted)
                done = krylov.exhausted or all(self._settled(krylov, i, doubt) for i in wanted)
            if done:
                break
        if doubt is None and count > 1:  # some of them may have converged
            doubt = self._doubt(krylov, wanted)
        return [self._eigenpair(krylov, index, done or count > 1, doubt or 0.0) for index in wanted]

    def _beyond(self, top: Eigenpair, generator: torch.Generator) -> VectorAndDual | bool:
        """A vector beside `top` whose value is larger, or else whether one has been ruled out."""
        pencil, share = self.pencil, _RARE_SHARE / math.sqrt(self.pencil.layout.dimension)
        if isinstance(pencil.metric, Covariance):
            krylov = self._krylov(pencil.metric.draw_gaussian(generator), 1, [top])
        else:
            krylov = self._krylov(pencil.noise(generator), 1, [top])
            share *= 1 if pencil.metric is None else _METRIC_SKEW
        for _ in self._steps(krylov, "largest", 1):
            slack = max(self.tol * abs(top.value) / 2, self.floor, 4 * krylov.rounding, top.error)
            if krylov.values[-1] > top.value + slack:
                return krylov.ritz_vector(krylov.size - 1)
            if krylov.exhausted or krylov.excludes(top.value + slack, share):
                return True
        return False

    def _krylov(self, first: Tensor, count: int, locked: Sequence[Eigenpair]) -> Krylov:
        scale = max((abs(pair.value) for pair in locked), default=0.0)
        return Krylov(self.pencil, first, count, [p.vectors for p in locked], scale, self.basis)

    def _steps(self, krylov: Krylov, end: End, count: int) -> Iterator[list[int]]:
        """After each step, the Ritz pairs from the outside in."""
        with Progress("Lanczos", "steps") as progress:
            for step in range(1, self.max_steps + 1):
                krylov.step()
                order = _from_outside(krylov, end)
                error = krylov.residual(order[:count][-1])
                progress.advance(value=krylov.values[order[0]], error=error)
                yield order
                if krylov.size == krylov.capacity and step < self.max_steps:
                    krylov.restart(order[: (count + krylov.capacity) // 2])

    def _dual_of(self, start: Tensor | None) -> Tensor | None:
        """None if it gives nothing to start from."""
        if start is None:
            return None
        size = self.pencil.layout.size
        if not isinstance(start, Tensor) or start.shape != (size,):
            raise ValueError(f"start must be an earlier Estimate.vector, of shape ({size},)")
        if not math.isfinite(start.sum().item()):
            raise NonFiniteError("start is not finite")
        guess = self.pencil.dual_of_eigenvector(start)
        return guess.clone() if self.pencil.solve(guess)[1] else None

    def _target(self, krylov: Krylov, index: int) -> float:
        return max(self.tol * abs(krylov.values[index]), self.floor)

    def _doubt(self, krylov: Krylov, wanted: Sequence[int]) -> float:
        """The largest of theirs, relative to each one's tolerance."""
        shares = []
        for index in wanted:
            value, target = float(krylov.values[index]), self._target(krylov, index)
            if target and abs(value) > 16 * krylov.rounding:
                shares.append(self.pencil.doubt(*krylov.ritz_vector(index), value, target) / target)
        return max(shares, default=0.0)

    def _settled(self, krylov: Krylov, index: int, doubt: float) -> bool:
        """Whether a Ritz pair is good enough, or as good as the operator lets it become."""
        residual, target = krylov.residual(index), self._target(krylov, index)
        if residual > max(target, krylov.rounding):
            return False
        defect = krylov.defect(index) + doubt * target
        return residual + defect <= target or residual <= defect / 10

    def _nothing_far_beyond(self, krylov: Krylov, end: End) -> bool:
        share = _UNLUCKY_SHARE / math.sqrt(2 * self.pencil.layout.dimension)
        if end == "magnitude":
            inner, sign = (0, -1) if krylov.values[-1] == krylov.radius else (-1, 1)
            resolved = krylov.residual(inner) <= max(self.tol * krylov.radius, self.floor)
            return resolved or krylov.excludes(sign * krylov.radius, share)
        outer, sign = (-1, 1) if end == "largest" else (0, -1)
        edge, reach = krylov.values[outer], sign * krylov.radius
        # A start that lies almost wholly in one large cluster has a small residual at once.
        faint = share if self.pencil.metric is None else share * _METRIC_SKEW
        return krylov.excludes(edge + reach, faint)

    def _eigenpair(self, krylov: Krylov, index: int, finished: bool, doubt: float) -> Eigenpair:
        value = float(krylov.values[index])
        target = self._target(krylov, index)
        error = float(krylov.residual(index) + krylov.defect(index) + doubt * target)
        # No relative accuracy can be asked of an eigenvalue that is zero to rounding.
        is_zero = max(abs(value), error) <= 16 * krylov.rounding
        converged = finished and (error <= target or is_zero)
        return Eigenpair(value, error, bool(converged), krylov.ritz_vector(index))


def _outwardness(value: float, end: End) -> float:
    return abs(value) if end == "magnitude" else value if end == "largest" else -value


def _from_outside(krylov: Krylov, end: End) -> list[int]:
    ascending = list(range(krylov.size))
    if end != "magnitude":
        return ascending[::-1] if end == "largest" else ascending
    # Alternate between the ends, so that a restart keeps both.
    if krylov.values[-1] == krylov.radius:
        ascending.reverse()
    return [ascending[-(i + 1) // 2 if i % 2 else i // 2] for i in range(krylov.size)]
