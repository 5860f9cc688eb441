"""`GaussNewton.fit`, and what it answers."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from effsharp.curvature.errors import ConvergenceWarning, warn
from effsharp.curvature.products.graph import Graph
from effsharp.curvature.products.passes import Passes
from effsharp.curvature.progress import Progress
from effsharp.optim.gauss_newton.factor import require_fitting_loss
from effsharp.optim.gauss_newton.fitting.centring import centring
from effsharp.optim.gauss_newton.fitting.descent import Descent, Scaling
from effsharp.optim.gauss_newton.fitting.problem import Linearised, Problem
from effsharp.optim.gauss_newton.fitting.strategies import (
    Work,
    by_slope,
    to_best_held_out,
    to_minimum,
)
from effsharp.optim.gauss_newton.units import Units, is_network, network_units
from effsharp.plotting.display import aligned, counted, with_error

# G is factored if it has no more rows, or no more columns, than this.
_FACTORED = {"formula": 4096, "network": 512, "validated network": 100}
_MOST_SHOWN = 20
_MARGIN = 0.25
_CLASSIFYING = (
    *(functional.cross_entropy, functional.nll_loss),
    *(functional.binary_cross_entropy, functional.binary_cross_entropy_with_logits),
)
_REASONS = {
    "converged": "the gradient is zero, as far as rounding can tell",
    "stalled": "it has stalled: no step lowers the loss, and yet the gradient is not zero. The "
    "loss may have a kink or a bound here, or need float64",
    "flat": "it has stalled on a plateau, where weights have lost their effect. Try another start",
    "held out": "the held-out loss is least here",
    "steps": "it has used up max_steps",
}


@dataclass(frozen=True, repr=False)
class Fit:
    """How a fit ended. Its weights are in the model.

    Attributes:
        converged: Whether they are a stationary point of the loss, with any ridge added.
        reason: Why it stopped.
        loss, validation_loss: There, without the ridge.
        steps: The Jacobians that it took.
        ridge: The strength that the held-out data chose, in examples' worth. 0 is none.
        determined: Whether the data fixes every weight. None if that was not worked out.
        covariance, standard_errors: Flat over the trainable weights, as SciPy's `curve_fit` has
            them. None, unless a least-squares fit without a penalty has converged, is determined,
            and has more residuals than weights.
    """

    converged: bool
    reason: str
    loss: float
    steps: int
    validation_loss: float | None = None
    ridge: float = 0.0
    determined: bool | None = None
    covariance: Tensor | None = None
    _named: list[tuple[str, float]] = field(default_factory=list)

    @property
    def standard_errors(self) -> Tensor | None:
        return None if self.covariance is None else self.covariance.diagonal().sqrt()

    def __repr__(self) -> str:
        state = "Converged" if self.converged else "Stopped"
        lines = [
            f"{state} after {counted(self.steps, 'step')}: {self.reason}.",
            f"Loss {self.loss:.6g}",
        ]
        if self.validation_loss is not None:
            lines[1] += f", held out {self.validation_loss:.6g}, with a ridge of {self.ridge:.2g}"
        if self.determined is False:
            lines.append("The data does not determine all the weights.")
        if self._named and (errors := self.standard_errors) is not None:
            pairs = zip(self._named, errors.tolist(), strict=True)
            lines.append(aligned((name, with_error(value, e)) for (name, value), e in pairs))
        return "\n".join(lines)


def fit(passes: Passes, held_out: Passes | None, max_steps: int | None) -> tuple[Tensor, Fit]:
    """Gives the weights, and leaves the model's as they are."""
    is_net = is_network(passes.layout)
    if not is_net and passes.layout.dtype != torch.float64:
        wide, wide_held_out = passes.in_float64(), held_out and held_out.in_float64()
        if wide and (wide_held_out or not held_out):
            passes, held_out = wide, wide_held_out
    start = passes.layout.widened(torch.float64).flatten(
        [p.detach() for p in passes.layout.parameters]
    )
    if not is_net or (centred := centring(passes, start)) is None:
        return _fit(passes, held_out, start, max_steps)
    data = centred.of_data(passes), held_out and centred.of_data(held_out)
    weights, found = _fit(*data, centred.of_weights(start), max_steps)
    if (covariance := found.covariance) is not None:
        for _ in range(2):  # TCTᵀ, for the linear map T back to the model's own weights
            covariance = torch.stack([centred.of_weights(row, -1) for row in covariance], dim=1)
    return centred.of_weights(weights, -1), replace(found, covariance=covariance)


