"""Each bound of the SGN paper against what it bounds, in every case that the runs give."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from effsharp.pipeline.reporting.results import Results
from effsharp.sgn_theory.constants import linearisation_bound
from scripts.sgn.theory import constants_of, theorem_1, theorem_2, with_constants

Row = dict[str, Any]
LEVEL = 0.05
"""Of the one-sided t-tests of a bound on an expectation, shared among its cases."""
_IN_EXPECTATION = ["problem", "model.depth", "step"]
_COUNTEREXAMPLES = {
    "lemma_1_readout": "Lemma 1(i), as printed: a growing readout",
    "lemma_1_first_layer": "Lemma 1(i), as printed: σ_0 < 1",
    "lemma_1_depth": "Lemma 1(i), as printed: small weights, two layers",
    "lemma_1_depth_hessian": "Lemma 1(ii), as printed: small weights, two layers",
    "lemma_1_curvature": "Lemma 1(ii), as printed: σ_2 > σ_1²",
    "proposition_1": "Proposition 1, first bound: √B·L_1 > p",
    "lemma_3": "Lemma 3, on a linear model: the batch holds the replaced example",
    "lemma_7": "Lemma 7, on a linear model: a loss with second derivative 4",
}


def tightest(
    cases: pd.DataFrame,
    setting: str,
    name: str,
    statement: str,
    measured: str,
    bound: str,
    mean_over_seeds: bool = False,
) -> Row:
    """The case with the largest measured/bound. A bound above `trivial` is vacuous."""
    frame = cases.assign(measured=cases[measured], bound=cases[bound].fillna(np.inf))
    frame = frame.assign(excess=frame["measured"] - frame["bound"], noise=0.0)
    if mean_over_seeds:
        groups = frame.groupby(_IN_EXPECTATION)
        with np.errstate(invalid="ignore"):
            noise = groups["excess"].sem() * stats.t.isf(LEVEL / len(groups), groups.size() - 1)
        frame = groups.mean(numeric_only=True).assign(noise=noise.fillna(0))
    frame = frame.assign(ratio=(frame["measured"] / frame["bound"]).mask(frame["measured"] == 0, 0))
    worst = frame.sort_values(["ratio", "measured"]).iloc[-1]
    return {
        "id": name,
        "statement": statement,
        "setting": setting,
        **{key: float(worst[key]) for key in ("measured", "bound", "ratio")},
        "trivial": float(worst.get("trivial", np.nan)),
        "holds": int((frame["excess"] <= frame["noise"]).sum()),
        "cases": len(frame),
        "conditions_met": bool(cases["conditions"].all()) if "conditions" in cases else True,
    }


def lipschitz(results: Results) -> Iterator[Row]:
    cases = with_constants(results, "sgn_lipschitz", "lipschitz")
    cases["lemma_6"] = [linearisation_bound(constants_of(r)) for r in cases.to_dict("records")]
    row = partial(tightest, cases, "random networks")
    for part, numeral in (("gradient", "i"), ("hessian", "ii")):
        for version, column in (("as printed", f"printed_{part}"), ("corrected", part)):
            yield row(f"lemma_1_{column}", f"Lemma 1({numeral}), {version}", f"{part}_norm", column)
    yield row("lemma_6", "Lemma 6", "remainder", "lemma_6")


def convergence(results: Results) -> Iterator[Row]:
    cases, signs = (theorem_1(results, name) for name in ("sgn_convergence", "sgn_infimum"))
    final, signs = (frame[frame["step"] == frame["steps"]] for frame in (cases, signs))
    mean = partial(tightest, final, "training", mean_over_seeds=True)
    yield mean("theorem_1_printed", "Theorem 1, as printed", "mean_risk", "main_text")
    yield mean("theorem_1_average", "Theorem 1, average", "averaged_risk", "main_text_averaged")
    yield mean("eq_17", "Eq. 17, as printed", "mean_risk", "appendix")
    yield mean("theorem_1", "Theorem 1, corrected", "mean_gap", "corrected")
    yield mean("eq_21", "Eq. 21 (average), corrected", "averaged_gap", "corrected_averaged")
    pathwise = cases.drop(columns=["trivial", "conditions"])
    yield tightest(pathwise, "training", "certificate", "Certificate", "regret", "certificate")
    mean = partial(tightest, signs.drop(columns="trivial"), "labels ±1", mean_over_seeds=True)
    yield mean("theorem_1_infimum", "Theorem 1, as printed", "mean_risk", "main_text")
    yield mean("theorem_1_small_ball", "Theorem 1, corrected", "mean_gap", "corrected")


def log_determinant(results: Results) -> Iterator[Row]:
    cases = results.records("sgn_logdet", "logdet")
    for column, statement, in_expectation in (
        ("printed_worst_case", "Proposition 1, first bound", False),
        ("printed_intrinsic", "Proposition 1, second bound", True),
        ("worst_case", "Eq. 22", False),
        ("expected", "Eq. 23", True),
        ("intrinsic", "Eq. 24", True),
    ):
        name = f"logdet_{column}"
        yield tightest(
            cases, "training", name, statement, "log_determinant", column, in_expectation
        )


def stability(results: Results) -> Iterator[Row]:
    for experiment, setting in (("sgn_theorem2", "chosen for (8)"), ("sgn_lemmas", "training")):
        ends, suffix = theorem_2(results, experiment), experiment.removeprefix("sgn")
        steps = results.records(experiment, "coupled.lemmas")
        under_8 = steps.merge(ends[["run", "conditions"]])
        always = ends.drop(columns=["trivial", "conditions"])
        for cases, name, statement, *columns in (
            (always, "lemma_2", "Lemma 2", "loss_difference", "lemma_2_bound"),
            (under_8, "lemma_3", "Lemma 3, as printed", "lemma_3", "lemma_3_bound"),
            (always, "lemma_4", "Lemma 4", "metric_difference", "lemma_4_bound", True),
            (steps, "lemma_5", "Lemma 5", "lemma_5", "lemma_5_bound"),
            (steps, "lemma_5_sharper", "Lemma 5, sharpened", "lemma_5", "lemma_5_sharper_bound"),
            (steps, "lemma_7", "Lemma 7", "lemma_7", "lemma_7_bound"),
            (ends, "eq_45", "Theorem 2 (eq. 45), as printed", "distance", "printed", True),
            (ends, "theorem_2", "Theorem 2 (eq. 45), corrected", "distance", "corrected", True),
        ):
            yield tightest(cases, setting, name + suffix, statement, *columns)


def counterexamples(results: Results) -> Iterator[Row]:
    for name, case in results.records("sgn_counterexamples", "counterexamples").groupby("name"):
        statement = _COUNTEREXAMPLES[str(name)]
        yield tightest(case, "counterexample", f"counter_{name}", statement, "measured", "printed")


GROUPS = (lipschitz, convergence, log_determinant, stability, counterexamples)
