"""A model from a user's function or class."""

import inspect
import re

from effsharp.errors import InputError
from effsharp.experiments.learner import Network
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import Model

# A parameter with such a name is never the data's size, so the config must give it.
_INNER_SIZE = re.compile("hid|width|depth|layer|units")


class Settings(Model, Factory):
    """The data's sizes go to the parameters `inputs` and `outputs`.

    A function with neither gets them in its first two required parameters that the config
    leaves open, so `make_net()`, `make_net(n_in)` and `make_net(n_in, n_out, width)` all work.
    """

    takes_images = None

    def build(self, inputs: int, outputs: int) -> Network:
        from torch import nn

        function = self.loaded()
        unset = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.name not in self.keywords
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        ]
        sizes = {"inputs": inputs, "outputs": outputs}
        named = {p.name: sizes[p.name] for p in unset if p.name in sizes}
        required = (
            p.name for p in unset if p.default is p.empty and not _INNER_SIZE.search(p.name)
        )
        model = self.call(
            function, sizes=named or dict(zip(required, sizes.values(), strict=False))
        )
        if not isinstance(model, nn.Module):
            raise InputError(f"{self.function} gave {type(model).__name__}, not a torch.nn.Module.")
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise InputError(f"The model of {self.function} has no parameter to train.")
        return model
