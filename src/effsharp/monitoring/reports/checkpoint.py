"""A checkpoint's curvature on one page."""

import math
import time
from dataclasses import dataclass

from torch import nn
from torch.optim import Optimizer

from effsharp.curvature.errors import require_positive
from effsharp.curvature.preconditioners.of_optimizers import (
    Optimizers,
    as_optimizers,
    reference_rate,
    require_any_held,
    weights_of,
)
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives
from effsharp.curvature.slices import Landscape
from effsharp.monitoring.reports.survey import Findings, Survey, TimedObjective
from effsharp.plotting.display import cell, counted, with_error
from effsharp.plotting.page import Page


@dataclass(repr=False, kw_only=True)
class Report(Findings, Page):
    """A page, and the numbers on it. What has been left out is None.

    Attributes:
        loss, weights, samples: The loss, and the numbers of trainable weights and of examples.
        top, bottom: `Eigenvalues` of H: the three largest, and the smallest.
        trace, density, landscape: H's trace and `Density`, and the `Landscape` along its top two.
        s_eff, threshold, preconditioned_density: With an optimizer, as in a monitor's row.
        left_out: The reason for each part that is missing.
        seconds: What each part took.
    """


def report(
    model: nn.Module,
    loss_fn: LossFunction,
    data: Data,
    optimizer: Optimizers | None = None,
    *,
    budget: float = 540.0,
    tol: float = 1e-3,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
) -> Report:
    """The curvature of a checkpoint as a page, which a notebook shows and `.save(path)` writes.

    Args:
        optimizer: One with its state, or a list of them. It adds P⁻¹H and its threshold.
        budget: In seconds. Parts are made coarser to fit, or left out, and the page says which.
        tol, seed, reduction, examples, derivatives: As for `effective_sharpness`.
    """
    started = time.monotonic()
    require_positive(budget=1 if budget == math.inf else budget, tol=tol)
    optimizers = [] if optimizer is None else as_optimizers(optimizer)
    objective = TimedObjective(model, loss_fn, data, reduction, seed, examples, derivatives, tol)
    if optimizers:
        require_any_held(objective.layout.parameters, weights_of(optimizers))
    objective.deadline = started + budget
    found = (survey := Survey(objective, optimizers, tol)).run()
    opening = [_sharpness(found), _stability(found, optimizers), _shape(found)]
    page = Report(f"The curvature of {type(model).__name__}", opening, **vars(found))
    if found.left_out:
        page.add_list("Left out", (f"The {part}: {why}." for part, why in found.left_out.items()))
    _add_numbers(page)
    _add_pictures(page, survey.sizes)
    mode = "training" if model.training else "evaluation"
    products = "finite differences" if objective.differences else "autograd"
    page.add_section(
        "How it was measured",
        f"H is the Hessian of the loss on {_examples(found)}, over {found.weights:,} trainable "
        f"weights, with the model in {mode} mode. Products with it came from {products}, with "
        f"seed {seed}. It took {time.monotonic() - started:.0f} s of a budget of {budget:g} s.",
    )
    return page


def _examples(found: Findings) -> str:
    return "the data" if found.samples is None else counted(found.samples, "example")


def _sharpness(found: Findings) -> str:
    text = f"On {_examples(found)} the loss is {found.loss:.4g}"
    if not found.top:
        return f"{text}, and its sharpness has not been measured."
    top = found.top[0]
    size = f"{'' if top.converged else 'at least '}{cell(float(f'{top.value:.3g}'))}"
    return f"{text}, and its sharpness, the largest curvature in any direction, is {size}."


def _stability(found: Findings, optimizers: list[Optimizer]) -> str:
    if found.s_eff is None or found.threshold is None:
        if not (found.top and found.top[0].converged and found.top[0].value > 0):
            return "Which learning rates are stable here is not known."
        rate = 2 / found.top[0].value
        return f"Plain gradient descent on all this data is stable here below a rate of {rate:.2g}."
    names = " with ".join(type(each).__name__ for each in optimizers)
    subject = f"At a rate of {reference_rate(optimizers):.3g}, {names}"
    if found.threshold == math.inf:
        return f"{subject} does not move, so it has no limit of stability."
    if found.threshold <= 0:
        return f"{subject} is unstable through its weight decay alone."
    if (load := found.s_eff.value / found.threshold) <= 0:
        return f"{subject} meets no upward curvature here that would limit its steps."
    least = "" if found.s_eff.converged else "at least "
    place = f"{float(f'{100 * load:.2g}'):g}% of" if load < 2 else f"{load:,.1f} times"
    verdict = "and mini-batches may fail sooner" if load < 1 else "so they would leave this point"
    return f"{subject} is at {least}{place} the limit of stability for full-batch steps, {verdict}."


