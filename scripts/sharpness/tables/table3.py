"""Table III: the settings, as the config has them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from effsharp.experiments.models import mlp, resnet18
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.common.style import method_name

TASKS = {"Linear network": "regression", "MNIST": "mnist", "CIFAR-10": "cifar_final"}


def build(results: Results) -> Table:
    columns = {task: _settings(results, experiment) for task, experiment in TASKS.items()}
    data = pd.DataFrame(columns).rename_axis("Setting").reset_index()
    note = (
        "Where a batch is all the data, the paper's SGD is gradient descent (GD), and an epoch is "
        "one step. On CIFAR-10, the screening of Table VIII picks one of K-FAC's settings."
    )
    return Table("Table III: settings", note, data, {name: data[name] for name in data.columns})


def _settings(results: Results, experiment: str) -> dict[str, str]:
    runs = results.planned(experiment)
    specs = [RunSpec.from_dict(entry["spec"]) for entry in results.manifest[experiment]]
    sharpness = runs.reindex(columns=["sharpness.tol", "sharpness.every"]).dropna()
    settings = {
        "Layers": _listed(_architecture(spec)[0] for spec in specs),
        "Parameters": _listed(_architecture(spec)[1] for spec in specs),
        "Loss": _listed(runs["loss_fn"]),
        "Training examples": _listed(runs["data.samples"]),
        "Batch size": _listed(spec.batch_size or "all" for spec in specs),
        "Steps": _listed(runs["steps"]),
        "Epochs": _listed(spec.steps // spec.steps_per_epoch for spec in specs),
        "Device": _listed(runs["device"]),
        "Seeds": _listed(runs["seed"]),
        "Precision": _listed(runs["precision"]),
        "Sharpness: relative residual": _listed(sharpness["sharpness.tol"]),
        "Sharpness: epochs between solves": _listed(sharpness["sharpness.every"]),
    }
    for method, group in runs.groupby("method", sort=False):
        values = (
            group.filter(["lr", "damping"])
            .dropna(axis=1)
            .rename(columns={"lr": "η", "damping": "γ"})
        )
        settings[method_name(method)] = "; ".join(
            f"{k} = {_listed(values[k])}" for k in values.columns
        )
    return settings


def _architecture(spec: RunSpec) -> tuple[str, int | None]:
    model = spec.model
    if isinstance(model, resnet18.Settings):
        return f"ResNet-18, width {model.width}", model.parameter_count(*spec.data.shape())
    if not isinstance(model, mlp.Settings):
        return model.name, None
    shapes = model.layer_shapes(*spec.data.shape())
    widths = "–".join(map(str, [shapes[0][0], *(outputs for _, outputs in shapes)]))
    count = sum((inputs + model.bias) * outputs for inputs, outputs in shapes)
    return f"{widths}, {model.activation}, {'with' if model.bias else 'no'} biases", count


def _listed(values: Iterable[Any]) -> str:
    return ", ".join(map(text, dict.fromkeys(values)))
