"""The measured side of `workflow/claims/bounds.yaml`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import Results
from scripts.sharpness.bounds import alignment, all_bounds, bounds, scaling, trace

SUMMARIES = {"scaling": scaling, "alignment": alignment}


def _evaluate(frame: pd.DataFrame, formula: str) -> np.ndarray:
    return np.asarray(frame.eval(formula))


def at_steps(results: Results, formula: str, steps: list[int]) -> ArrayLike:
    return _evaluate(trace(results).set_index("step").loc[steps], formula)


def change(results: Results, column: str, steps: list[int]) -> float:
    before, after = trace(results).set_index("step").loc[steps, column]
    return after / before


def trace_range(results: Results, column: str) -> ArrayLike:
    return trace(results)[column].agg(["min", "max"])


def checkpoints_where(results: Results, column: str) -> int:
    return trace(results)[column].sum()


def crossover(results: Results) -> list[float]:
    holds = trace(results).set_index("step")["ideal_holds"]
    first = holds.index[~holds].min()
    return [first, holds[holds.index > first].sum()]


def rises(results: Results, column: str) -> int:
    return (trace(results)[column].diff() > 0).sum()


def mean_and_sd(results: Results, experiment: str, column: str, params: int) -> ArrayLike:
    summary = SUMMARIES[experiment](results).set_index("params")
    return summary.loc[params, [f"{column}_mean", f"{column}_sd"]]


def by_size(results: Results, experiment: str, formula: str) -> ArrayLike:
    return _evaluate(SUMMARIES[experiment](results), formula)


def range_by_size(results: Results, experiment: str, formula: str) -> ArrayLike:
    values = _evaluate(SUMMARIES[experiment](results), formula)
    return [values.min(), values.max()]


def scaling_runs_where(results: Results, formula: str) -> int:
    return _evaluate(bounds(results, "scaling"), formula).sum()


def rayleigh_below(results: Results) -> list[float]:
    """Eq. 11 is not recorded. Its ceiling is: v_jᵀQv_j/μ_j ≤ ε/μ_min."""
    runs = all_bounds(results, "alignment")
    by_run = runs["h_minus_f_rayleigh"] / runs["s_eff"]
    return [by_run.max(), alignment(results)["ideal_looseness"].max()]


def alignment_runs_where(results: Results, formula: str) -> int:
    return _evaluate(all_bounds(results, "alignment"), formula).sum()


def implied_step_size(results: Results) -> float:
    return 2 / scaling(results)["general_bound_mean"].max()


def growth(results: Results) -> float:
    means = scaling(results).sort_values("params")["general_bound_mean"]
    return means.max() / means.iloc[0]


def at_size(results: Results, params: int, formula: str) -> ArrayLike:
    return _evaluate(alignment(results).set_index("params").loc[[params]], formula)
