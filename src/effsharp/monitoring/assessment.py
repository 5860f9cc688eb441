"""The largest stable learning rate, with every term that decides it.

    1/η_max = c · (S_eff/limit + kν/2) + w/2

`limit` and k belong to the momentum, ν to the batches, c to clipping, and w to decoupled weight
decay. Under SGD, ν is at least that of the noisiest direction. The first term is exact for full
batches on a quadratic, and the sum is a rule, not a bound.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.errors import warn
from effsharp.curvature.estimate import Estimate
from effsharp.curvature.measure import as_estimate
from effsharp.curvature.preconditioners.audit import Audit
from effsharp.curvature.preconditioners.of_optimizers import (
    NoStepError,
    Part,
    Stepping,
    reference_rate,
)
from effsharp.curvature.products.batches import unwrapped
from effsharp.curvature.products.objective import Objective
from effsharp.curvature.solvers.lanczos import Lanczos, private_generator
from effsharp.curvature.solvers.pencil import Pencil
from effsharp.curvature.solvers.preconditioner import Preconditioner
from effsharp.curvature.solvers.tracking import Tracker
from effsharp.curvature.vectors import Layout, dot
from effsharp.monitoring.decay import Decay
from effsharp.monitoring.noise import NoiseAverage, NoNoiseError, Sampler
from effsharp.monitoring.step import Step
from effsharp.monitoring.training import Training

Row = dict[str, float]

# Every column, with the value that it has when nothing could be measured.
BLANK_ROW: Row = {
    "step": 0,
    **dict.fromkeys(["loss", "sharpness", "s_eff", "threshold", "margin", "lr"], math.nan),
    **dict.fromkeys(["max_stable_lr", "error"], math.nan),
    "converged": False,
    "products": 0,
    "samples": 0,
    "differences": False,
    **dict.fromkeys(["noise", "noise_error", "worst_noise", "batch_size"], math.nan),
    **dict.fromkeys(["clip_factor", "step_ratio"], math.nan),
}
# An error of ν that moves the largest rate by less than this is not worth more draws.
_NEGLIGIBLE = 0.01
_ALARMING_GROWTH = 10


@dataclass
class Assessor:
    """Fills rows, each with the help of those before."""

    optimizers: list[Optimizer]
    tol: float
    max_steps: int
    raw_sharpness: bool = True
    shares: dict[str, float] = field(default_factory=dict)
    """Each layer's share of the latest top mode."""
    lacks_a_step: bool = False
    """Whether an optimizer has had no P yet, as SOAP has none after its first step."""
    _trackers: dict[str, Tracker] = field(default_factory=lambda: defaultdict(Tracker))
    _average: NoiseAverage = field(default_factory=NoiseAverage)
    _said: set[str] = field(default_factory=set)
    _has_tried_seeds: bool = False
    _calm_loss: float = math.nan

    def fill(self, row: Row, objective: Objective, training: Training) -> None:
        row.update(loss=objective.value(), samples=objective.samples, converged=False)
        row.update(lr=reference_rate(self.optimizers), batch_size=training.batch_size)
        row["differences"] = objective.differences is not None
        # Fresh noise at each step, so that one unlucky draw cannot hide an eigenvalue for good.
        seed = objective.seed + int(row["step"]) + 1
        with objective.isolation:
            solves = self._margin(row, objective, training, seed)
            if math.isnan(row["sharpness"]) and (self.raw_sharpness or not solves):
                raw, shares = self._solve("sharpness", objective, seed)
                row["sharpness"], self.shares = raw.value, self.shares if solves else shares
                solves.append(raw)
        row["converged"] = all(solve.converged for solve in solves)
        row["products"] = sum(solve.products for solve in solves)
        self._note_growth(row)

    def forget(self) -> None:
        self._trackers.clear()

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)

    def _margin(
        self, row: Row, objective: Objective, training: Training, seed: int
    ) -> list[Estimate]:
        try:
            stepping = Stepping(self.optimizers)
        except TypeError as error:
            self.say_once(f"There is no margin: {error}")
            return []
        layout, own_clip = objective.layout, stepping.reference.clip_factor
        try:
            metric, at_rest = _preconditioners(stepping, layout)
        except NoStepError:
            self.lacks_a_step = True
            return []
        sampler = _lazy_sampler(objective, training, private_generator(-seed))
        # A summed loss has curvature in proportion to its examples.
        is_scaled = objective.loss.is_sum and not math.isnan(training.batch_size)
        scale = training.summed / objective.samples if is_scaled else 1.0
        try:
            clip = own_clip * _clip_factor(objective, training, scale, sampler)
        except NoNoiseError:
            clip = own_clip
        decay = Decay(stepping, layout, metric, clip)
        shift = None if decay.diagonal is None else decay.diagonal / scale
        name = "sharpness" if metric is None and shift is None else "s_eff"
        top, self.shares = self._solve(name, objective, seed, metric, shift)
        s_eff = scale * top.value + decay.constant
        room = 1 / stepping.lr - decay.decoupled / 2 if stepping.lr else math.inf
        row.update(s_eff=s_eff, error=scale * top.error, clip_factor=clip)
        row["threshold"] = stepping.limit * room / clip
        if name == "sharpness":
            row["sharpness"] = top.value

        if training.sampling_variance == 0:
            row.update(noise=0.0, noise_error=0.0, worst_noise=0.0)
            self._note_random_loss(objective)
        elif not math.isnan(training.batch_size):
            try:
                factor = training.sampling_variance * (training.summed if is_scaled else 1)
                self._noise(row, sampler(), stepping, at_rest, factor)
            except NoNoiseError as error:
                self.say_once(f"There is no margin, as the noise is not known: {error}.")

        def inverse_rate(noise: float, limit: float = stepping.limit) -> float:
            load = s_eff / limit + (stepping.gain * noise / 2 if noise else 0)
            return clip * load + decay.decoupled / 2

        self._advise(row, stepping, inverse_rate)
        return [top]

    def _advise(self, row: Row, stepping: Stepping, inverse_rate: Callable[..., float]) -> None:
        """`inverse_rate(noise, limit)` is 1/η_max."""
        worst = max(row["noise"], row["worst_noise"])  # NaN only if the first is
        # An adaptive P often grows at once in a rare example's direction, which bounds that step.
        noise = row["noise"] if stepping.is_adaptive else worst
        found, lr = inverse_rate(noise), stepping.lr
        if (limit := stepping.reference.rule.limit_if_raised) and 0 < lr * found < 1:
            factor = brentq(lambda m: m * lr * inverse_rate(noise, limit(m)) - 1, 1, 2 / lr / found)
            found = 1 / (factor * lr)
        row["margin"] = 1 - lr * found
        row["max_stable_lr"] = math.inf if found <= 0 else 1 / found
        if row["margin"] > 0 and inverse_rate(worst) > 2 * found:
            self.say_once(
                "The margin may be too high: a few examples are much sharper than the rest, in a "
                "direction of their own. See the column worst_noise, and check with rehearse."
            )

    def _note_random_loss(self, objective: Objective) -> None:
        if not self._has_tried_seeds and objective.is_random():
            self.say_once(
                "The margin may be too high: full batches count as free of noise, but this loss "
                "draws random numbers, as dropout does. Check with rehearse."
            )
        self._has_tried_seeds = True

    def _note_growth(self, row: Row) -> None:
        """A loss that climbs under positive margins shows that the rule has missed something."""
        if not row["margin"] > 0:
            self._calm_loss = math.nan
        elif not self._calm_loss > 0:
            self._calm_loss = row["loss"]
        elif row["loss"] > _ALARMING_GROWTH * self._calm_loss:
            self.say_once(
                f"The loss has grown over {_ALARMING_GROWTH} times under a positive margin. "
                "Unless overfitting or weight decay explains that, the loop's loss is not loss_fn: "
                "for example, accumulated losses may be added instead of averaged."
            )

    def _noise(
        self,
        row: Row,
        sampler: Sampler,
        stepping: Stepping,
        metric: Preconditioner | None,
        factor: float,
    ) -> None:
        """`factor` turns one example's noise into a batch's."""
        if sampler.doubt:
            self.say_once(sampler.doubt)
        # The noise that would count for as much as S_eff does.
        equal = 2 * abs(row["s_eff"]) / (stepping.limit * stepping.gain * factor)
        found = self._average.update(sampler.spreads(metric), _NEGLIGIBLE * equal)
        row.update(noise=factor * found.value, noise_error=factor * found.error)
        row["worst_noise"] = factor * sampler.in_worst_direction(metric)

    def _solve(
        self,
        name: str,
        objective: Objective,
        seed: int,
        metric: Preconditioner | None = None,
        shift: Tensor | None = None,
    ) -> tuple[Estimate, dict[str, float]]:
        """λ_max(P⁻¹(H + diag(shift))), and the layers' shares of its vector."""

        def product(vector: Tensor) -> Tensor:
            image = objective.product("hessian", vector)
            return image if shift is None else image.addcmul_(shift, vector.to(shift.dtype))

        pencil = Pencil(product, objective.layout, metric, Audit(objective, "hessian", None, 0.0))
        solver = Lanczos(pencil, self.tol, seed, self.max_steps)
        pair = self._trackers[name].solve(solver)
        return as_estimate(pair, solver, objective), _shares(objective, *pair.vectors)


