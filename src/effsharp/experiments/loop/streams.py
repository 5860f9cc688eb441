"""The random streams beside torch's global ones: Python's, NumPy's, and those a model holds."""

import json
import random
from typing import Any

import numpy as np
import torch
from torch import nn

from effsharp.curvature.products.borrowing.holdings import Holdings, generators_among


def saved(model: nn.Module) -> str:
    return json.dumps(list(map(_state, _generators(model))), default=lambda array: array.tolist())


def restore(model: nn.Module, states: str) -> None:
    # One that the model makes only as it runs is not there yet.
    for each, state in zip(_generators(model), json.loads(states), strict=False):
        if isinstance(each, torch.Generator):
            each.set_state(torch.tensor(state, dtype=torch.uint8, device="cpu"))
        elif isinstance(each, np.random.BitGenerator):
            each.state = state
        elif hasattr(each, "set_state"):
            each.set_state(state)
        else:
            each.setstate((state[0], tuple(state[1]), state[2]))


def _generators(model: nn.Module) -> list[Any]:
    return [random, np.random, *generators_among(Holdings([model]).others)]


def _state(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        return generator.get_state()
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    is_numpys = hasattr(generator, "get_state")
    return generator.get_state(legacy=False) if is_numpys else generator.getstate()
