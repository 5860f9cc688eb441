"""Importing this module loads what most runs need, for a server from which they are forked.

That takes longer than a small run does. Nothing here may compute with torch or start CUDA.
"""

import importlib
import warnings
from contextlib import suppress

from effsharp.experiments.specs.components import Data, Model, Optimizer, Probe
from effsharp.experiments.specs.registry import available, resolve
from effsharp.experiments.specs.spec import RunSpec

_MODULES = (
    "asdl",
    "effsharp.experiments.loop.execution",
    "effsharp.curvature.measure",
    "effsharp.curvature.bounds.dense",
    "effsharp.curvature.bounds.matrix_free",
    "effsharp.monitoring.assessment",
    "effsharp.optim.kfac",
    "effsharp.optim.natural_gradient",
    "effsharp.optim.sgn.optimizer",
    "effsharp.optim.spgd",
)

# A faulty module must not end the server. The jobs that need it will meet the fault, and log it.
with suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
    for module in _MODULES:
        importlib.import_module(module)
    RunSpec.model_rebuild()
    for kind in (Data, Model, Optimizer, Probe):
        for name in available(kind):
            resolve(kind, name, name)[0].model_rebuild()
