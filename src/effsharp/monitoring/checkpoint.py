"""Whether a model and an optimizer are stable as they stand, without training."""

from torch import nn

from effsharp.curvature.errors import require_positive
from effsharp.curvature.preconditioners.of_optimizers import Optimizers, as_optimizers
from effsharp.curvature.products.batches import Data, as_batches
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import LossFunction, Reduction
from effsharp.curvature.products.objective import Derivatives
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.solvers.lanczos import MAX_STEPS
from effsharp.curvature.vectors import trainable
from effsharp.monitoring.assessment import Assessor
from effsharp.monitoring.linear.account import Account
from effsharp.monitoring.linear.training import Training
from effsharp.monitoring.signs.history import START, Row
from effsharp.monitoring.signs.probe import Probe
from effsharp.monitoring.signs.scan import WINDOW, Window
from effsharp.monitoring.trials.window import trial_window
from effsharp.plotting.display import Entries


def stability(
    model: nn.Module,
    loss_fn: LossFunction,
    probe_data: Data,
    optimizer: Optimizers,
    batch_size: int | None = None,
    *,
    dataset_size: int | None = None,
    clip: float | None = None,
    eigenvalues: bool = True,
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

    The arguments are the monitor's. With no loop to watch, a copy of the optimizer takes a few
    steps on batches of the probe. With no history, the gain is that over ignoring the input.
    """
    with (ranks := Ranks(group)).together():
        require_positive(tol=tol)
        training = Training.stated(batch_size, dataset_size, clip, ranks.size)
        ranks.require_same(batch_size=batch_size, dataset_size=dataset_size, clip=clip)
        optimizers, data = as_optimizers(optimizer), as_batches(probe_data)
    probe = Probe(model, loss_fn, data, reduction, seed, examples, ranks)
    account = Account(probe, optimizers, tol, max_steps, raw_sharpness, derivatives)
    row = Assessor(probe, optimizers).row(
        START + 1,
        Window.at_rest(trainable(model)),
        [],
        (lambda row: account.fill(row, training)) if eigenvalues else None,
        lambda: trial_window(probe, optimizers, training, WINDOW),
    )
    if account.lacks_a_step:
        raise ValueError(
            "the optimizer has no preconditioner before its first step: load its state"
        )
    return Entries(row, step=0)
