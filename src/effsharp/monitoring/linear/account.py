"""The linear account of a step: on a quadratic, with P held fixed, full batches are stable below

    1/η_max = c · S_eff/limit + w/2.

`limit` belongs to the momentum, c to clipping, and w to decoupled weight decay.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.optimize import brentq
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.devices import read
from effsharp.curvature.errors import warn
from effsharp.curvature.estimate import Estimate, warn_unconverged
from effsharp.curvature.preconditioners.audit import Audit
from effsharp.curvature.preconditioners.of_optimizers import NoStepError, Part, Stepping
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.shares import layer_shares, layers_of
from effsharp.curvature.solvers.lanczos import MAX_STEPS, Lanczos, private_generator
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.solvers.tracking import Tracker
from effsharp.curvature.vectors import Layout, is_distributed, local
from effsharp.monitoring.linear.decay import Decay
from effsharp.monitoring.linear.noise import NoNoiseError, Sampler
from effsharp.monitoring.linear.training import Training
from effsharp.monitoring.signs.history import START, Row
from effsharp.monitoring.signs.probe import Probe

# Up to this many weights, a whole basis and the warm starts take 20 MB at most.
_SMALL_MODEL = 2**16
_LEAN_BASIS = 4
_ADAPTED = 4


class Limit(NamedTuple):
    """An upper bound on the rate of ruin. It `is_exact` for full batches under a fixed P."""

    rate: float = math.inf
    is_exact: bool = False

    @classmethod
    def of(cls, rate: float, row: Row, is_fixed: bool, is_full: bool) -> "Limit":
        """From η_max."""
        if is_fixed:
            return cls(rate, is_full)
        # Full batches' steps fade as they converge, so a scan of them is far too bold. But a P that
        # adapts trains well at its threshold, and has not settled at the start.
        return cls(max(rate, _ADAPTED * row["lr"])) if is_full and row["step"] > START else cls()


@dataclass
class Account:
    """Fills the columns of curvature. Use inside the probe's `ranks.together()`."""

    probe: Probe
    optimizers: list[Optimizer]
    tol: float
    max_steps: int = MAX_STEPS
    raw_sharpness: bool = True
    derivatives: Derivatives = "auto"
    shares: dict[str, float] = field(default_factory=dict)
    """Each layer's share of the latest top mode."""
    lacks_a_step: bool = False
    """Whether an optimizer has had no P yet, as SOAP has none after its first step."""
    _trackers: dict[str, Tracker] = field(default_factory=lambda: defaultdict(Tracker))
    _said: set[str] = field(default_factory=set)
    _trace: float = math.nan

    def fill(self, row: Row, training: Training, after: list[Tensor] | None = None) -> Limit:
        """`after` are the weights that a real step has led to, whose gradients are still there."""
        probe = self.probe
        arguments = probe.model, probe.loss_fn, probe.data, probe.reduction, probe.seed
        objective = Objective(
            *arguments, probe.examples, self.derivatives, self.tol, ranks=probe.ranks
        )
        row.update(differences=objective.differences is not None, batch_size=training.batch_size)
        real_length = math.nan if after is None else _gradient_length(objective.layout)
        if after is not None:
            row["step_ratio"] = _step_ratio(objective, after)
        # Fresh noise at each step, so that one unlucky draw cannot hide an eigenvalue for good.
        seed, solves = probe.seed + row["step"] + 1, list[Estimate]()
        with objective.isolation:
            try:
                limit = self._threshold(row, objective, training, seed, solves, real_length)
            except NoStepError:
                self.lacks_a_step, limit = True, Limit()
            if math.isnan(row["sharpness"]) and (self.raw_sharpness or not solves):
                raw, shares = self._solve("sharpness", objective, seed)
                row["sharpness"], self.shares = raw.value, self.shares if solves else shares
                solves.append(raw)
        row["converged"] = all(solve.converged for solve in solves)
        # A ruined network's curvature may be all rounding, and the run has its own warning.
        for solve in (s for s in solves if not s.converged and row["state"] != "ruined"):
            warn_unconverged("the eigenvalue", solve.value, solve.error, self.tol)
        row["products"] = sum(solve.products for solve in solves)
        return limit

    def forget(self) -> None:
        self._trackers.clear()

    def _say_once(self, message: str | None) -> None:
        if message and message not in self._said:
            self._said.add(message)
            warn(message)

    def _threshold(
        self,
        row: Row,
        objective: Objective,
        training: Training,
        seed: int,
        solves: list[Estimate],
        real_length: float,
    ) -> Limit:
        try:
            stepping = Stepping(self.optimizers)
        except TypeError:  # its P is not known
            return Limit()
        layout, scale = objective.layout, training.scale(objective)
        metric = clipped_preconditioner(stepping, layout, stepping.at_threshold)
        generator = private_generator(-seed)
        sampler = functools.cache(lambda: Sampler(objective, training.batch_size, generator))
        length = scale * layout.norm(objective.gradient())
        loops_clip = _clip_factor(objective, training, length, sampler)
        clip = stepping.reference.clip_factor * loops_clip
        decay = Decay(stepping, layout, metric, clip)
        shift = None if decay.diagonal is None else decay.diagonal.div_(scale)
        name = "sharpness" if metric is None and shift is None else "s_eff"
        is_fixed = self._is_fixed(stepping, metric, layout)
        pencil, metric = shifted_pencil(objective, metric, shift), None
        top, self.shares = self._solve(name, objective, seed, pencil)
        del pencil
        solves.append(top)
        s_eff = scale * top.value + decay.constant
        row.update(s_eff=s_eff, error=scale * top.error, clip_factor=clip)
        if name == "sharpness":
            row["sharpness"] = top.value
        self._noise(row, sampler, stepping, training, objective.loss.is_sum)
        # A batch's gradient is no shorter than the probe's, on average, unless the loop clips it
        # or sums fewer examples. Then S_eff on the probe says too little of the real steps.
        shortness = real_length / (loops_clip * length or math.nan)
        is_full = (
            training.sampling_variance == 0 if math.isnan(shortness) else abs(shortness - 1) < 1e-4
        )
        if objective.loss.is_sum and not (training.is_scalable(objective) or is_full):
            return Limit()
        row["threshold"] = threshold(stepping, clip, decay.decoupled)
        rate = _largest_rate(stepping, clip * s_eff, decay.decoupled)
        return Limit() if shortness < 0.5 else Limit.of(rate, row, is_fixed, is_full)

    def _is_fixed(self, stepping: Stepping, metric: Preconditioner | None, layout: Layout) -> bool:
        """Whether P is made of constants, or is found as the row before left it."""
        if metric is None or not stepping.is_adaptive:
            return True
        ones, earlier = layout.zeros().add_(1), self._trace
        self._trace = layout.dot(metric.solve(ones), ones)
        return math.isclose(self._trace, earlier, rel_tol=1e-6)

    def _noise(
        self,
        row: Row,
        sampler: Callable[[], Sampler],
        stepping: Stepping,
        training: Training,
        is_sum: bool,
    ) -> None:
        if training.sampling_variance == 0:
            row.update(noise=0.0, noise_error=0.0)
        elif training.sampling_variance > 0:
            factor = training.sampling_variance * (training.summed if is_sum else 1)
            # The noise that would count for a hundredth as much as S_eff does.
            negligible = abs(row["s_eff"]) / (50 * stepping.limit * stepping.gain * factor)
            try:
                self._say_once(sampler().remark)
                metric = clipped_preconditioner(
                    stepping, sampler().objective.layout, stepping.at_rest
                )
                value, error = sampler().noise(metric, negligible)
                row.update(noise=factor * value, noise_error=factor * error)
            except NoNoiseError as reason:
                self._say_once(f"The noise is not known: {reason}.")

    def _solve(
        self, name: str, objective: Objective, seed: int, pencil: Pencil | None = None
    ) -> tuple[Estimate, dict[str, float]]:
        """λ_max of the pencil, by default H's, and the layers' shares of its vector."""
        pencil, layout = pencil or shifted_pencil(objective, None, None), objective.layout
        is_small = layout.dimension <= _SMALL_MODEL
        basis = None if is_small else _LEAN_BASIS
        solver = Lanczos(pencil, self.tol, seed, self.max_steps, basis=basis)
        pair = self._trackers[name].solve(solver) if is_small else solver.extreme("largest")
        estimate = Estimate(
            pair.value, pair.error, pair.converged, pencil.products, objective.known_samples
        )
        return estimate, layer_shares(pair.vectors, layout, layers_of(self.probe.network))


