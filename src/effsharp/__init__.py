"""Effective sharpness, λ_max(P⁻¹H), of PyTorch models under preconditioned optimizers."""

import lazy_loader

__version__ = "0.2.0"

# The names of __init__.pyi load on first use, so that planning needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
