"""Where, when and with what a result was computed."""

import math
import os
import platform
from datetime import UTC, datetime
from typing import Any

import torch

from effsharp.experiments.loop.state import Run
from effsharp.versions import commit, installed_version


def device_name(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"CPU ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def provenance(run: Run) -> dict[str, Any]:
    spec = run.spec
    on_cuda = spec.device == "cuda"
    # TF32 came with compute capability 8.
    has_tf32 = on_cuda and spec.precision == "float32" and torch.cuda.get_device_capability()[0] > 7
    return {
        "versions": {
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **{name: installed_version(name) for name in ("effsharp", "asdfghjkl")},
        },
        "device": device_name(spec.device),
        "training_precision": "TF32" if spec.tf32 and has_tf32 else spec.precision,
        "jobs_per_gpu": int(os.environ.get("EFFSHARP_SHARED_GPU", 1)) if on_cuda else None,
        "data_source": run.dataset.source,
        "data_checksum": run.dataset.checksum(),
        "blind_loss": _blind_loss(run),
        "commit": commit(),
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _blind_loss(run: Run) -> float | None:
    """That of the best constant output on the training set, which a dead network comes to."""
    y = run.dataset.train[1].cpu()
    if y.is_floating_point():
        loss = run.learner.loss_fn(y.mean(0).expand_as(y), y).item()
    else:
        counts = y[y >= 0].bincount()
        loss = torch.special.entr(counts / counts.sum()).sum().item()
    return loss if math.isfinite(loss) else None