def threshold(stepping: Stepping, clip: float, decay: float) -> float:
    """limit · (1/η − w/2)/c: the S_eff at which the present rate is η_max."""
    return stepping.limit * (1 / stepping.lr - decay / 2) / clip if stepping.lr else math.inf


def _largest_rate(stepping: Stepping, load: float, decay: float) -> float:
    lr, inverse = stepping.lr, load / stepping.limit + decay / 2
    if (limit := stepping.reference.rule.limit_if_raised) and 0 < lr * inverse < 1:
        return lr * brentq(
            lambda m: m * lr * (load / limit(m) + decay / 2) - 1, 1, 2 / lr / inverse
        )
    return 1 / inverse if inverse > 0 else math.inf


def shifted_pencil(
    objective: Objective, metric: Preconditioner | None, shift: Tensor | None
) -> Pencil:
    """Of H + diag(shift) and P."""
    layout = objective.layout

    def product(vector: Tensor) -> Tensor:
        image = objective.product("hessian", vector)
        return image if shift is None else image.addcmul_(shift, layout.cast(vector))

    return Pencil(product, layout, metric, Audit(objective, "hessian", None, 0.0))


def _step_ratio(objective: Objective, after: list[Tensor]) -> float:
    """sᵀHs/(−gᵀs). If it is positive, the quadratic model falls exactly when it is below 2."""
    layout = objective.layout
    step, pairs = layout.zeros(), zip(after, layout.parameters, strict=True)
    for index, (part, (new, p)) in enumerate(zip(layout.split(step), pairs, strict=True)):
        move = new - local(p).detach()
        part += move if is_distributed(p) else layout.own_part(index, move)
    descent = -layout.dot(objective.gradient(), step)
    return layout.dot(step, objective.product("hessian", step)) / (descent or math.nan)


