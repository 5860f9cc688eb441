"""The monitor and `find_lr` for trainers. Each loads its trainer's package on first use."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from effsharp.monitoring.callbacks.huggingface import HuggingFaceMonitor as HuggingFaceMonitor
    from effsharp.monitoring.callbacks.huggingface_finder import (
        find_huggingface_lr as find_huggingface_lr,
    )
    from effsharp.monitoring.callbacks.lightning import LightningMonitor as LightningMonitor
    from effsharp.monitoring.callbacks.lightning_finder import (
        find_lightning_lr as find_lightning_lr,
    )

__getattr__, __dir__, __all__ = lazy_loader.attach(
    "effsharp.monitoring.callbacks",
    submod_attrs={
        "huggingface": ["HuggingFaceMonitor"],
        "huggingface_finder": ["find_huggingface_lr"],
        "lightning": ["LightningMonitor"],
        "lightning_finder": ["find_lightning_lr"],
    },
)
