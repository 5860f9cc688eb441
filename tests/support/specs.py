"""Specs and manifests for tests."""

from effsharp.experiments.loop.execution import execute
from effsharp.experiments.specs.spec import RunSpec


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


KFAC = {
    "name": "kfac",
    "lr": 0.1,
    "damping": 1e-3,
    "period": 2,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "clip": 1,
}


def image_spec(**changes):
    """Two epochs of three batches, the last one short. Needs a `cifar10.npz` in the data folder."""
    return {
        "data": {"name": "cifar10", "samples": 20, "test_samples": 8},
        "model": {"name": "resnet18", "width": 1},
        "loss": "cross_entropy",
        "optimizer": KFAC,
        "batch_size": 8,
        "steps": 6,
        "seed": 0,
    } | changes
