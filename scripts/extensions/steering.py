"""Natural gradient under rules for its damping, beside the best constant."""

import numpy as np
import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.extensions.phase import FISHERS
from scripts.extensions.race import SOLVED

TASK = ["problem", "method"]
RULES = {
    "tuned": "best constant",
    "margin": "steered by the margin",
    "levenberg_marquardt": "Levenberg–Marquardt",
    "decay": "the paper's decay",
}


def curves(results: Results) -> pd.DataFrame:
    data = results.records("ext_steering", "training")
    data = data.assign(method=data["fisher"].map(FISHERS), rule=data["rule"].fillna("tuned"))
    return data[[*TASK, "rule", "damping", "seed", "status", "step", "cpu_seconds", "loss"]]


def finals(data: pd.DataFrame) -> pd.DataFrame:
    """One row per run, set against the runs of the same seed under the other rules."""
    same_seed = [*TASK, "seed"]
    keys = [*same_seed, "rule"]
    final = data[data["step"] == data["step"].max()]
    solved = data[data["loss"] < SOLVED].groupby(keys)["step"].first().rename("solved_step")
    final = final.join(solved, on=keys).fillna({"solved_step": np.inf})
    budget = final[final["rule"] == "tuned"].set_index(same_seed)["cpu_seconds"].rename("budget")
    timed = data.join(budget, on=same_seed).query("cpu_seconds <= budget")
    final = final.join(timed.groupby(keys)["loss"].last().rename("loss_at_equal_time"), on=keys)
    final["cost"] = final["cpu_seconds"] / final.join(budget, on=same_seed)["budget"]
    for rule in ("tuned", "levenberg_marquardt"):
        rival = final[final["rule"] == rule].set_index(same_seed)[["loss", "solved_step"]]
        both = final.join(rival.add_prefix("rival_"), on=same_seed)
        lower = (both["loss"] < both["rival_loss"]) & np.isinf(both["rival_solved_step"])
        final[f"beats_{rule}"] = (both["solved_step"] < both["rival_solved_step"]) | lower
    return final.assign(diverged=final["status"] == "diverged")
