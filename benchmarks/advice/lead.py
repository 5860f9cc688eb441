"""How early each sign warns of a run whose rate climbs until it breaks, and how often for nothing.

    python -m benchmarks.advice.lead

Each small job has a sound run at its best rate, and one whose rate climbs from a third of that to
ten times the rate of ruin. A run breaks when its held-out loss has given back half of its gain, for
good. Each sign's threshold is set so that a tenth of the development jobs' sound runs pass it.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

import effsharp
from benchmarks.advice.job import OPTIMIZERS, Job
from benchmarks.advice.records import Record, count, measured, show
from benchmarks.advice.sweep import PRETRAINED, SETS, Sweep, build

STEPS, EVERY, SETTLED, MEMORY = 400, 5, 40, 0.97
SIGNS = ("1 − margin", "z-score of the gradient's norm", "largest RMS of g²/v", "the rate itself")


def _rms_of_update(optimizer: torch.optim.Optimizer) -> float:
    """Wortsman et al.'s √mean(g²/v̂), in the tensor where it is largest."""
    found = []
    for p, state in optimizer.state.items():
        if "exp_avg_sq" in state:
            moments = state["exp_avg_sq"] / (1 - optimizer.defaults["betas"][1] ** state["step"])
            found.append((p.grad.square() / moments.clamp(min=1e-16)).mean().sqrt().item())
    return max(found, default=math.nan)


def _trace(job: Job, kind: str, first: float, last: float) -> Iterator[Record]:
    optimizer, job.steps = job.optimizer(kind, first), STEPS
    problem = job.model, job.loss_fn, job.probe(2), optimizer, EVERY
    monitor, mean, variance = effsharp.Monitor(*problem, eigenvalues=False), math.nan, 0.0

    def schedule(step: int) -> float:
        climbed = max(step - SETTLED, 0) / (STEPS - SETTLED)
        return min((step + 1) / SETTLED, 1) * (last / first) ** climbed

    clip, job.clip, held_out = job.clip, None, job.held_out_loss()
    norms = []

    def note_and_clip(*_: object) -> None:
        weights = job.model.parameters()
        norms.append(torch.nn.utils.clip_grad_norm_(weights, clip or math.inf).item())

    optimizer.register_step_pre_hook(note_and_clip)
    for step, _ in enumerate(job.run(optimizer, schedule)):
        change = norms[-1] - mean if step else 0.0
        score = change / math.sqrt(variance) if variance else 0.0
        mean = mean + (1 - MEMORY) * change if step else norms[-1]
        variance = MEMORY * (variance + (1 - MEMORY) * change**2)
        row = monitor.rows[-1]
        load = 1 - row["margin"] if row["state"] == "healthy" else math.inf
        held_out = held_out if step % EVERY else job.held_out_loss()
        signs = load, score, _rms_of_update(optimizer), first * schedule(step)
        yield {"step": step, "held_out": held_out} | dict(zip(SIGNS, signs, strict=True))


def _measure(name: str) -> Iterator[Record]:
    for kind in OPTIMIZERS:
        sweep = Sweep.stored(name, kind)
        rates = {"sound": (sweep.best, sweep.best), "climbing": (sweep.best / 3, 10 * sweep.ruin)}
        for run, (first, last) in rates.items():
            for record in _trace(build(name), kind, first, last):
                yield record | {"optimizer": kind, "run": run, "baseline": sweep.baseline}


def _break(run: pd.DataFrame) -> float:
    """NaN if it never gains, or never loses half of that for good."""
    least, baseline = run["held_out"].cummin(), run["baseline"]
    sound = run[(run["held_out"] < (least + baseline) / 2) & (least < baseline)]
    last = sound["step"].max()
    return last + 1 if SETTLED < last < STEPS - 1 else math.nan


def _score(sign: str, fitted: pd.DataFrame, judged: pd.DataFrame) -> Record:
    def runs(data: pd.DataFrame, kind: str) -> list[pd.DataFrame]:
        own = data[(data["run"] == kind) & (data["step"] >= SETTLED)]
        return [run for _, run in own.groupby(["job", "optimizer"]) if run[sign].notna().any()]

    def threshold(run: pd.DataFrame) -> float:
        own = fitted[fitted["optimizer"] == run["optimizer"].iloc[0]]
        peaks = [each[sign].max() for each in runs(own if sign == SIGNS[3] else fitted, "sound")]
        return np.quantile(peaks, 0.9, method="lower")

    broken, leads = [run for run in runs(judged, "climbing") if _break(run) > 0], []
    for run in broken:
        alarm, end = run.loc[run[sign] > threshold(run), "step"].min(), _break(run)
        if alarm < end:
            rates = run.set_index("step")[SIGNS[3]]
            leads.append((end - alarm, rates[end] / rates[alarm]))
    steps, factor = np.median(leads, axis=0) if leads else (math.nan, math.nan)
    sound = runs(judged, "sound")
    return {
        "Sign": sign,
        "Threshold": "by optimizer" if sign == SIGNS[3] else f"{threshold(sound[0]):.2g}",
        "False alarms": count((run[sign] > threshold(run)).any() for run in sound),
        "Warned in time": f"{len(leads)} of {len(broken)}",
        "Median lead": f"{steps:.0f} steps, {factor:.1f}× the rate",
    }


if __name__ == "__main__":
    halves = [SETS["development"], SETS["aside"] + SETS["fresh"]]
    halves = [[job for job in half if job not in PRETRAINED] for half in halves]
    data = [measured("lead", jobs, _measure) for jobs in halves]
    for part in (data, [half[half["optimizer"] == "adamw"] for half in data]):
        signs = [sign for sign in SIGNS if part[0][sign].notna().mean() > 0.5]
        show([_score(sign, *part) for sign in signs])
