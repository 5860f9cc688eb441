"""Runs whose loss exploded, although they did not end as diverged."""

import math
import statistics

from effsharp.experiments.result_file import Result

FACTOR = 100
MEANING = f"rose above {FACTOR} times its start"
_EXAMPLES = 32


def blew_up(result: Result) -> bool:
    """Whether a finished run's loss was ever above `FACTOR` times its start.

    One small batch may have almost no loss, so the start is the median over 32 examples' batches.
    """
    if result.status == "diverged":
        return False
    losses = result.records["training"]["loss"]
    batches = math.ceil(_EXAMPLES / (result.spec.get("batch_size") or _EXAMPLES))
    return bool(max(losses) > FACTOR * statistics.median_low(losses[:batches]))
