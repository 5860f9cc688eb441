"""An optimizer from a user's function or class."""

import inspect

from effsharp.errors import InputError
from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import Recipe
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import Optimizer
from effsharp.experiments.specs.validation import validate


class Settings(Optimizer, Factory):
    """`function(parameters, **settings)` gives a `torch.optim.Optimizer` that steps on `.grad`.

    The settings of a `Recipe` go to the function if it takes them, and are applied for it if not.
    """

    def build(self, model: Network, loss_fn: Loss, steps: int) -> Learner:
        import torch

        function = self.loaded()
        taken = inspect.signature(function).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in taken.values())
        shared = set() if takes_all else Recipe.model_fields.keys() - taken
        given = {key: value for key, value in self.keywords.items() if key in shared}
        recipe = validate(Recipe, given, self.function)
        if fault := recipe.length_fault(steps):
            raise InputError(f"{self.function}: {fault}.")
        optimizer = self.call(function, list(model.parameters()), withheld=given)
        if (
            not isinstance(optimizer, torch.optim.Optimizer)
            or "lr" not in optimizer.param_groups[0]
        ):
            raise InputError(f"{self.function} must give a torch.optim.Optimizer that has an lr.")
        learner = Learner(model, loss_fn, optimizer, clip=recipe.clip, decay=recipe.weight_decay)
        return recipe.scheduled(learner, steps)
