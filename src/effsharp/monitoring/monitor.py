"""Watch how close to instability a model trains."""

import copy
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from effsharp.curvature.devices import Number, is_at_hand, read
from effsharp.curvature.errors import (
    NonFiniteError,
    require_choice,
    require_count,
    require_positive,
    warn,
)
from effsharp.curvature.preconditioners.of_optimizers import (
    Optimizers,
    as_optimizers,
    reference_rate,
    require_any_held,
    weights_of,
)
from effsharp.curvature.products.batches import Data, as_batches
from effsharp.curvature.products.borrowing.shards import require_unsharded
from effsharp.curvature.products.forward import Examples
from effsharp.curvature.products.losses import Loss, LossFunction, Reduction
from effsharp.curvature.products.objective import DERIVATIVES, Derivatives
from effsharp.curvature.ranks import Group, Ranks
from effsharp.curvature.shares import LayerShares
from effsharp.curvature.solvers.lanczos import MAX_STEPS
from effsharp.curvature.supervision import is_measuring
from effsharp.curvature.vectors import local, trainable
from effsharp.monitoring.assessment import BLANK_ROW, Assessor
from effsharp.monitoring.linear.account import Account
from effsharp.monitoring.linear.training import Training
from effsharp.monitoring.pace import Pace
from effsharp.monitoring.reports.run import describe_run, run_page
from effsharp.monitoring.signs.history import History, Row
from effsharp.monitoring.signs.probe import Probe
from effsharp.monitoring.signs.scan import WINDOW, Window
from effsharp.monitoring.trials.window import trial_window
from effsharp.plotting.page import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_PATIENCE = 100


