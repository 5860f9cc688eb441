"""The measurements on the full-width ResNet-18, one row per eigenvalue."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results

# Quantity, preconditioner, probe, and the probe's columns for the value and its error.
SOURCES = [
    ("λ_max(H)", "identity", "kfac_train", "sharpness", "sharpness_error"),
    ("S_eff", "kfac", "kfac_train", "s_eff", "error"),
    ("λ_max(H)", "identity", "kfac_eval", "sharpness", "sharpness_error"),
    ("S_eff", "kfac", "kfac_eval", "s_eff", "error"),
    ("S_eff", "empirical_fisher", "bounds", "s_eff", "s_eff_error"),
]
NORMS = ["epsilon", "epsilon_error", "delta", "delta_error", "general_bound"]


def measurements(results: Results) -> pd.DataFrame:
    """With the identity as the preconditioner, `s_eff` is the raw sharpness."""
    frames = []
    for quantity, preconditioner, probe, value, error in SOURCES:
        records = results.records("resnet18", probe)
        extras = ["threshold", "clip_factor"] if (probe, value) == ("kfac_train", "s_eff") else []
        kept = records.filter(["params", "seed", "step", "converged", *extras, *NORMS])
        frames.append(
            kept.assign(
                quantity=quantity,
                preconditioner=preconditioner,
                mode=records[f"{probe}.mode"],
                samples=records[f"{probe}.samples"],
                s_eff=records[value],
                error=records[error],
            )
        )
    data = pd.concat(frames, ignore_index=True)
    first = ["params", "preconditioner", "step", "samples", "s_eff", "error", "converged"]
    return data[[*first, *data.columns.drop(first)]]
