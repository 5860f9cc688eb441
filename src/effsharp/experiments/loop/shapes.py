"""Building the model, and making it and its data fit each other and the loss."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset
from effsharp.experiments.specs.components import IGNORED, OwnData
from effsharp.experiments.specs.spec import RunSpec


class ClassesSecond(nn.Module):
    """Scores for each token, with their classes on the axis where cross-entropy takes them."""

    def forward(self, output: Any) -> Tensor:
        return getattr(output, "logits", output).movedim(-1, 1)


def fitted(spec: RunSpec, dataset: Dataset) -> tuple[Dataset, nn.Module]:
    dtype, has_labels = getattr(torch, spec.precision), not dataset.train[1].is_floating_point()
    if has_labels:
        dataset = _with_checked_labels(spec, dataset)
    elif spec.loss == "cross_entropy":
        raise InputError("cross_entropy needs class labels: set `classes: true` on the data.")
    inputs, outputs = dataset.sizes() if isinstance(spec.data, OwnData) else spec.data.shape()
    model = _model(spec, dataset.train[0].shape[1:], inputs, outputs).to(spec.device, dtype)
    if spec.loss == "cross_entropy":
        return dataset, _with_scores(model, dataset)
    if has_labels:
        dataset = dataset.with_targets(lambda y: nn.functional.one_hot(y, outputs).to(dtype))
    output, y = _trial_output(model, dataset), dataset.train[1][:2]
    # Outputs of shape (n,) against targets of shape (n, 1) would broadcast to a wrong loss.
    if (*output.shape, 1) == y.shape:
        return dataset.with_targets(lambda y: y.squeeze(-1)), model
    if output.shape != y.shape:
        raise _misfit(output, tuple(y.shape), dataset)
    return dataset, model


def _with_checked_labels(spec: RunSpec, dataset: Dataset) -> Dataset:
    """Ignored targets become `IGNORED`."""
    takes_tokens = spec.loss == "cross_entropy"
    for name, (_, y) in dataset.splits().items():
        where = f"the {name} set of {dataset.source}"
        if y.ndim > 1 and not takes_tokens:
            raise InputError(f"There is a label for each token in {where}: use cross_entropy.")
        counts = y != spec.ignore_index if takes_tokens else torch.ones_like(y, dtype=torch.bool)
        for label in y[counts & (y < 0)][:1].tolist():
            raise InputError(
                f"A class number is {label} in {where}, and they count from 0. If it marks "
                f"padding, set `ignore_index: {label}` beside `loss: cross_entropy`."
            )
        # A batch of such examples would have no mean, and its run would seem to diverge.
        for (index,) in (~counts.reshape(len(y), -1).any(1)).nonzero()[:1].tolist():
            raise InputError(
                f"Every target of example {index} is ignored in {where}: leave it out."
            )
    return dataset.with_targets(lambda y: y.masked_fill(y == spec.ignore_index, IGNORED))


def _model(spec: RunSpec, shape: torch.Size, inputs: int, outputs: int) -> nn.Module:
    """A built-in model gets its examples as images or as vectors, whichever it takes."""
    images = spec.data.image_shape
    if spec.model.takes_images is False and len(shape) > 1 and math.prod(shape) > 1:
        return nn.Sequential(nn.Flatten(), spec.model.build(math.prod(shape), outputs))
    if spec.model.takes_images and len(shape) == 1 and images:
        return nn.Sequential(nn.Unflatten(1, images), spec.model.build(images[0], outputs))
    return spec.model.build(inputs, outputs)


def _with_scores(model: nn.Module, dataset: Dataset) -> nn.Module:
    """The classes lie along the output's last axis, or else along its second."""
    y = dataset.train[1][:2]
    output = _trial_output(model, dataset, takes_logits=y.ndim > 1)
    classes = 1 + max(int(labels.max()) for _, labels in dataset.splits().values())
    if output.shape[:-1] == y.shape and output.shape[-1] >= classes:
        return model if y.ndim == 1 else nn.Sequential(model, ClassesSecond())
    if output.ndim > 2 and output[:, 0].shape == y.shape and output.shape[1] >= classes:
        return model
    raise _misfit(output, (*y.shape, classes), dataset)


def _trial_output(model: nn.Module, dataset: Dataset, takes_logits: bool = False) -> Tensor:
    x = dataset.train[0][:2]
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
    output = getattr(output, "logits", output) if takes_logits else output
    if not torch.is_tensor(output):
        raise InputError(f"The model must give one tensor, not {type(output).__name__}.")
    return output


def _misfit(output: Tensor, needed: tuple[int, ...], dataset: Dataset) -> InputError:
    return InputError(
        f"For {needed[0]} examples the model gives the shape {tuple(output.shape)}, and the "
        f"targets need {needed}. The data is {dataset.source}."
    )
