"""What `find_lr` answers."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from effsharp.plotting.display import Pictured

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True)
class Verdict:
    best: float = math.nan
    ruin: float = math.nan
    range: tuple[float, float] = (math.nan, math.nan)
    reason: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class RateAdvice(Pictured, Verdict):
    """Peak rates of the first parameter group, for a run of `steps`.

    Attributes:
        best: The rate to use. It is NaN if the trials cannot tell, and then `reason` says why.
        ruin: The rate at which half of the gain would be lost. NaN if no trial was ruined.
        range: The lowest and highest rate that are about as good as `best`.
        spent: The optimizer steps that the trials took.
        passes: The forward passes over a held-out batch that judged them.
        seconds: The time that it all took.
        baseline: The lesser of the starting loss and that of ignoring the input.
    """

    steps: int
    spent: int = 0
    passes: int = 0
    seconds: float = 0.0
    baseline: float = math.nan
    trials: tuple[tuple[float, int, float], ...] = ()
    """The peak rate, the steps and the held-out loss of each."""

    def to_frame(self) -> "DataFrame":
        """A row for each trial: `lr`, `steps` and `loss`, which is infinite after divergence."""
        import pandas as pd

        return pd.DataFrame(self.trials, columns=["lr", "steps", "loss"])

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The trials' held-out loss against the rate, with the advice marked."""
        from effsharp.plotting.rates import plot_advice

        return plot_advice(ax, self.to_frame(), self, self.baseline, self.steps)

    def __repr__(self) -> str:
        low, high = self.range
        lines = [
            f"Best peak rate for {self.steps:,} steps: {self.best:.2g} "
            f"(about as good: {low:.2g} to {high:.2g})",
            f"Ruin: {self.ruin:.2g}, where half of the gain is lost",
            f"Spent: {self.spent:,} steps and {self.passes:,} held-out batches, "
            f"in {self.seconds:.{int(self.seconds < 10)}f} s",
        ]
        if self.reason:
            lines[:2] = f"Best peak rate for {self.steps:,} steps: not known", self.reason
        elif math.isnan(self.ruin):
            lines[1] = f"Ruin: not found, in trials up to {max(self.trials)[0]:.2g}"
        return "\n".join(lines)

    def _has_picture(self) -> bool:
        return bool(self.trials)
