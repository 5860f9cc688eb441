"""The errors and warnings of the library, and checks of scalar arguments."""

import inspect
import math
import warnings
from collections.abc import Collection


class NonFiniteError(FloatingPointError, ValueError):
    """The data, the loss or its curvature is beyond floating point: training has diverged."""


class ConvergenceWarning(RuntimeWarning):
    """A solve ended before it reached its tolerance."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line outside the library, which is the one that the user can change."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("effsharp.", "torch.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, got {value!r}")


def require_non_negative(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} must be non-negative and finite, got {value!r}")


def require_count(**values: int) -> None:
    for name, value in values.items():
        if not hasattr(value, "__index__") or value < 1:
            raise ValueError(f"{name} must be a positive integer, got {value!r}")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def require_finite_loss(loss: float) -> None:
    if not math.isfinite(loss):
        raise NonFiniteError(
            f"the loss is {loss}: the weights have diverged, or the data holds a non-finite value"
        )
