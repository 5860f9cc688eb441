"""A row: the run's state, its rate of ruin, and the layer to suspect."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from torch import Tensor
from torch.optim import Optimizer

from effsharp.curvature.errors import NonFiniteError, warn
from effsharp.curvature.preconditioners.of_optimizers import reference_rate
from effsharp.curvature.products.borrowing.isolation import substituted
from effsharp.curvature.progress import Progress
from effsharp.monitoring.linear.account import Limit
from effsharp.monitoring.signs.activity import Activity
from effsharp.monitoring.signs.blame import suspect
from effsharp.monitoring.signs.history import START, History, Row, is_idle
from effsharp.monitoring.signs.probe import Probe
from effsharp.monitoring.signs.scan import Window, is_resolved, stretch

# Every column, with the value that it has when nothing could be measured.
BLANK_ROW: Row = {
    "step": 0,
    **dict.fromkeys(["loss", "state", "lr", "max_stable_lr", "margin", "suspect"], math.nan),
    **dict.fromkeys(["blind_loss", "response", "weight_size"], math.nan),
    **dict.fromkeys(["sharpness", "s_eff", "threshold", "error", "step_ratio"], math.nan),
    "converged": False,
    "products": 0,
    "samples": 0,
    "differences": False,
    **dict.fromkeys(["noise", "noise_error", "batch_size", "clip_factor"], math.nan),
}


@dataclass
class Assessor:
    """Makes rows, each with the help of those before."""

    probe: Probe
    optimizers: list[Optimizer]
    history: History = field(default_factory=History)
    harm: str | None = None
    """What was wrong in the latest row."""

    def row(
        self,
        step: int,
        window: Window,
        before: list[tuple[Tensor, Tensor]],
        linear_limit: Callable[[Row], Limit] | None = None,
        trial: Callable[[], Window] | None = None,
    ) -> Row:
        """At the weights `before`, from which the last step of `window` was taken.

        `linear_limit` fills in the curvature. `trial` stands in for a window that has not moved.
        """
        row = BLANK_ROW | {"step": step, "lr": reference_rate(self.optimizers)}
        with ExitStack() as stack:
            stack.enter_context(Progress(f"effsharp's row of step {step}", "passes", is_whole=True))
            stack.callback(self.probe.release)
            with self.probe.ranks.together():
                limit = self._scan(row, window, before, trial)
            window.start.clear()
            cap = Limit()
            if linear_limit is not None and math.isfinite(row["loss"]):
                try:
                    with self.probe.ranks.together(), substituted(before):
                        cap = linear_limit(row)
                except NonFiniteError as error:
                    if row["state"] == "healthy":
                        warn(f"Monitor has no eigenvalue: {error}", RuntimeWarning)
        # The linear limit is no reason to call a run stable that is not.
        is_known = cap.rate < (math.inf if row["state"] == "healthy" else row["lr"])
        if is_known and (cap.is_exact or not limit < cap.rate):
            row.update(max_stable_lr=cap.rate, margin=1 - row["lr"] / cap.rate)
        self.history.remember(row)
        return row

    def _scan(
        self,
        row: Row,
        window: Window,
        before: list[tuple[Tensor, Tensor]],
        trial: Callable[[], Window] | None,
    ) -> float:
        history, ranks = self.history, self.probe.ranks
        lengths = window.lengths(ranks)
        count = sum(p.numel() for p in lengths)
        row["weight_size"] = math.hypot(*(size for _, size in lengths.values())) / math.sqrt(count)
        with substituted(before):
            now = self._look(row)
        history.terms = self.probe.terms
        history.note(row)
        if not (harm := history.harm(row)):
            if not is_resolved(lengths) and trial is not None:
                window.start.clear()
                try:
                    with substituted(before):
                        lengths = (window := trial()).lengths(ranks)
                except (RuntimeError, TypeError, ValueError) as error:
                    warn(f"There is no margin, as a copy of the optimizer cannot step: {error}")
            if is_resolved(lengths) and history.level > history.least:
                factor, rate = stretch(window, now, history, history.growth(row)), window.rate
                harm, row["max_stable_lr"] = history.harm(row, factor), factor * rate
                # An optimizer may have no rate, and its steps can be stretched all the same.
                row["margin"] = 1 - (row["lr"] / rate if rate > 0 else 1) / factor
        row["state"] = history.judge(row, harm is not None)
        row["suspect"] = suspect(self.probe.network, self.optimizers, now.sizes)
        if row["state"] == "ruined" and history.suspect:  # what is left of a network says little
            row["suspect"] = history.suspect
        if row["state"] != "healthy":
            row.update(max_stable_lr=math.nan, margin=math.nan)
        self.harm = harm
        return row["max_stable_lr"]

    def _look(self, row: Row) -> Activity:
        now = Activity(self.probe)
        row.update(loss=now.loss, samples=self.probe.samples if self.probe.is_counted else math.nan)
        if math.isfinite(now.loss):
            # A new model's mean output is as poor as its own, and zeros may be far better.
            is_start = self.history.is_blank and row["step"] <= START
            blind = math.nan if is_start else now.blind_loss()
            if is_start or is_idle(now.loss, blind):
                row["response"] = now.response()
            if self.history.is_blank and not blind < (zeros := now.blind_loss(0.0)):
                blind = zeros
            row["blind_loss"] = blind
        return now
