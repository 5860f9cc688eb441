"""Preconditioned optimizers. Each exposes the P of its latest step as `preconditioner()`."""

from typing import TYPE_CHECKING

from effsharp._lazy import lazy_exports

if TYPE_CHECKING:
    from effsharp.optim.kfac import KFAC
    from effsharp.optim.natural_gradient import NaturalGradient
    from effsharp.optim.sgn import SGN
    from effsharp.optim.spgd import SPGD

__all__ = ["KFAC", "SGN", "SPGD", "NaturalGradient"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {"kfac": ["KFAC"], "natural_gradient": ["NaturalGradient"], "sgn": ["SGN"], "spgd": ["SPGD"]},
)
