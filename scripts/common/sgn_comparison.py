"""SGN against tuned first-order methods, on ill-conditioned inputs."""

import pandas as pd

from effsharp.reporting.results import Results

_EXPERIMENTS = ("sgn_conditioning", "sgn_conditioning_baselines")


def risk_curves(results: Results) -> pd.DataFrame:
    """The risks, with the CPU `seconds` that each method takes to reach that step."""
    risks, times = (
        pd.concat(results.records(experiment, table) for experiment in _EXPERIMENTS)
        for table in ("risk", "training")
    )
    # The median step, since a process's first steps and a busy machine inflate the totals.
    durations = times.assign(duration=times.groupby("run")["cpu_seconds"].diff())
    per_step = durations.groupby("method")["duration"].median()
    # Every planned run gets every step, so that no mean is taken over the survivors only.
    runs = pd.concat(results.runs(experiment) for experiment in _EXPERIMENTS)
    grid = runs.merge(risks[["method", "step"]].drop_duplicates())
    curves = grid.merge(risks[["run", "step", "train_best"]], how="left")
    return curves.assign(seconds=curves["step"] * curves["method"].map(per_step))
