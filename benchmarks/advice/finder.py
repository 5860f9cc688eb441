"""`find_lr` and its rivals, each judged by a whole run at the rate that it gives.

    python -m benchmarks.advice.finder [rivals | own | rehearse | budgets | lengths] [JOB ...]

Without a word it prints all the tables, on the jobs put aside. Every run has the sweep's seed.
"""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

import effsharp
from benchmarks.advice import finder_tables, rivals
from benchmarks.advice.job import OPTIMIZERS, Job
from benchmarks.advice.records import Record, measured
from benchmarks.advice.sweep import PRETRAINED, PUT_ASIDE, RATIO, SETS, Sweep, build

BUDGETS, LENGTHS = (0.05, 0.1, 0.25, 0.5, 1, 2), (0.25, 1, 4)
_QUICK_JOBS = ("raw_pixels", "counts", "rare_tags", "forecast")


def _loss(job: Job, optimizer: str, rate: float, seed: int = 0) -> float:
    list(takewhile(math.isfinite, job.run(job.optimizer(optimizer, rate), seed=seed)))
    return job.held_out_loss()


def _regret(name: str, optimizer: str, rate: float) -> float:
    """It is 1 for no answer."""
    sweep = Sweep.stored(name, optimizer)
    if math.isnan(rate):
        return 1.0
    swept = [loss for lr, loss in sweep.losses.items() if math.isclose(lr, rate, rel_tol=5e-3)]
    return sweep.regret(swept[0] if swept else _loss(build(name), optimizer, rate))


def _advice(job: Job, optimizer: str, **options: Any) -> effsharp.RateAdvice:
    """It sees neither the job's held-out data nor a rate."""
    given = job.model, job.loss_fn, job.train, job.optimizer(optimizer, 1.0), job.batch_size
    return effsharp.find_lr(*given, job.steps, job.schedule, clip=job.clip, **options)


def _rivals(name: str) -> Iterator[Record]:
    job, kinds = build(name), {"prodigy": False, "guarded_prodigy": True}
    prodigies = {kind: rivals.prodigy_loss(build(name), flag) for kind, flag in kinds.items()}
    for optimizer in OPTIMIZERS:
        sweep, fitted = Sweep.stored(name, optimizer), rivals.constant(name, optimizer)
        record = partial(dict, optimizer=optimizer, length=job.steps)
        for method, (rate, spent) in {
            "constant": (fitted, 0),
            "tuner": rivals.tuner(build(name), optimizer),
            "halving": rivals.halving(build(name), optimizer, fitted, max(job.steps, 150)),
        }.items():
            yield record(method=method, regret=_regret(name, optimizer, rate), spent=spent)
        for method, loss in prodigies.items():
            yield record(method=method, regret=sweep.regret(loss), spent=0)
        again = _loss(build(name), optimizer, sweep.best, seed=1)
        yield record(
            method="sweep", regret=sweep.regret(again), spent=len(sweep.losses) * job.steps
        )


def _own(name: str) -> Iterator[Record]:
    for optimizer in OPTIMIZERS:
        advice, sweep = _advice(job := build(name), optimizer), Sweep.stored(name, optimizer)
        began, regret = time.monotonic(), math.nan
        if advice.reason is None:
            regret = sweep.regret(_loss(job, optimizer, advice.best))
        seconds = time.monotonic() - began
        yield {
            **{"method": "find_lr", "optimizer": optimizer, "length": job.steps},
            **{"regret": 1.0 if advice.reason else regret, "reason": advice.reason},
            **{"best": advice.best / sweep.best, "ruin": advice.ruin / sweep.ruin},
            **{"low": advice.range[0] / sweep.best, "high": advice.range[1] / sweep.best},
            "spent": advice.spent,
            "time": math.nan if advice.reason else advice.seconds / seconds,
        }


def _rehearse(name: str) -> Iterator[Record]:
    """At the start, and halfway through a run at the best rate."""
    for optimizer in OPTIMIZERS:
        sweep, job = Sweep.stored(name, optimizer), build(name)
        own = job.optimizer(optimizer, sweep.best)
        for place, steps in (("start", 0), ("halfway", job.steps // 2)):
            list(islice(job.run(own), steps))
            passes: list[bool] = []
            with job.model.register_forward_hook(lambda *_, passes=passes: passes.append(True)):
                given = job.model, job.loss_fn, job.train, own, job.batch_size
                rate = effsharp.rehearse(*given, clip=job.clip)
            yield {"place": place, "ruin": rate / sweep.ruin, "passes": len(passes)}


def _budgets(name: str) -> Iterator[Record]:
    for optimizer in OPTIMIZERS:
        for share in BUDGETS:
            advice = _advice(job := build(name), optimizer, budget=round(share * job.steps))
            regret = _regret(name, optimizer, advice.best)
            yield {"share": share, "regret": regret, "answers": advice.reason is None}


def _lengths(name: str) -> Iterator[Record]:
    """With a sweep of its own for each length."""
    for optimizer in OPTIMIZERS:
        stored = Sweep.stored(name, optimizer)
        for factor in LENGTHS:

            def job(factor: float = factor) -> Job:
                return replace(whole := build(name), steps=round(factor * whole.steps))

            sweep, rate = Sweep(stored.baseline, {}), stored.best
            while rate not in sweep.losses:
                sweep.losses[rate] = _loss(job(), optimizer, rate)
                if sweep.best == min(sweep.losses):
                    rate = sweep.best / RATIO
                elif sweep.best == max(sweep.losses):
                    rate = sweep.best * RATIO
            best = _advice(job(), optimizer).best
            regret = sweep.regret(_loss(job(), optimizer, best)) if best > 0 else 1.0
            rates = {"found": best / stored.best, "swept": sweep.best / stored.best}
            yield {"optimizer": optimizer, "factor": factor, "regret": regret, **rates}


if __name__ == "__main__":
    small = [name for name in PUT_ASIDE if name not in PRETRAINED]
    parts: dict[str, Any] = {
        "rivals": (_rivals, [*PUT_ASIDE, *SETS["unseen"]]),
        "own": (_own, [*PUT_ASIDE, *SETS["unseen"]]),
        "rehearse": (_rehearse, [*small, "distilgpt2_top"]),
        "budgets": (_budgets, small),
        "lengths": (_lengths, _QUICK_JOBS),
    }
    frames = {
        part: measured(f"finder_{part}", sys.argv[2:] or parts[part][1], parts[part][0])
        for part in sys.argv[1:2] or parts
    }
    if not sys.argv[1:]:
        finder_tables.publish(**frames)
