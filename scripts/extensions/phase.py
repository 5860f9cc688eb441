"""The map of step size × damping: which runs converge, and what would have predicted it."""

import numpy as np
import pandas as pd

from effsharp.reporting.results import Results
from scripts.sharpness.damping import RANK_THRESHOLD, RULE_FACTOR
from scripts.sharpness.regression import ROUNDING_FLOOR

REDUCTION = 1e-4


def converged(losses: pd.Series) -> bool:
    """The last tenth stays below 1e-4 of the start, or the second half falls without a rise."""
    values = losses.to_numpy()
    if not np.isfinite(values).all():
        return False
    late = np.maximum(values[len(values) // 2 :], ROUNDING_FLOOR)
    low = values[-max(len(values) // 10, 1) :].max() < REDUCTION * values[0]
    return bool(low or ((np.diff(late) <= 0).all() and values[-1] < values[0]))


def phase_map(results: Results) -> pd.DataFrame:
    """One row per run, with each quantity at the `start` and at the `end`."""
    data = results.runs("ext_phase")[["run", "method", "lr", "damping", "seed", "status", "steps"]]
    losses = results.records("ext_phase", "training").groupby("run")["loss"]
    data = data.assign(
        converges=data["run"].map(losses.apply(converged)), loss=data["run"].map(losses.last())
    )
    own = results.records("ext_phase", "effective_sharpness")
    bounds = pd.concat(results.records("ext_phase", table) for table in ("bounds", "true_bounds"))
    for records, columns in ((own, ["s_eff", "sharpness"]), (bounds, ["general_bound"])):
        for when, at in (("start", records["step"] == 0), ("end", records["step"] > 0)):
            values = records[at].set_index("run").reindex(columns=columns).add_suffix(f"_{when}")
            data = data.join(values, on="run")
    for method in data["method"].unique():
        spectra = results.records("ext_phase_start", method)
        medians = spectra[spectra["value"] > RANK_THRESHOLD].groupby("seed")["value"].median()
        rows = data["method"] == method
        data.loc[rows, "paper_damping"] = RULE_FACTOR * data.loc[rows, "seed"].map(medians)
    # A run that diverges at once has no measurement, but all runs of a seed start alike.
    start = data.groupby("seed")["sharpness_start"].transform("median")
    return data.assign(sharpness_start=start, rule_damping=data["lr"] * start / 2)
