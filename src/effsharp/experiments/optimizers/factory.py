"""An optimizer from a user's function or class."""

import inspect
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from effsharp.errors import InputError
from effsharp.experiments.learner import Learner, Loss, Network
from effsharp.experiments.optimizers._recipe import Recipe
from effsharp.experiments.own.factory import Factory
from effsharp.experiments.specs.components import Optimizer
from effsharp.experiments.specs.validation import as_list, validate

_log = logging.getLogger("effsharp")


class Settings(Optimizer, Factory):
    """`function(parameters, **settings)` gives a `torch.optim.Optimizer` that steps on `.grad`.

    The settings of a `Recipe` go to the function if it takes them, and are applied for it if not.
    """

    @classmethod
    def takes_list(cls, key: str, values: Mapping[str, Any]) -> bool:
        is_stepped = "step" in as_list(values.get("schedule"))
        return super().takes_list(key, values) or (key == "milestones" and is_stepped)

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
        # Every optimizer knows weight_decay, and hardly any the others.
        stray = self.keywords.keys() & Recipe.model_fields.keys() - {*taken, *given, "weight_decay"}
        try:
            optimizer = self.call(function, list(model.parameters()), withheld=given)
        except TypeError as error:
            if refused := [key for key in stray if repr(key) in str(error)]:
                raise InputError(f"{self._remedy(refused)} As it is: {error}.") from error
            raise
        if (
            not isinstance(optimizer, torch.optim.Optimizer)
            or "lr" not in optimizer.param_groups[0]
        ):
            raise InputError(f"{self.function} must give a torch.optim.Optimizer that has an lr.")
        if unseen := stray - optimizer.param_groups[0].keys():
            _log.warning("%s Its optimizer shows no trace of them.", self._remedy(unseen))
        learner = Learner(model, loss_fn, optimizer, clip=recipe.clip, decay=recipe.weight_decay)
        return recipe.scheduled(learner, steps)

    def _remedy(self, keys: Iterable[str]) -> str:
        return (
            f"{self.function} takes **kwargs, so it gets the settings {', '.join(sorted(keys))}. "
            "To have them applied for it, name its parameters instead."
        )
