"""torch's switches for TF32, which belong to the whole process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from effsharp.curvature.products.borrowing.overrides import override

_ALL: Any = torch.backends
_KERNELS = [_ALL.cuda.matmul, _ALL.cudnn.conv, _ALL.cudnn.rnn]
_KERNELS += [_ALL.mkldnn.matmul, _ALL.mkldnn.conv, _ALL.mkldnn.rnn]
_FULL = ("ieee", "none")


def is_full_float32() -> bool:
    return all(kernels.fp32_precision in _FULL for kernels in _KERNELS)


@contextmanager
def full_float32() -> Iterator[None]:
    """No TF32 or bfloat16 inside products and convolutions, whatever the caller has enabled.

    A switch reads as its parent's until it is set, and cannot be unset. So parents are turned
    first. One that still differs then has been set by the user, and gets that value back.
    """
    with ExitStack() as stack:
        if not is_full_float32():
            override(stack, _ALL, "fp32_precision", "ieee")
            for switch in (_ALL.cudnn, *_KERNELS):
                if switch.fp32_precision not in _FULL:
                    override(stack, switch, "fp32_precision", "ieee")
        yield


def is_from_older_switch(error: RuntimeError) -> bool:
    """`allow_tf32`, which `cudnn.flags` reads, refuses to answer while the newer ones differ."""
    return str(error).startswith("PyTorch is checking")
