from . import callbacks as callbacks
from . import optim as optim
from .curvature.bounds.dense import DenseCurvature as DenseCurvature
from .curvature.bounds.dense import SpectralBounds as SpectralBounds
from .curvature.bounds.dense import dense_curvature as dense_curvature
from .curvature.bounds.dense import spectral_bounds as spectral_bounds
from .curvature.bounds.matrix_free import Bounds as Bounds
from .curvature.bounds.matrix_free import stability_bounds as stability_bounds
from .curvature.damping import suggest_damping as suggest_damping
from .curvature.errors import ConvergenceWarning as ConvergenceWarning
from .curvature.errors import NonFiniteError as NonFiniteError
from .curvature.estimate import Estimate as Estimate
from .curvature.measure import effective_sharpness as effective_sharpness
from .curvature.measure import sharpness as sharpness
from .curvature.operator import Curvature as Curvature
from .curvature.preconditioners.known_optimizers import register_optimizer as register_optimizer
from .curvature.preconditioners.step_rule import StepRule as StepRule
from .curvature.solvers.quadrature import Density as Density
from .monitoring.checkpoint import stability as stability
from .monitoring.monitor import Monitor as Monitor
from .monitoring.rates.advice import RateAdvice as RateAdvice
from .monitoring.rates.finder import find_lr as find_lr
from .monitoring.rates.rehearsal import rehearse as rehearse
from .pipeline.reporting.loading import load_experiment as load_experiment
from .pipeline.reporting.loading import load_results as load_results

__version__: str