def _shape(found: Findings) -> str:
    clauses = []
    if (top := found.s_eff or (found.top and found.top[0])) and top.shares and top.value > 0:
        layer = max(top.shares, key=top.shares.__getitem__)
        direction = "least stable" if found.s_eff else "sharpest"
        clauses.append(f"{top.shares[layer]:.0%} of the {direction} direction is in layer {layer}")
    if found.bottom:
        bottom = found.bottom[0]
        if bottom.value + bottom.error < 0:
            least = "" if bottom.converged else "at least "
            clauses.append(f"the loss also bends downward, by {least}{-bottom.value:.2g}")
        else:
            clauses.append("no downward bend was found")
    text = ", and ".join(clauses) or "nothing more has been measured"
    return f"{text[0].upper()}{text[1:]}."


def _add_numbers(page: Report) -> None:
    named = [(f"largest eigenvalue, no. {i}", e) for i, e in enumerate(page.top or (), 1)]
    named += [("smallest eigenvalue", each) for each in page.bottom or ()]
    named += [("trace", page.trace)] if page.trace else []
    named += [("effective sharpness, the largest of P⁻¹H", page.s_eff)] if page.s_eff else []
    if named:
        page.add_section(
            "Eigenvalues and trace",
            "An eigenvalue lies within the error of each value. Where the tolerance was not met, "
            "another may lie further out. The trace, which is the sum of all eigenvalues, has its "
            "standard error.",
        )
        rows = [(name, with_error(e.value, e.error), e.converged) for name, e in named]
        limit = [("its threshold", cell(page.threshold), "")] if page.s_eff else []
        page.add_table(("", "value", "met its tolerance"), [*rows, *limit])


def _add_pictures(page: Report, sizes: dict[str, tuple[int, int]]) -> None:
    for density, threshold, meaning in (
        (page.density, None, "Where the eigenvalues lie. Below 0 the loss bends downward."),
        (
            page.preconditioned_density,
            page.threshold,
            "The curvature as the optimizer meets it, through its preconditioner P and with its "
            "weight decay. Beyond the threshold, full-batch steps under this P overshoot.",
        ),
    ):
        if density is not None:
            probes, steps = sizes[density.matrix]
            title = f"Spectral density of {density.matrix}"
            method = f"It rests on {counted(probes, 'random probe')} of up to {steps} Lanczos steps"
            page.add_section(title, f"{meaning} {method}, so peaks' heights are rough.")
            page.add_figure(density.plot(threshold=threshold), title)
    if (top := page.s_eff or (page.top and page.top[0])) and top.shares and top.value:
        matrix = "P⁻¹H" if page.s_eff else "H"
        page.add_section("Layers", f"Each layer's share of the top eigenvector of {matrix}.")
        page.add_shares(top.shares)
    if page.landscape is not None:
        page.add_section("Landscape", _agreement(page.landscape))
        page.add_figure(page.landscape.plot(), "The loss and its quadratic model on a slice")


def _agreement(landscape: Landscape) -> str:
    """The second difference across the whole slice, over the eigenvalue."""
    radius, losses = landscape.offsets[-1], landscape.losses
    cut = losses if losses.ndim == 1 else losses[:, len(losses) // 2]
    bend = (cut[0] + cut[-1] - 2 * landscape.loss) / radius**2
    text = "The true loss, and the quadratic model on which the sharpness rests."
    if landscape.curvatures is None or not landscape.curvatures[0, 0] or math.isnan(bend):
        return text
    return (
        f"{text} Over ±{radius:g} along the top eigenvector, the loss bends "
        f"{bend / landscape.curvatures[0, 0]:.2g} times as much as the model says."
    )