def _gradient_length(layout: Layout) -> float:
    """Of the gradient that the loop has left on the weights."""
    gradients = [p.grad for p in layout.parameters if p.grad is not None]
    norms = read([local(g).norm() for g in gradients if is_distributed(g) == layout.is_sharded])
    return math.sqrt(layout.total(sum(x * x for x in norms))) or math.nan


def clipped_preconditioner(
    stepping: Stepping, layout: Layout, share: Callable[[Part], float]
) -> Preconditioner | None:
    reference = stepping.reference.clip_factor
    return stepping.preconditioner(
        layout, lambda part: share(part) * (part.clip_factor / reference)
    )


def _clip_factor(
    objective: Objective, training: Training, length: float, sampler: Callable[[], Sampler]
) -> float:
    """That of a typical batch, from the `length` of the probe's gradient."""
    if training.clip is None:
        return training.clip_factor or 1.0
    squared = length**2
    if training.sampling_variance > 0:
        with suppress(NoNoiseError):
            in_probe = Training(objective.samples, training.dataset_size).sampling_variance
            variance = sampler().gradient_variance() * (training.sampling_variance - in_probe)
            squared += max(variance, 0) * (training.summed**2 if objective.loss.is_sum else 1)
    return min(1.0, training.clip / math.sqrt(squared)) if squared else 1.0
