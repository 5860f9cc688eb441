"""How much of the distance to the edge the noise fills, in the runs of the reduced CIFAR-10."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from scripts.cifar.epochs import origin
from scripts.extensions.noise import by_setting, loads

EXPERIMENTS = ("ext_noise_cifar", "ext_noise_cifar_kfac")


def runs_and_settings(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per run, and one per method and batch size."""
    runs = pd.concat(loads(results, experiment) for experiment in EXPERIMENTS)
    settings = by_setting(runs, ["load", "total_load", "noise"])
    source = origin(results, *EXPERIMENTS)
    return runs.assign(origin=source), settings.assign(origin=source)
