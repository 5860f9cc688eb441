"""Specs and manifests for tests."""

from effsharp.experiments.runner import execute
from effsharp.experiments.spec import RunSpec


def linear_spec(features=4, depth=2, samples=16, **changes):
    return {
        "data": {
            "name": "linear_teacher",
            "features": features,
            "depth": depth,
            "samples": samples,
        },
        "model": {"name": "mlp", "depth": depth, "activation": "identity", "bias": False},
        "loss": "mse",
        "precision": "float64",
        "optimizer": {"name": "gd", "lr": 0.1},
        "steps": 6,
        "seed": 0,
    } | changes


def run(**changes):
    return execute(RunSpec.from_dict(linear_spec(**changes)))
