"""Whether a model and an optimizer are stable as they stand, without training."""

from torch import nn

from effsharp.curvature.errors import require_positive
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives, Objective
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.solvers.lanczos import MAX_STEPS
from effsharp.monitoring.assessment import BLANK_ROW, Assessor, Row
from effsharp.monitoring.training import Training


def stability(
    model: nn.Module,
    loss_fn: LossFunction,
    probe_data: Data,
    optimizer: Optimizers,
    batch_size: int | None = None,
    *,
    dataset_size: int | None = None,
    clip: float | None = None,
    raw_sharpness: bool = True,
    tol: float = 1e-3,
    seed: int = 0,
    reduction: Reduction = None,
    examples: Examples = None,
    derivatives: Derivatives = "auto",
    max_steps: int = MAX_STEPS,
    group: Group = None,
) -> Row:
    """One row of a `Monitor`, at the present weights and with the P of the optimizer's last step.

    The arguments are the monitor's. With no loop to watch, the margin needs `batch_size`, and a
    batch is full only if `dataset_size` says so.
    """
    with (ranks := Ranks(group)).together():
        require_positive(tol=tol)
        training = Training.stated(batch_size, dataset_size, clip, ranks.size)
        ranks.require_same(batch_size=batch_size, dataset_size=dataset_size, clip=clip)
        assessor = Assessor(as_optimizers(optimizer), tol, max_steps, raw_sharpness)
        objective = Objective(
            model, loss_fn, probe_data, reduction, seed, examples, derivatives, tol, ranks=ranks
        )
        if batch_size is None:
            assessor.say_once("There is no margin without batch_size=, since noise decides it too.")
        assessor.fill(row := dict(BLANK_ROW), objective, training)
    if assessor.lacks_a_step:
        raise ValueError(
            "the optimizer has no preconditioner before its first step: load its state"
        )
    return row
