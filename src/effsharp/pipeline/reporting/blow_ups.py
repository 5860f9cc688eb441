"""Runs whose loss exploded, or ended badly, although they may not have diverged."""

import math
import statistics

from effsharp.experiments.result_file import Result

FACTOR = 100
MEANING = f"rose above {FACTOR} times its start"
_EXAMPLES = 32
_WORSE, _NO_GAIN = 2, 0.95


def blew_up(result: Result) -> bool:
    """Whether a finished run's loss was ever above `FACTOR` times its start.

    One small batch may have almost no loss, so the start is the median over 32 examples' batches.
    """
    if result.status == "diverged":
        return False
    losses = result.records["training"]["loss"]
    return bool(max(losses) > FACTOR * statistics.median_low(losses[: _batches(result)]))


def is_ruined(result: Result) -> bool:
    """Whether it diverged, the stability probe's last row says so, or its loss ended badly.

    That is above twice its start. On full batches it is also, after it has doubled, without a gain
    over its start or over ignoring the input.
    """
    if result.status == "diverged":
        return True
    for label, probe in result.spec["probes"].items():
        states = result.records.get(label, {}).get("state") if probe["name"] == "stability" else ()
        if states and states[-1] == "ruined":
            return True
    losses, batches = result.records["training"]["loss"], _batches(result)
    start = statistics.median_low(losses[:batches])
    if result.spec.get("batch_size"):
        last = losses[-max(min(4 * batches, len(losses) // 2), 1) :]
        return bool(statistics.median_low(last) > _WORSE * start)
    baseline = min(start, result.provenance.get("blind_loss") or start)
    return bool(max(losses) > _WORSE * start and losses[-1] > _NO_GAIN * baseline)


def _batches(result: Result) -> int:
    return math.ceil(_EXAMPLES / (result.spec.get("batch_size") or _EXAMPLES))
