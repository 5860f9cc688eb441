"""The measured side of `workflow/claims/sgn.yaml`."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import log_slope
from effsharp.sgn_theory import choices, convergence, stability
from effsharp.sgn_theory.setting import Setting
from scripts.sgn import bounds
from scripts.sgn.comparison import risk_curves, tuned_step
from scripts.sgn.stability import SWEEPS, sweep
from scripts.sgn.theory import constants_of, setting_of, with_constants


def _rows(results: Results, group: str, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(getattr(bounds, group)(results)).set_index("id").loc[names]


def ratios(results: Results, group: str, names: list[str]) -> ArrayLike:
    """Measured over bound, in the tightest case. NaN, which fails, if a condition was not met."""
    rows = _rows(results, group, names)
    return rows["ratio"].where(rows["conditions_met"])


def violations(results: Results, group: str, names: list[str]) -> ArrayLike:
    rows = _rows(results, group, names)
    return rows["cases"] - rows["holds"]


def over_trivial(results: Results, group: str, names: list[str]) -> ArrayLike:
    rows = _rows(results, group, names)
    return rows["bound"] / rows["trivial"]


def counterexample(results: Results, names: list[str], bound: str) -> ArrayLike:
    cases = results.records("sgn_counterexamples", "counterexamples").set_index("name").loc[names]
    return cases["measured"] / cases[bound]


def kalman(results: Results, version: str) -> float:
    return results.records("sgn_counterexamples", "kalman")[version].max()


def width_slope(results: Results, experiment: str, table: str, column: str) -> ArrayLike:
    """One slope for each depth."""
    depths = results.records(experiment, table).groupby("model.depth")
    return [log_slope(runs, "model.width", column) for _, runs in depths]


def late_slope(
    results: Results, experiment: str, table: str, column: str, by: str, **where: str
) -> ArrayLike:
    """Against the step, over the last factor of ten, for each value of `by`."""
    records = results.records(experiment, table, **where)
    late = records[10 * records["step"] >= records["steps"]]
    return [log_slope(runs, "step", column) for _, runs in late.groupby(by)]


def stability_slope(results: Results, against: str) -> float:
    return log_slope(sweep(results, against), SWEEPS[against][0], "scaled_distance")


def bounds_by_width(results: Results, mu: float, samples: int, steps: int) -> ArrayLike:
    """κ_k for large k, then eq. 45: at the widest network over the narrowest, for each depth.

    Both are as printed, with Lemma 1's printed constants, at one setting that meets (8) for all.
    """
    gaps, distances = [], []
    for _, runs in results.records("sgn_lipschitz", "constants").groupby("model.depth"):
        constants = [constants_of(row, "printed_") for row in runs.to_dict("records")]
        allowed = (choices.proposition_2(c, 1, steps, mu, printed=True) for c in constants)
        s = max(allowed, key=lambda choice: choice.damping)
        late = replace(s, steps=10**30)
        values = runs.assign(
            gap=[convergence.printed_gap(c, late, 0) for c in constants],
            distance=[stability.distance_bound(c, s, samples, mu, printed=True) for c in constants],
        )
        means = values.groupby("model.width")[["gap", "distance"]].mean()
        gap, distance = means.iloc[-1] / means.iloc[0]
        gaps.append(gap)
        distances.append(distance)
    return [*gaps, *distances]


def final_mean(results: Results, problem: str, column: str, over: str) -> float:
    ends = results.at_end("sgn_logdet", "logdet", problem=problem)
    return (ends[column] / ends[over]).mean()


def damping_trade_off(results: Results) -> ArrayLike:
    risks = results.at_end("sgn_damping", "risk").groupby("damping")
    train, test = (risks[f"{split}_averaged"].mean() for split in ("train", "test"))
    return train.iloc[-1] / train.iloc[0], (test - train).iloc[-1] / (test - train).iloc[0]


def conditioning_lead(results: Results) -> ArrayLike:
    curves = risk_curves(results)
    tuned = curves[curves["step"] == tuned_step(curves)]
    risks = tuned.pivot(index="condition", columns="method", values="median")
    return risks["sgn"] / risks.drop(columns="sgn").min(axis=1)


def choice(results: Results, name: str, printed: bool) -> ArrayLike:
    """Each condition of (8) as its left side over its right, at the worst seed."""
    sides = []
    for row in with_constants(results, "sgn_theorem2", "coupled").to_dict("records"):
        c, run, mu = constants_of(row), setting_of(row), row["mu"]
        choose: Callable[..., Setting] = getattr(choices, name)
        damping = [run.damping] if name == "corollary_2" else []
        s = choose(c, run.batch, run.steps, *damping, mu=mu, printed=printed)
        step = s.lr / s.damping / stability.largest_step(c, s.batch, printed)
        sides.append((step, stability.least_xi(c, s.batch, mu) / s.xi))
    return pd.DataFrame(sides).max().round(9)  # the choices lie on the boundary