def _fit(
    passes: Passes, held_out: Passes | None, start: Tensor, max_steps: int | None
) -> tuple[Tensor, Fit]:
    passes.release()
    is_net = is_network(passes.layout)
    kind = ("validated network" if held_out else "network") if is_net else "formula"
    with passes.isolation, Progress("fit", "steps") as progress:
        units, residuals = _survey(Problem(passes, False), start)
        if held_out is not None:
            _count_outputs(Problem(held_out, False), units.start)
        size = len(units.start)
        problem = Problem(passes, min(size, size if held_out else residuals) <= _FACTORED[kind])
        work = Work(max_steps or (200 if kind == "network" else 2000), progress)

        def scaling() -> Scaling:
            return (
                (lambda _: units.scales)
                if is_net or not problem.is_factored
                else by_slope(units.start)
            )

        if held_out is not None:
            weights, found = _validated(problem, units, scaling, held_out, work)
        else:
            if is_net or not problem.is_factored:
                descent = Descent(problem, units.start, scaling(), 1.0)
                while work.advance(descent):
                    pass
            else:
                descent = to_minimum(problem, units.start, work)
            weights, found = descent.value.weights, _ended(descent, work, residuals)
    if held_out is None and found.determined is False:
        warn(
            f"the data does not determine all {size:,} weights, so the fit may not hold on other "
            "data. Give fit some validation=, or the model fewer weights."
        )
    if not found.converged and found.reason != _REASONS["held out"]:
        warn(f"GaussNewton.fit has not converged: {found.reason}.", ConvergenceWarning)
    return weights, found


def with_names(found: Fit, model: torch.nn.Module) -> Fit:
    trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    if sum(p.numel() for _, p in trained) > _MOST_SHOWN:
        return found
    named = [
        (f"{name}[{index}]" if p.numel() > 1 else name, value)
        for name, p in trained
        for index, value in enumerate(p.flatten().tolist())
    ]
    return replace(found, _named=named)


def _survey(problem: Problem, start: Tensor) -> tuple[Units, int]:
    """The units by the first batch, and the number of outputs on all."""
    layout = problem.passes.layout
    count = _count_outputs(problem, start)
    with ExitStack() as stack:
        stack.enter_context(problem.at(start))
        graph, _, batch = next(problem.graphs(record=True))

        def graph_at(weights: Tensor) -> Graph:
            stack.enter_context(problem.at(weights))
            return problem.passes.graph(batch, 1.0, record=True)

        units = network_units(graph, batch.inputs, graph_at)
    return (units if is_network(layout) else replace(units, start=start)), count


def _count_outputs(problem: Problem, weights: Tensor) -> int:
    """It refuses a loss or targets that do not fit them."""
    count = 0
    with problem.at(weights):
        for graph, _, _ in problem.graphs():
            require_fitting_loss(graph)
            count += sum(f.numel() for f in graph.outputs)
    return count


def _ended(descent: Descent, work: Work, residuals: int) -> Fit:
    here, size = descent.here, len(descent.value.weights)
    end: str = descent.end or "steps"
    determined = False if residuals < size else None
    if here is not None and here.root is not None and (end == "converged" or here.rank < size):
        determined = here.is_determined
    covariance = _covariance(here) if end == "converged" and here and determined else None
    numbers = descent.value.loss, work.steps
    return Fit(end == "converged", _REASONS[end], *numbers, None, 0.0, determined, covariance)


def _covariance(here: Linearised) -> Tensor | None:
    """s²(JᵀJ)⁻¹, which is 2L/(m − p) · G⁻¹ for m residuals."""
    if here.has_penalty or (count := here.residual_count()) is None or count <= len(here.weights):
        return None
    root = here.balanced.rows / here.lengths / here.balanced.values.sqrt()[:, None]
    return root.T @ root * (2 * here.loss / (count - len(here.weights)))


def _validated(
    problem: Problem, units: Units, scaling: Callable[[], Scaling], held_out: Passes, work: Work
) -> tuple[Tensor, Fit]:
    layout, judge = problem.passes.layout, Problem(held_out, False)
    is_net = is_network(layout)
    # The coefficients of a formula have a meaning, which a pull towards zero would bias.
    masks = [torch.full_like(p, is_net or p.ndim > 1) for p in layout.parameters]
    penalised = layout.widened(torch.float64).flatten(masks) * ~units.is_free
    # A held-out cross-entropy near 0 only says that no example is wrong, and rewards boldness.
    is_capped = held_out.loss.builtin in _CLASSIFYING
    margin = is_capped * _MARGIN / (1 if held_out.loss.is_sum else held_out.samples)
    best = to_best_held_out(
        problem, units, scaling, penalised, lambda w: judge.value(w).loss, margin, work
    )
    has_ended = work.steps < work.limit
    loss, reason = problem.value(best.weights).loss, _REASONS["held out" if has_ended else "steps"]
    found = Fit(False, reason, loss, work.steps)
    if best.descent is not None and best.descent.end == "converged" and has_ended:
        found = replace(_ended(best.descent, work, len(best.weights)), loss=loss)
    return best.weights, replace(found, validation_loss=best.held_out, ridge=best.strength)
