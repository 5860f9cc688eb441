"""Preconditioned optimizers. Each exposes the P of its latest step as `preconditioner()`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
