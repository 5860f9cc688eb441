"""Switching off the kernels that round float32 to three digits or fewer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def full_float32() -> Iterator[None]:
    """No TF32 or bfloat16 inside products and convolutions, whatever the caller has enabled."""
    backends: Any = torch.backends
    cudnn, cpu = backends.cudnn, backends.mkldnn
    with ExitStack() as stack:
        for kernels in (backends.cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv, cpu.rnn):
            if (precision := kernels.fp32_precision) not in ("ieee", "none"):
                stack.callback(setattr, kernels, "fp32_precision", precision)
                kernels.fp32_precision = "ieee"
        yield
