"""S_eff and its bounds, gathered for Figures 4, 11 and 13, their tables and their claims."""

import numpy as np
import pandas as pd
from scipy import stats

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import summarise

QUANTITIES = [
    "epsilon",
    "delta",
    "mu_min",
    "s_eff",
    "ideal_bound",
    "general_bound",
    "rayleigh_lower",
]
SPECTRAL = [
    "h_minus_f_upper",
    "h_minus_f_rayleigh",
    "alignment_upper",
    "converse_lower",
    "residual_min",
    "condition_number",
    "effective_rank",
]


def bounds(results: Results, experiment: str, table: str = "bounds") -> pd.DataFrame:
    """One row per run and checkpoint, with whether each upper bound holds."""
    frame = results.records(experiment, table).rename(columns={"data.features": "width"})
    return frame.assign(
        ideal_holds=frame["s_eff"] <= frame["ideal_bound"],
        general_holds=frame["s_eff"] <= frame["general_bound"],
    )


def all_bounds(results: Results, experiment: str) -> pd.DataFrame:
    spectral = results.records(experiment, "spectral_bounds")[["run", "step", *SPECTRAL]]
    return bounds(results, experiment).merge(spectral, on=["run", "step"])


def trace(results: Results) -> pd.DataFrame:
    """§5.4's checkpoints, and beside them the same with the true Fisher G in place of F."""
    names = ["s_eff", "ideal_bound", "ideal_holds"]
    true_fisher = bounds(results, "bound_trace", "true_fisher_bounds")[["run", "step", *names]]
    frame = all_bounds(results, "bound_trace")
    return frame.merge(true_fisher, on=["run", "step"], suffixes=("", "_true_fisher"))


def scaling(results: Results) -> pd.DataFrame:
    frame = bounds(results, "scaling")
    frame["ideal_ratio"] = frame["epsilon"] / frame["mu_min"]
    frame["general_ratio"] = (frame["epsilon"] + frame["delta"]) / frame["mu_min"]
    by = ["width", "params", "step"]
    holds = frame.groupby(by, as_index=False)[["ideal_holds", "general_holds"]].sum()
    return summarise(frame, by, [*QUANTITIES, "ideal_ratio", "general_ratio"]).merge(holds, on=by)


def trend(summary: pd.DataFrame) -> tuple[float, float, float, float]:
    """Slope, intercept, R² and p of the line through the mean (ε + δ)/μ_min against ln d."""
    if summary["params"].nunique() < 3:
        return np.nan, np.nan, np.nan, np.nan
    fit = stats.linregress(np.log(summary["params"]), summary["general_ratio_mean"])
    return fit.slope, fit.intercept, fit.rvalue**2, fit.pvalue


def alignment(results: Results) -> pd.DataFrame:
    frame = all_bounds(results, "alignment").rename(columns={"model.depth": "depth"})
    summary = summarise(frame, ["params", "depth", "step"], [*QUANTITIES, *SPECTRAL])
    return summary.assign(
        h_minus_f_looseness=summary["h_minus_f_upper_mean"] / summary["s_eff_mean"],
        ideal_looseness=summary["ideal_bound_mean"] / summary["s_eff_mean"],
    )
