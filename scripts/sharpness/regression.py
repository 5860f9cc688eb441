"""The statistics of the linear-network training runs that tables and claims share."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import cohens_d, mean_and_sd, quartiles, wilcoxon_p
from effsharp.pipeline.reporting.tables import summarise

REFERENCE = "spgd"
ADDED = "block_fisher"
FAMILY_LEVEL = 0.05
SCORE_FLOOR = 1e-12
ROUNDING_FLOOR = 1e-20
"""Below this loss, a rise is rounding in float64 and says nothing of the dynamics."""


def comparison(results: Results, **where: Any) -> pd.DataFrame:
    """Table IV: each method's final loss, and its tests against SP-GD, paired by seed."""
    planned = results.planned("regression")
    reference = results.final("regression", method=REFERENCE).set_index("seed")["loss"]
    # The paper corrects for its own four comparisons; the added row is held to the same level.
    level = FAMILY_LEVEL / max(len(set(planned["method"]) - {REFERENCE, ADDED}), 1)
    final = results.final("regression", **where).reindex(
        columns=["method", "lr", "damping", "seed", "loss", "status"]
    )
    rows = []
    for (method, lr, damping), runs in final.groupby(
        ["method", "lr", "damping"], sort=False, dropna=False
    ):
        row: dict[str, Any] = {"method": method, "lr": lr, "damping": damping, "runs": len(runs)}
        row["diverged"] = (runs["status"] == "diverged").sum()
        row["q1"], row["median"], row["q3"] = quartiles(runs["loss"])
        row["mean"], row["sd"] = mean_and_sd(runs["loss"])
        row |= {"cohens_d": np.nan, "p": np.nan, "level": level, "significant": None}
        if method != REFERENCE:
            paired = runs["loss"], reference.loc[runs["seed"]]
            p = wilcoxon_p(*paired)
            row |= {"cohens_d": cohens_d(*paired), "p": p, "significant": p < level}
        rows.append(row)
    return pd.DataFrame(rows)


def scores(results: Results, **where: Any) -> pd.DataFrame:
    """Fig. 7: −log₁₀(final loss + 1e-12) for each step size, beside the starting loss."""
    curves = results.curves("phase", **where)
    start = curves[curves["step"] == 0].set_index("run")["loss"]
    final = results.final("phase", **where)
    return final.assign(
        start_loss=final["run"].map(start), score=-np.log10(final["loss"] + SCORE_FLOOR)
    )


def spectrum_association(results: Results, **where: Any) -> pd.DataFrame:
    """§5.9: Pearson's r of the weights' k singular values with H's k largest |eigenvalues|."""
    hessian = results.records("spectrum", "hessian", **where)
    rows = []
    for _, weights in results.records("spectrum", "weights", **where).groupby("run", sort=False):
        run = weights.iloc[0]
        magnitudes = hessian.loc[hessian["run"] == run["run"], "value"].abs().nlargest(len(weights))
        r = stats.pearsonr(magnitudes, weights["value"]).statistic
        rows.append({**run[["problem", "method", "seed", "step"]], "pairs": len(weights), "r": r})
    return pd.DataFrame(rows)


def step_costs(results: Results) -> pd.DataFrame:
    """§5.14: CPU seconds per update, and per sharpness solve where a run makes them."""
    runs = results.runs("regression")
    for name, table in (("update", "training"), ("solve", "sharpness")):
        files = map(results.file, runs["run"])
        runs[name] = [
            file.cpu_seconds[table] / len(file.records[table]["step"])
            if table in file.records
            else np.nan
            for file in files
        ]
    return summarise(runs, ["method"], ["update", "solve"])
