"""Extreme eigenpairs of a pencil, each with an error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError, require_count, require_positive
from effsharp.curvature.progress import Progress
from effsharp.curvature.solvers.krylov import Krylov, VectorAndDual
from effsharp.curvature.solvers.pencil import Pencil

End = Literal["largest", "smallest", "magnitude"]
# Noise; noise mixed with a guess; or a guess that the caller knows not to have been overtaken.
Start = Literal["cold", "warm", "trusted"]

MAX_STEPS = 1000

# A small residual cannot tell the top eigenvector from a stale one. So a warm start is half noise,
# and the solve goes on until it has ruled out an eigenvalue this far beyond the one it has found,
_OVERTAKING_MARGIN = 0.05
# for any eigenvector whose share of the noise is at least this fraction of the typical 1/√d.
_UNLUCKY_SHARE = 0.1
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

    def extreme(self, end: End, start: Tensor | None = None) -> Eigenpair:
        """The eigenpair at one end. `start` is an earlier eigenvector in weight coordinates."""
        self.pencil.begin(self.tol)
        kind: Start = "cold" if start is None else "warm"
        return self.run(self.first_dual(private_generator(self.seed), start), kind, end)[0]

    def several(self, end: End, count: int) -> list[Eigenpair]:
        """The `count` outermost eigenpairs, from the outside in, with their multiplicities."""
        self.pencil.begin(self.tol)
        generator = private_generator(self.seed)
        found = self.run(self.pencil.noise(generator), "cold", end, count)
        # One Krylov space holds one vector of each eigenspace, so look again beside those found.
        while count > 1 and len(found) < self.pencil.layout.dimension:
            (extra,) = self.run(self.pencil.noise(generator), "cold", end, locked=found)
            lead = _outwardness(extra.value, end) - _outwardness(found[:count][-1].value, end)
            if len(found) >= count and lead <= extra.error + found[count - 1].error:
                break
            found = sorted([*found, extra], key=lambda pair: -_outwardness(pair.value, end))
        return found[:count]

    def run(
        self,
        first: Tensor,
        kind: Start,
        end: End = "largest",
        count: int = 1,
        *,
        runners_up: int = 0,
        locked: Sequence[Eigenpair] = (),
    ) -> list[Eigenpair]:
        """Converge `count` pairs from the dual vector `first`. Runners-up come as they are."""
        scale = max((abs(pair.value) for pair in locked), default=0.0)
        vectors = [pair.vectors for pair in locked]
        krylov = Krylov(self.pencil, first, count, vectors, scale, self.basis)
        del first
        doubt = None
        with Progress("Lanczos", "steps") as progress:
            for step in range(1, self.max_steps + 1):
                krylov.step()
                order = _from_outside(krylov, end)
                wanted = order[:count]
                done = krylov.exhausted or (
                    len(wanted) == count
                    and all(self._settled(krylov, index, doubt or 0.0) for index in wanted)
                    and (kind == "trusted" or self._nothing_beyond(krylov, end, kind == "warm"))
                )
                if done and doubt is None:  # it takes a part of the tolerance, so look again
                    doubt = self._doubt(krylov, wanted)
                    done = krylov.exhausted or all(self._settled(krylov, i, doubt) for i in wanted)
                progress.advance(value=krylov.values[order[0]], error=krylov.residual(wanted[-1]))
                if done or step == self.max_steps:
                    break
                if krylov.size == krylov.capacity:
                    krylov.restart(order[: (count + krylov.capacity) // 2])
        if doubt is None and count > 1:  # some of them may have converged
            doubt = self._doubt(krylov, wanted)
        reported = order[: count + runners_up]
        return [
            self._eigenpair(krylov, index, done or count > 1, doubt or 0.0) for index in reported
        ]

    def first_dual(self, generator: torch.Generator, start: Tensor | None) -> Tensor:
        """Noise, mixed half and half with `start` if there is one."""
        noise = self.pencil.noise(generator)
        if start is None:
            return noise
        size = self.pencil.layout.size
        if not isinstance(start, Tensor) or start.shape != (size,):
            raise ValueError(f"start must be an earlier Estimate.vector, of shape ({size},)")
        if not math.isfinite(start.sum().item()):
            raise NonFiniteError("start is not finite")
        guess = self.pencil.dual_of_eigenvector(start)
        if length := self.pencil.solve(guess)[1]:
            vector, noise_length = self.pencil.solve(noise)
            # With the wrong sign the two could cancel, in few dimensions.
            sign = math.copysign(1, self.pencil.layout.dot(vector, guess))
            noise.add_(guess, alpha=sign * noise_length / length)
        return noise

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

    def _nothing_beyond(self, krylov: Krylov, end: End, warm: bool) -> bool:
        share = _UNLUCKY_SHARE / math.sqrt(2 * self.pencil.layout.dimension)
        if end == "magnitude":
            inner, sign = (0, -1) if krylov.values[-1] == krylov.radius else (-1, 1)
            resolved = krylov.residual(inner) <= max(self.tol * krylov.radius, self.floor)
            return resolved or krylov.excludes(sign * krylov.radius, share)
        outer, sign = (-1, 1) if end == "largest" else (0, -1)
        edge, reach = krylov.values[outer], sign * krylov.radius
        # A start that lies almost wholly in one large cluster has a small residual at once.
        faint = share if self.pencil.metric is None else share * _METRIC_SKEW
        if not krylov.excludes(edge + reach, faint):
            return False
        return not warm or krylov.excludes(edge + _OVERTAKING_MARGIN * reach, share)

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
