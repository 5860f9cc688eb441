"""The measured side of `workflow/claims/resnet18.yaml`."""

from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import Results
from scripts.cifar.resnet18 import measurements


def params(results: Results) -> ArrayLike:
    return results.runs("resnet18")["params"]


def worst_residual(results: Results) -> float:
    solves = measurements(results).query("preconditioner != 'identity'")
    return (solves["error"] / solves["s_eff"].abs()).max()


def bound_ratio(results: Results) -> ArrayLike:
    fisher = measurements(results).query("preconditioner == 'empirical_fisher'")
    return fisher["general_bound"] / fisher["s_eff"]
