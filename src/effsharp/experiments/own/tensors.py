"""From a user's arrays to the tensors of a run."""

import torch
from torch import Tensor

from effsharp.errors import InputError
from effsharp.experiments.dataset import Dataset, Examples, channel_moments
from effsharp.experiments.own.arrays import Arrays
from effsharp.experiments.own.repeated_rows import Groups


def as_dataset(arrays: Arrays, groups: Groups | None, standardize: bool | str) -> Dataset:
    """Hold out some of the `groups` at random, drawing from torch's global generator."""
    train = _examples(arrays.x, arrays.y, arrays.are_tokens)
    test = arrays.test and _examples(*arrays.test, arrays.are_tokens)
    notes = [arrays.source]
    if groups is not None:
        parts = groups.split(torch.randperm(len(arrays.x)).numpy())
        train, test = ((train[0][part], train[1][part]) for part in parts)
        notes.append(f"{len(parts[1])} held out")
        if groups.repeats:
            notes[-1] += f" ({groups.repeats} rows repeat others, and stay with them)"
    if standardize and arrays.are_tokens:
        raise InputError(f"Tokens cannot be standardised. The data is {arrays.source}.")
    if standardize == "channels":
        mean, sd = channel_moments(train[0])
        train, test = ((train[0] - mean) / sd, train[1]), test and ((test[0] - mean) / sd, test[1])
        notes.append("inputs standardised by channel")
    elif standardize:
        reference = train
        train, test = _standardised(train, reference), test and _standardised(test, reference)
        notes.append("standardised")
    return Dataset(train, ", ".join(notes), test)


def _examples(x: object, y: object, are_tokens: bool) -> Examples:
    inputs, targets = torch.tensor(x).contiguous(), torch.tensor(y).contiguous()
    return (inputs if are_tokens or inputs.is_floating_point() else inputs.double()), targets


def _standardised(examples: Examples, reference: Examples) -> Examples:
    x, y = map(_scaled, examples, reference)
    return x, y


def _scaled(values: Tensor, reference: Tensor) -> Tensor:
    """(v − mean)/s.d., with divisor n. A constant column is only centred."""
    if not values.is_floating_point():
        return values
    sd, mean = torch.std_mean(reference.double(), dim=0, correction=0)
    constant = (reference == reference[0]).all(0)
    return (values - mean) / sd.masked_fill(constant, 1)
