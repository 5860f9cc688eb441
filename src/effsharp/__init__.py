"""Effective sharpness, λ_max(P⁻¹H), of PyTorch models under preconditioned optimizers."""

from typing import TYPE_CHECKING

from effsharp import optim
from effsharp._lazy import lazy_exports

if TYPE_CHECKING:
    from effsharp.curvature.bounds import Bounds, stability_bounds
    from effsharp.curvature.damping import suggest_damping
    from effsharp.curvature.dense import (
        DenseCurvature,
        SpectralBounds,
        dense_curvature,
        spectral_bounds,
    )
    from effsharp.curvature.errors import ConvergenceWarning, NonFiniteError
    from effsharp.curvature.estimate import Estimate
    from effsharp.curvature.measure import effective_sharpness, sharpness
    from effsharp.curvature.operator import Curvature
    from effsharp.curvature.quadrature import Density
    from effsharp.monitor import Monitor
    from effsharp.reporting.loading import load_experiment, load_results

__version__ = "0.1.0"

__all__ = [
    "Bounds",
    "ConvergenceWarning",
    "Curvature",
    "DenseCurvature",
    "Density",
    "Estimate",
    "Monitor",
    "NonFiniteError",
    "SpectralBounds",
    "dense_curvature",
    "effective_sharpness",
    "load_experiment",
    "load_results",
    "optim",
    "sharpness",
    "spectral_bounds",
    "stability_bounds",
    "suggest_damping",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "curvature.bounds": ["Bounds", "stability_bounds"],
        "curvature.damping": ["suggest_damping"],
        "curvature.dense": [
            "DenseCurvature",
            "SpectralBounds",
            "dense_curvature",
            "spectral_bounds",
        ],
        "curvature.errors": ["ConvergenceWarning", "NonFiniteError"],
        "curvature.estimate": ["Estimate"],
        "curvature.measure": ["effective_sharpness", "sharpness"],
        "curvature.operator": ["Curvature"],
        "curvature.quadrature": ["Density"],
        "monitor": ["Monitor"],
        "reporting.loading": ["load_experiment", "load_results"],
    },
)