def step_ratio(objective: Objective, step: Tensor) -> float:
    """sᵀHs/(−gᵀs). If it is positive, the quadratic model falls exactly when it is below 2."""
    descent = -objective.layout.dot(objective.gradient(), step)
    return (
        objective.layout.dot(step, objective.product("hessian", step)) / descent
        if descent
        else math.nan
    )


def _preconditioners(
    stepping: Stepping, layout: Layout
) -> tuple[Preconditioner | None, Preconditioner | None]:
    """For S_eff and for ν, which differ if the groups' momenta do."""

    def clipped(share: Callable[[Part], float]) -> Callable[[Part], float]:
        return lambda part: share(part) * (part.clip_factor / stepping.reference.clip_factor)

    metric = stepping.preconditioner(layout, clipped(stepping.at_threshold))
    if all(stepping.at_rest(part) == stepping.at_threshold(part) for part in stepping.parts):
        return metric, metric
    return metric, stepping.preconditioner(layout, clipped(stepping.at_rest))


def _lazy_sampler(
    objective: Objective, training: Training, generator: torch.Generator
) -> Callable[[], Sampler]:
    return functools.cache(lambda: Sampler(objective, training.batch_size, generator))


def _clip_factor(
    objective: Objective, training: Training, scale: float, sampler: Callable[[], Sampler]
) -> float:
    """That of a typical batch. The loop's own gradient has lost its length by the step."""
    if training.clip is None or math.isnan(training.batch_size):
        return training.clip_factor or 1.0
    gradient = objective.gradient()
    squared = scale**2 * objective.layout.dot(gradient, gradient)
    if training.sampling_variance:
        in_probe = Training(objective.samples, training.dataset_size).sampling_variance
        variance = sampler().gradient_variance() * (training.sampling_variance - in_probe)
        squared += max(variance, 0) * (training.summed**2 if objective.loss.is_sum else 1)
    return min(1.0, training.clip / math.sqrt(squared)) if squared else 1.0


def _shares(objective: Objective, vector: Tensor, dual: Tensor) -> dict[str, float]:
    """Each layer's part of vᵀPv, which does not depend on how its weights are scaled."""
    model, layout = objective.model, objective.layout
    model = model.module if isinstance(model, Step) else unwrapped(model)
    names = [name for name, p in model.named_parameters() if p.requires_grad]
    parts = map(dot, vector.split(layout.sizes), dual.split(layout.sizes))
    totals = layout.totals(vector.new_tensor(list(parts), dtype=torch.float64))
    sums: dict[str, float] = defaultdict(float)
    for name, part in zip(names, totals.tolist(), strict=True):
        sums[name.rpartition(".")[0] or name] += part
    # A part can be negative where P couples the layers.
    total = sum(map(abs, sums.values())) or math.nan
    return {name: abs(part) / total for name, part in sums.items()}
