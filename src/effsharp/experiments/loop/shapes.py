"""Checking that a model fits its data before it is trained."""

from dataclasses import replace

import torch
from torch import nn

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset


def fitted(dataset: Dataset, model: nn.Module, classes: bool) -> Dataset:
    """The data, with single numeric targets shaped like the model's outputs.

    Outputs of shape (n,) against targets of shape (n, 1) would broadcast to a wrong loss.
    """
    x, y = (tensor[:2] for tensor in dataset.train)
    model.eval()
    try:
        with torch.no_grad():
            output = model(x)
    except (RuntimeError, IndexError) as error:
        raise InputError(
            f"The model cannot take inputs of shape {tuple(x.shape[1:])} and type {x.dtype}, "
            f"from {dataset.source}: {error}"
        ) from error
    model.train()
    if not torch.is_tensor(output):
        raise InputError(f"The model must give one tensor, not {type(output).__name__}.")
    if classes:
        if y.is_floating_point():
            raise InputError("cross_entropy needs class labels: set `classes: true` on the data.")
        wanted = dataset.sizes()[1]
        if output.ndim == 2 and output.shape[1] >= wanted:
            return dataset
    elif output.shape == y.shape:
        return dataset
    elif (*output.shape, 1) == y.shape:
        flat = {name: (x, y.squeeze(-1)) for name, (x, y) in dataset.splits().items()}
        return replace(dataset, **flat)  # type: ignore[arg-type]
    needed = (len(x), wanted) if classes else tuple(y.shape)
    raise InputError(
        f"For {len(x)} examples the model gives the shape {tuple(output.shape)}, and the targets "
        f"need {needed}. The data is {dataset.source}."
    )
