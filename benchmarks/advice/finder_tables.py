"""The tables and the figure of `finder`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.ticker import MultipleLocator, PercentFormatter

from benchmarks.advice.records import Record, count, show
from benchmarks.advice.sweep import PRETRAINED, PUT_ASIDE, SETS

_NAMES = {
    "find_lr": "`find_lr`",
    "halving": "Successive halving",
    "constant": "A fitted constant",
    "prodigy": "Prodigy",
    "guarded_prodigy": "Prodigy, guarded",
    "tuner": "Lightning's Tuner",
    "sweep": "The sweep's best rate, with another seed",
}
_FIGURE = "docs/find_lr_budget.png"


def publish(**frames: pd.DataFrame) -> None:
    for frame in frames.values():
        frame["pretrained"] = frame["job"].isin(PRETRAINED)
        if "regret" in frame:  # a run may beat the sweep's best, or end worse than it began
            frame["regret"] = frame["regret"].clip(0, 1)
    own, methods = frames["own"], pd.concat([frames["own"], frames["rivals"]])
    for jobs in (SETS["unseen"], PUT_ASIDE):
        rows = methods[methods["job"].isin(jobs)]
        show([_method(name, rows[rows["method"] == key]) for key, name in _NAMES.items()])
    aside = own[own["job"].isin(PUT_ASIDE)]
    kinds = {"Unseen": own[~own["job"].isin(PUT_ASIDE)], "Put aside": aside}
    kinds["Of those, pretrained"] = aside[aside["pretrained"]]
    show([_answers(name, rows) for name, rows in kinds.items()])
    poor = own[own["regret"] >= 0.1]
    print(poor[["job", "optimizer", "regret", "best"]].to_string(), end="\n\n")
    show([_rehearsed(*group) for group in frames["rehearse"].groupby("place", sort=False)])
    show([_drift(*group) for group in frames["lengths"].groupby("factor")])
    _plot(frames["budgets"], methods[methods["job"].isin(frames["budgets"]["job"])])


def _within_3(ratios: pd.Series) -> str:
    return count(ratios.between(1 / 3, 3))


def _method(name: str, rows: pd.DataFrame) -> Record:
    regrets, cost = rows["regret"], rows["spent"] / rows["length"]
    by_kind = regrets.groupby(rows["pretrained"]).mean()
    return {
        "Method": name,
        "Mean regret": f"{regrets.mean():.1%}",
        "From scratch": f"{by_kind[False]:.1%}",
        "Pretrained": f"{by_kind[True]:.1%}",
        "Under 10%": count(regrets < 0.1),
        "Above 35%": (regrets > 0.35).sum(),
        "Runs spent": f"{cost.mean():.1f}",
    }


def _answers(name: str, rows: pd.DataFrame) -> Record:
    return {
        "Jobs": name,
        "No answer": rows["reason"].notna().sum(),
        "Regret under 10%": count(rows["regret"] < 0.1),
        "`ruin` within 3 times": _within_3(rows["ruin"]),
        "`range` holds the best": count((rows["low"] <= 1) & (rows["high"] >= 1)),
        "Its median width": f"{(rows['high'] / rows['low']).median():.1f}",
        "Median time, in runs": f"{rows['time'].median():.1f}",
    }


def _rehearsed(place: Any, rows: pd.DataFrame) -> Record:
    return {
        "`rehearse`": place,
        "Within 3 times ruin": _within_3(rows["ruin"]),
        "Above that": (rows["ruin"] > 3).sum(),
        "Median passes": round(rows["passes"].median()),
    }


def _drift(factor: Any, rows: pd.DataFrame) -> Record:
    means = np.exp(np.log(rows[["found", "swept"]]).mean())
    return {
        "Length": f"{factor:g}",
        "The sweep's best": f"{means['swept']:.2f}",
        "`find_lr`'s": f"{means['found']:.2f}",
        "Mean regret": f"{rows['regret'].mean():.1%}",
    }


def _plot(budgets: pd.DataFrame, methods: pd.DataFrame) -> None:
    answered = budgets[budgets["answers"]].groupby("share")["regret"]
    figure, axes = pyplot.subplots(figsize=(7.5, 3.8), layout="constrained")
    axes.plot(answered.mean(), "o-", color="#0072B2", label="find_lr: mean of its answers")
    axes.plot(answered.median(), "o--", color="#56B4E9", label="find_lr: median of its answers")
    rivals = {"guarded_prodigy": "#009E73", "constant": "#E69F00", "halving": "#CC79A7"}
    for key, color in rivals.items():
        mean, label = methods[methods["method"] == key]["regret"].mean(), f"{_NAMES[key]}: mean"
        if key == "halving":
            axes.plot(1, mean, "s", color=color, label=label)
        else:
            axes.axhline(mean, color=color, ls=":", label=label)
    totals = budgets.groupby("share")["answers"]
    axes.set(xscale="log", ylim=(0, None), ylabel="regret")
    axes.set_xticks([*totals.groups], [f"{s:g}\n{a.sum()}/{len(a)}" for s, a in totals])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("budget, in runs, and the settings that got an answer")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_locator(MultipleLocator(0.05))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    figure.savefig(_FIGURE, dpi=150)