class Monitor:
    """Hooks `optimizer.step`, and measures on `probe_data` at steps 0, `every`, 2 · `every`, …

    A row tells the run's `state`, and `max_stable_lr`, the rate that would ruin it. `margin` is
    1 − lr/max_stable_lr. Its `s_eff` pairs H(θₜ) with the P that steps from θₜ. Training is
    bit-identical with and without a monitor. One that fails warns once, and stops.

    Args:
        optimizer: One, or a list of those that share out the model's weights.
        eigenvalues: Without them a row takes a few forward passes. With "spare", they come when
            `budget` has time left over.
        budget: Skip rows so that measuring takes about this fraction of the training time.
        batch_size: The examples in one step, over all processes. It gives `noise`, and the S_eff
            of a summed loss.
        dataset_size: The number of training examples, for `noise` and to tell full batches.
        clip: For `threshold`: the `max_norm` that the loop gives to `clip_grad_norm_`.
        callback: Called with each new row, a flat dict.
        raw_sharpness: Whether to solve for λ_max(H) too, where that takes a solve of its own.
        group: A process group whose ranks all make a monitor, each with its shard of the probe.
        tol, seed, reduction, examples, derivatives, max_steps: As for `effective_sharpness`.

    Attributes:
        rows: The rows so far.
        failure: Why it has stopped, if it has failed.
    """

    def __init__(
        self,
        model: nn.Module,
        loss_fn: LossFunction,
        probe_data: Data,
        optimizer: Optimizers,
        every: int = 10,
        *,
        eigenvalues: bool | Literal["spare"] = True,
        batch_size: int | None = None,
        dataset_size: int | None = None,
        clip: float | None = None,
        budget: float | None = None,
        callback: Callable[[Row], Any] | None = None,
        raw_sharpness: bool = True,
        tol: float = 1e-3,
        seed: int = 0,
        reduction: Reduction = None,
        examples: Examples = None,
        derivatives: Derivatives = "auto",
        max_steps: int = MAX_STEPS,
        group: Group = None,
    ) -> None:
        self._ranks = ranks = Ranks(group)
        with ranks.together():
            require_count(max_steps=max_steps)
            require_positive(tol=tol)
            require_choice("derivatives", derivatives, DERIVATIVES)
            Loss(loss_fn, reduction)  # a bad loss is refused here, not in the middle of training
            if eigenvalues not in (True, False) and (eigenvalues != "spare" or budget is None):
                raise ValueError(
                    f"eigenvalues must be True, False, or 'spare' with a budget: {eigenvalues!r}"
                )
            if group is None:
                require_unsharded(model)
            parts = ranks.size if group else _replicas(model)
            self.training = Training.stated(batch_size, dataset_size, clip, parts)
            self._optimizers, self.pace = as_optimizers(optimizer), Pace(every, budget)
            data = as_batches(probe_data)
            ranks.require_same(every=every, budget=budget, eigenvalues=eigenvalues, clip=clip)
            ranks.require_same(batch_size=batch_size, dataset_size=dataset_size, seed=seed)
            ranks.require_same(raw_sharpness=raw_sharpness)
        probe = Probe(model, loss_fn, data, reduction, seed, examples, ranks, bool(eigenvalues))
        self._model, self._eigenvalues, self._callback = model, eigenvalues, callback
        self._assessor = Assessor(probe, self._optimizers)
        self._account = Account(probe, self._optimizers, tol, max_steps, raw_sharpness, derivatives)
        self._window: Window | None = None
        self._before: list[tuple[Tensor, Tensor]] = []
        self._stepping: set[Optimizer] = set()
        self._stepped: set[Optimizer] = set()
        self._due, self._partial_steps, self._has_warned = 0, 0, False
        self._layers: list[tuple[int, str, float]] = []
        self.rows: list[Row] = []
        self.failure: str | None = None
        self.step, self._hooks = 0, list[RemovableHandle]()
        self.follow(optimizer)

    @property
    def step(self) -> int:
        """The number of the next optimizer step. Set it, or load a state, when resuming a run."""
        self._step -= sum(map(bool, read(self._overflows)))
        self._overflows.clear()
        return self._step + self._late

    @step.setter
    def step(self, step: int) -> None:
        self._step, self._late, self._overflows = step, 0, list[Number]()

    def follow(self, optimizer: Optimizers) -> None:
        """Go on under another optimizer, or list of them. Call it between steps."""
        optimizers = as_optimizers(optimizer)
        self.close()
        self._optimizers[:] = optimizers
        self._stepping, self._stepped = set(), set()
        before, after = (
            functools.partial(self._safely, h) for h in (self._before_step, self._after_step)
        )
        self._hooks = [each.register_step_pre_hook(before) for each in optimizers]
        self._hooks += (each.register_step_post_hook(after) for each in optimizers)

    def keep_up(self, step: int) -> None:
        """With a trainer that also counts the steps that it skips. Those hand on their rows.

        A skipped step leaves the weights as they were, so its row keeps its number.
        """
        due = self._due if self._window else self.pace.next_row(self._step)
        self._step = min(step - self._late, max(due, self._step))
        self._late, self._overflows = step - self._step, []

    def fail(self, error: Exception) -> None:
        """Stop measuring. The hooks stay, since an optimizer may be going through them."""
        self.failure, self._window, self._before = stopped(error), None, []
        self._account.forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop measuring, as leaving a `with` block does. The rows stay."""
        for hook in self._hooks:
            hook.remove()
        self._window, self._before = None, []
        self._account.forget()

    def state_dict(self) -> dict[str, Any]:
        """The step, the rows and the layers' shares, as plain numbers and text."""
        return copy.deepcopy({"step": self.step, "rows": self.rows, "layers": self._layers})

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step, self.rows = state["step"], [BLANK_ROW | row for row in state["rows"]]
        self._layers = list(map(tuple, state["layers"]))
        self._assessor.history, self._window = History(self.rows), None
        self._has_warned = any(row["state"] == "ruined" for row in self.rows)

    @property
    def shares(self) -> LayerShares:
        """The latest row's part of `layers()`."""
        step = self.rows[-1]["step"] if self.rows else None
        latest = itertools.takewhile(lambda entry: entry[0] == step, reversed(self._layers))
        return LayerShares(reversed([entry[1:] for entry in latest]))

    def to_frame(self) -> "DataFrame":
        """The rows. The columns from `sharpness` on need eigenvalues.

        Columns:
            step, loss: t, and the loss on the probe data at θₜ.
            state, suspect: "healthy", "spiking" or "ruined", and the name of a layer.
            lr, max_stable_lr, margin: This step's rate, the estimated rate of ruin, and the margin.
            blind_loss, response, weight_size: What the state is judged by: the loss without the
                input, the features' dependence on the input, and the weights' root mean square.
            sharpness: λ_max(H). NaN if `raw_sharpness` is off and it would take a solve of its own.
            s_eff, error: λ_max(P⁻¹H) for the P that steps from θₜ, and its error.
            threshold: The S_eff at which full batches would diverge, with decay and clipping.
            clip_factor: What clipping multiplies the gradient by.
            batch_size, noise, noise_error: As stated, and the batches' noise ν with its error.
            step_ratio: sᵀHs/(−gᵀs) for the step s that was taken.
            converged, products, samples: As in `Estimate`, over the row's solves.
            differences: Whether the products were finite differences.
        """
        from pandas import DataFrame

        return DataFrame(self.rows) if self.rows else DataFrame(columns=list(BLANK_ROW))

    def layers(self) -> "DataFrame":
        """Each layer's `share` of the top mode, P⁻¹H's or else H's. They sum to 1 in each step."""
        from pandas import DataFrame

        return DataFrame(self._layers, columns=["step", "layer", "share"])

    def plot(self) -> "Figure":
        """The loss and the state, the rate beside its limit, and the curvature if it is there."""
        from effsharp.plotting.monitor import plot_rows

        return plot_rows(self.to_frame(), self.layers())

    def report(self) -> Page:
        """The run so far on one page, which a notebook shows and `.save("run.html")` writes."""
        return run_page(self.rows, self.failure, self.plot, self._layers)

    def __repr__(self) -> str:
        return "\n".join(describe_run(self.rows, self.failure))

    def _safely(self, hook: Callable[..., None], optimizer: Optimizer, args: Any, _: Any) -> None:
        if self.failure is not None or is_measuring():
            return
        try:
            hook(optimizer, args[1:])
        except Warning:  # which the user has asked to be raised
            raise
        except Exception as error:
            self.fail(error)

    def _before_step(self, optimizer: Optimizer, _: Any) -> None:
        if optimizer in self._stepped:  # another has sat this step out, so a row waits for the next
            self._end_step()
            self._partial_steps += 1
            if self._partial_steps == _PATIENCE:
                warn("Monitor has no rows while one of its optimizers does not step")
        self._stepping.add(optimizer)
        if self._stepped:
            return
        if not self._step and any(map(nn.parameter.is_lazy, self._model.parameters())):
            self.pace.required.add(1)  # a closure is about to make the first pass
            return
        if self._window is None and self._is_near_a_row():
            with self._ranks.together():
                self._due = self.pace.next_row(self._step)
                if self._ranks.each(self.pace.allows_a_row(self._due))[0]:
                    self._window = Window.opened(trainable(self._model))
        if self._window is not None and self._step >= self._due:
            # The P that steps from θₜ exists only after the step, so θₜ is kept until then.
            with self._ranks.together():
                self._before = [(p, local(p).detach().clone()) for p in trainable(self._model)]

    def _is_near_a_row(self) -> bool:
        """The device is asked which steps were skipped only when that may matter."""
        if self.pace.next_row(self._step) - self._step >= WINDOW:
            return False
        step = self.step - self._late
        return self.pace.next_row(step) - step < WINDOW

    def _after_step(self, optimizer: Optimizer, arguments: Any) -> None:
        if optimizer not in self._stepping:  # a subclass's step has called its parent's
            return
        self._stepping.remove(optimizer)
        overflow = getattr(optimizer, "found_inf", 0)  # GradScaler tells a fused optimizer to skip
        if self._window is None and len(self._optimizers) == 1 and not is_at_hand(overflow):
            self._overflows.append(overflow)
        elif overflow:
            return
        self._stepped.add(optimizer)
        if len(self._stepped) < len(self._optimizers):
            return
        step, window, before, self._partial_steps = self._step, self._window, self._before, 0
        if before:
            self.pace.wait_for(before[0][0].device)
        self._end_step()
        # A trial on a copy would take more memory than waiting for a warm-up to leave 0.
        if window and before and (self._eigenvalues is True or self.rows or any(window.rates)):
            self._window = None
            self._add_row(step, window, before, self.training.stepping_on(arguments))
        if self._window is None:
            self._step, self._late = self._step + self._late, 0

    def _end_step(self) -> None:
        if self._window is not None:
            self._window.add_step(reference_rate(self._optimizers))
        self._step, self._before, self._stepped = self._step + 1, [], set()
        self.pace.earn()

    def _add_row(
        self, step: int, window: Window, before: list[tuple[Tensor, Tensor]], training: Training
    ) -> None:
        assessor, curvature, trial = self._assessor, None, None
        with self._ranks.together():
            require_any_held(window.weights, weights_of(self._optimizers))
            has_time = self._eigenvalues and self._ranks.each(self.pace.allows_eigenvalues)[0]
            if self._eigenvalues is True or has_time:
                after = [local(p).detach() for p, _ in before]
                curvature = functools.partial(self._account.fill, training=training, after=after)
                trial = functools.partial(
                    trial_window, assessor.probe, self._optimizers, training, 1
                )
        self._account.shares = {}
        try:
            row = assessor.row(step, window, before, curvature, trial)
        except NonFiniteError as error:  # of the data, which says nothing of the run
            row = BLANK_ROW | {"step": step, "lr": reference_rate(self._optimizers)}
            warn(f"Monitor has no measurement: {error}", RuntimeWarning)
        self._layers += ((step, *share) for share in self._account.shares.items())
        self.rows.append(row)
        with self._ranks.together():
            if self._callback is not None:
                self._callback(dict(row))
        self.pace.wait_for(before[0][0].device)
        self.pace.spend(curvature is not None)
        if row["state"] == "ruined" and assessor.harm and not self._has_warned:
            self._has_warned = True
            # Whether to go on is for the training loop to decide.
            warn(assessor.history.alarm(assessor.harm), RuntimeWarning)


def stopped(error: Exception) -> str:
    """Warn that a monitor has failed, and give the cause."""
    cause = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    warn(
        f"effsharp's monitor has stopped, and training goes on without it. {cause}", RuntimeWarning
    )
    return cause


def _replicas(model: nn.Module) -> int:
    """The ranks of a DDP model, among which a batch is shared."""
    wrappers = (m for m in model.modules() if isinstance(m, nn.parallel.DistributedDataParallel))
    return next((wrapper.process_group.size() for wrapper in wrappers), 1)
