"""The monitor's state and `max_stable_lr` against the sweeps, beside two guesses.

    python -m benchmarks.advice.judge development|aside|fresh [JOB ...]

Each setting trains at its best rate, at a tenth of that, and at three times its rate of ruin.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

import effsharp
from benchmarks.advice.job import OPTIMIZERS, WARM_UP
from benchmarks.advice.records import Record, count, measured, show
from benchmarks.advice.sweep import PRETRAINED, SETS, Sweep, build

TOO_CAUTIOUS, TOO_BOLD = 1 / 4, 3


def _measure(name: str) -> Iterator[Record]:
    for kind in OPTIMIZERS:
        sweep = Sweep.stored(name, kind)
        for rate, lr in {
            "best": sweep.best,
            "low": sweep.best / 10,
            "high": 3 * sweep.ruin,
        }.items():
            job = build(name)
            optimizer, steps = job.optimizer(kind, lr), job.steps
            problem = job.model, job.loss_fn, job.probe(2), optimizer
            least = job.model, job.loss_fn, job.probe(1), optimizer, steps // 2
            monitors = {"three rows": effsharp.Monitor(*least, eigenvalues=False)}
            if rate != "low":
                monitors["eleven rows"] = effsharp.Monitor(*problem, steps // 10, eigenvalues=False)
            if rate != "low" and name not in PRETRAINED:
                wider = job.model, job.loss_fn, job.probe(8), optimizer, steps // 5
                monitors["eigenvalues"] = effsharp.Monitor(*wider, raw_sharpness=False, tol=0.03)
            for monitor in monitors.values():
                monitor.pace.required = {steps - 1}
            rows = {reader: monitor.rows for reader, monitor in monitors.items()}
            for step, _ in enumerate(job.run(optimizer), 1):
                if step == steps // 2 and rate != "low":
                    saved = job.model, job.loss_fn, job.probe(4), optimizer, job.batch_size
                    row = effsharp.stability(*saved, clip=job.clip, eigenvalues=False)
                    rows["stability"] = [row | {"step": step}]
            setting = {"optimizer": kind, "rate": rate, "peak": lr, "ruin": sweep.ruin}
            setting["regret"] = sweep.regret(job.held_out_loss())
            for reader, own in rows.items():
                for row in own:
                    yield row | setting | {"reader": reader, "warm": row["step"] >= WARM_UP * steps}


def _guesses(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that measure nothing, with their constants fitted on the development jobs."""
    sweeps = {kind: [Sweep.stored(job, kind) for job in SETS["development"]] for kind in OPTIMIZERS}
    constant = {kind: np.median([s.ruin for s in own]) for kind, own in sweeps.items()}
    factor = np.median([s.ruin / s.best for own in sweeps.values() for s in own])
    rows = rows[rows["reader"] == "three rows"]
    limits = {
        "a constant for each optimizer": rows["optimizer"].map(constant),
        f"{factor:.0f} times the rate in use": factor * rows["peak"],
    }
    return pd.concat(
        rows.assign(
            reader=reader,
            max_stable_lr=limit,
            margin=1 - rows["lr"] / limit,
            state=np.where(rows["peak"] > limit, "ruined", "healthy"),
        )
        for reader, limit in limits.items()
    )


def _ratios(rows: pd.DataFrame) -> pd.Series:
    """Each setting's median estimate over its rate of ruin."""
    return (rows["max_stable_lr"] / rows["ruin"]).groupby([rows["job"], rows["optimizer"]]).median()


def _score(rows: pd.DataFrame) -> Record:
    best, low, high = (rows[rows["rate"] == rate] for rate in ("best", "low", "high"))
    runs = ["job", "optimizer"]
    alarms = best.assign(alarm=(best["margin"] < 0) | (best["state"] == "ruined"))
    ratios, lows = _ratios(best[best["warm"]]), _ratios(low[low["warm"]])
    return {
        "No false alarm": count(~alarms.groupby(runs)["alarm"].any()),
        "Rows with a margin": count(best.loc[best["warm"], "margin"].notna()),
        "Ends as ruined": count(high.groupby(runs)["state"].last() == "ruined"),
        "Within ¼ to 3": count(ratios.between(TOO_CAUTIOUS, TOO_BOLD)),
        "Too bold": int((ratios > TOO_BOLD).sum()),
        "Within, at a tenth": count(lows.between(TOO_CAUTIOUS, TOO_BOLD)) if len(lows) else "",
    }


if __name__ == "__main__":
    data = measured("judge", sys.argv[2:] or SETS[sys.argv[1]], _measure)
    data = pd.concat([data, _guesses(data)], ignore_index=True)
    for _, part in [("", data), *data[data["job"].isin(PRETRAINED)].groupby(lambda _: "")]:
        show([{"Reader": name} | _score(own) for name, own in part.groupby("reader", sort=False)])
    lean = data[data["reader"] == "three rows"]
    for rate, is_first in [("best", True), ("best", False), ("low", False)]:
        own = lean[(lean["rate"] == rate) & ((lean["step"] == 0) == is_first)]
        spread = np.quantile(_ratios(own).dropna(), [0, 0.1, 0.5, 0.9, 1])
        print(
            f"Estimate over ruin, {rate} rate, first row: {is_first}:",
            *map("{:.2g}".format, spread),
        )
    called = lean[lean["rate"] == "low"].groupby(["job", "optimizer"])["state"].agg(set)
    print("Never ruined at a tenth of the best rate:", count("ruined" not in s for s in called))
    high = lean[lean["rate"] == "high"].groupby(["job", "optimizer"])["regret"].last()
    print("Truly ruined at three times the rate of ruin:", count(~(high <= 0.5)))
