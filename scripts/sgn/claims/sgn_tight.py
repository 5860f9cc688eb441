"""The measured side of `workflow/claims/sgn_tight.yaml`.

Runs outside a statement's assumptions decide nothing, and nor do runs that could not refute it.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import MissingRunsError, Results
from effsharp.pipeline.reporting.statistics import log_slope
from effsharp.sgn_theory import choices
from scripts.sgn.bounds import Row, tightest
from scripts.sgn.theory import constants_of, distances, setting_of, theorem_1, with_constants

_GAPS = {
    "appendix": "mean_gap",
    "appendix_averaged": "averaged_gap",
    "corrected": "mean_gap",
    "corrected_averaged": "averaged_gap",
}


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise MissingRunsError(fault)


def _row(results: Results, theorem: int, bound: str) -> Row:
    """The printed bounds take Lemma 1's printed constants, and the corrected ones ours."""
    if theorem == 1:
        cases, measured = theorem_1(results, "sgn_tight_gap"), _GAPS[bound]
    else:
        lemma_1 = "printed_" if bound == "printed" else ""
        cases, measured = distances(results, "sgn_tight_distance", lemma_1), "distance"
    final = cases[cases["step"] == cases["steps"]]
    return tightest(final, "", bound, "", measured, bound, mean_over_seeds=True)


def ratios(results: Results, theorem: int, bounds: list[str]) -> ArrayLike:
    """The mean over seeds, over its bound."""
    rows = pd.DataFrame(_row(results, theorem, bound) for bound in bounds)
    _require(rows["conditions_met"].all(), "the runs do not meet the theorem's conditions")
    _require((rows["bound"] < rows["trivial"]).all(), "no run could exceed so large a bound")
    return rows["ratio"]


def over_trivial(results: Results, theorem: int, bound: str) -> float:
    row = _row(results, theorem, bound)
    return row["bound"] / row["trivial"]


def counterexample(results: Results, names: list[str], bound: str) -> ArrayLike:
    cases = results.records("sgn_network_counterexamples", "counterexamples").set_index("name")
    return (cases["measured"] / cases[bound]).loc[names]


def _late(records: pd.DataFrame) -> pd.DataFrame:
    return records[10 * records["step"] >= records["steps"]]


def growth(results: Results, experiment: str) -> list[float]:
    """The slope of E‖Δ_k‖_H̄ in k at each damping, over the last factor of ten; ∞ on overflow.

    Proposition 2's α, η and λ are all proportional to 1/k, so every k has the same iterates. A run
    has α = 1, and its distance at step k over √(Bk) is the distance at α = 1/(Bk).
    """
    runs = results.runs(experiment)
    if results.at_end(experiment, "coupled")["distance"].count() < len(runs):
        return [np.inf] * runs["damping"].nunique()
    late = _late(results.records(experiment, "coupled"))
    late = late.assign(scaled=late["distance"] / (late["batch_size"] * late["step"]) ** 0.5)
    return [log_slope(own, "step", "scaled") for _, own in late.groupby("damping")]


def excited_growth(results: Results) -> list[float]:
    """`growth`, once each run is shown to meet every assumption of Proposition 2."""
    for row in with_constants(results, "sgn_excited", "coupled").to_dict("records"):
        s, c = setting_of(row), constants_of(row, "printed_")
        _require(row["mu"] > 0, "Assumption 2 is not certified on the ball")
        least = choices.proposition_2(c, s.batch, s.steps, row["mu"], printed=True)
        allowed = s.xi >= least.xi and s.tau / s.xi >= least.tau / least.xi
        _require(allowed, "the runs' ξ or γ is below the proposition's")
    excitation = _late(results.records("sgn_excited", "logdet"))["excitation"]
    _require((excitation > 0).all(), "the runs do not meet Condition 1")
    return growth(results, "sgn_excited")


def excitation_exponent(results: Results) -> ArrayLike:
    late = _late(results.records("sgn_excited", "logdet"))
    return [log_slope(runs, "step", "excitation") for _, runs in late.groupby("damping")]


def excitation_share(results: Results) -> float:
    """λ_min(ΣJᵀJ) at the end, over the least τ that Proposition 2 allows, at the best seed."""
    ends = with_constants(results, "sgn_excited", "logdet")
    shares = []
    for row in ends[ends["step"] == ends["steps"]].to_dict("records"):
        s, c = setting_of(row), constants_of(row, "printed_")
        least = choices.proposition_2(c, s.batch, s.steps, row["mu"], printed=True)
        shares.append(row["excitation"] / least.tau)
    return max(shares)


def unexcited_growth(results: Results) -> list[float]:
    excitation = results.records("sgn_unexcited", "logdet")["excitation"]
    _require((excitation == 0).all(), "the control is excited too")
    return growth(results, "sgn_unexcited")
