"""The monitor as a trainer's callback. Each loads its trainer's package on first use."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from effsharp.monitoring.callbacks.huggingface import HuggingFaceMonitor as HuggingFaceMonitor
    from effsharp.monitoring.callbacks.lightning import LightningMonitor as LightningMonitor

__getattr__, __dir__, __all__ = lazy_loader.attach(
    "effsharp.monitoring.callbacks",
    submod_attrs={"huggingface": ["HuggingFaceMonitor"], "lightning": ["LightningMonitor"]},
)
