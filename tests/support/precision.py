"""The ways in which a user enables TF32."""

from contextlib import contextmanager

import torch

backends = torch.backends
TF32_SWITCHES = {
    "allow_tf32": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "matmul_precision": lambda: torch.set_float32_matmul_precision("high"),
    "fp32_precision": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
}


def precisions():
    kernels = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    return [kernel.fp32_precision for kernel in kernels]


@contextmanager
def reduced_precision(way):
    TF32_SWITCHES[way]()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
