"""The sweeps of coupled runs."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results

SWEEPS = {
    "samples": ("data.samples", "training examples n"),
    "steps": ("step", "step k"),
    "damping": ("damping", "damping τ = λ/α"),
    "width": ("model.width", "width m"),
}


def sweep(results: Results, name: str) -> pd.DataFrame:
    """With the distance divided by √λ, so that it depends on η, α and λ only by their ratios."""
    records = results.records(f"sgn_stability_{name}", "coupled")
    return records.assign(scaled_distance=records["distance"] / records["damping"] ** 0.5)
