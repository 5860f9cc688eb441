"""Keeping torch to kernels that are exact and twice differentiable, whatever the model asks for."""

import re
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import CheckpointFunction
from torch.utils.hooks import RemovableHandle

# What `sdpa_kernel`, `cudnn.flags` and the TF32 switches call.
_SWITCH = re.compile(r"_set_(sdp_use_|cudnn_enabled|\w+_allow_tf32|fp32_precision|float32_matmul)")
_SWITCHES = list(filter(_SWITCH.match, dir(torch._C)))
_OLD_GETTERS = ("_get_cudnn_allow_tf32", "_get_cublas_allow_tf32")
_PUSH_HOOKS = "_push_saved_tensors_default_hooks"
_ABSENT = object()


def override(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """Set an attribute until `stack` closes."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def shadow(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """Likewise, for a method that `owner` has from a class."""
    if (own := vars(owner).get(name, _ABSENT)) is _ABSENT:
        stack.callback(delattr, owner, name)
    else:
        stack.callback(setattr, owner, name, own)
    setattr(owner, name, value)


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


@contextmanager
def plain_kernels(device: torch.device, is_recurrent: bool) -> Iterator[None]:
    """Also disarms the switches, since a model's `forward` may flip them for itself."""
    with ExitStack() as stack:
        stack.enter_context(full_float32())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and its import is slow
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if is_recurrent and device.type == "cuda":
            # cuDNN's recurrent kernels have no second derivative.
            override(stack, torch.backends.cudnn, "enabled", False)
        for name in _SWITCHES:
            override(stack, torch._C, name, lambda *_: None)
        for name in _OLD_GETTERS:  # they raise once the newer switches have been set
            override(stack, torch._C, name, lambda: False)
        override(stack, torch, "set_autocast_enabled", lambda *_: None)
        # The fused kernel's second derivative takes the norm for a constant.
        override(stack, torch, "_weight_norm", _weight_norm)
        override(stack, sys.modules["torch.nn.utils.weight_norm"], "_weight_norm", _weight_norm)
        # A reentrant checkpoint serves `backward()` alone.
        shadow(stack, CheckpointFunction, "apply", lambda function, _, *inputs: function(*inputs))
        override(stack, Tensor, "register_hook", lambda *_: RemovableHandle(OrderedDict()))
        embed, autograd = torch.embedding, torch._C._autograd
        # Without `scale_grad_by_freq` and `sparse`.
        override(stack, torch, "embedding", lambda *given, **named: embed(*given[:3], **named))
        push = getattr(autograd, _PUSH_HOOKS)
        override(stack, autograd, _PUSH_HOOKS, lambda *hooks: push(*_lossless(*hooks)))
        if hooks := autograd._top_saved_tensors_default_hooks(True):
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(*hooks))
        yield


def _lossless(pack: Any, unpack: Any) -> tuple[Any, Any]:
    """torch's hooks and ours move or recompute saved tensors. Others may compress them."""
    is_known = getattr(pack, "__module__", "").startswith(("torch.", "effsharp."))
    return (pack, unpack) if is_known else (Tensor.detach, lambda saved: saved)


def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))
