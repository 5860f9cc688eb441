"""The bounds under the empirical and the true Fisher, for three kinds of labels."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.sharpness.bounds import bounds

LABELS = {"clean": "Exact labels", "noisy": "Label noise", "bent": "Teacher outside the class"}


def both_fishers(results: Results, experiment: str) -> pd.DataFrame:
    """Columns that end in `_true` have G as the Fisher."""
    keys = ["run", "step"]
    true = bounds(results, experiment, "true_bounds")[
        [*keys, "s_eff", "ideal_bound", "ideal_holds"]
    ]
    raw = results.records(experiment, "sharpness")[[*keys, "sharpness"]]
    data = (
        bounds(results, experiment).merge(true, on=keys, suffixes=("", "_true")).merge(raw, on=keys)
    )
    data["labels"] = "clean"
    data.loc[data["data.noise"] > 0, "labels"] = "noisy"
    data.loc[data["data.nonlinearity"] > 0, "labels"] = "bent"
    return data.assign(relative_delta=data["delta"] / data["sharpness"])
