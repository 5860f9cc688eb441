"""Every bound on S_eff, with the alignment of Q and F."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.sharpness.bounds import all_bounds, bounds

UPPER = ["general_bound", "sharpness_bound", "split_bound", "ideal_bound"]


def with_split(results: Results, experiment: str, spectral: bool = False) -> pd.DataFrame:
    """`alignment` is λ_max(P⁻¹Q) over its worst case ε/μ_min: 1 if Q peaks where F is least."""
    keys = ["run", "step"]
    data = (all_bounds if spectral else bounds)(results, experiment)
    split = results.records(experiment, "split_bound")
    data = data.merge(split[[*keys, "gauss_newton_part", "residual_part", "split_bound"]], on=keys)
    data = data.merge(results.records(experiment, "sharpness")[[*keys, "sharpness"]], on=keys)
    return data.assign(
        sharpness_bound=data["sharpness"] / data["mu_min"],
        alignment=data["residual_part"] * data["mu_min"] / data["epsilon"],
    )
