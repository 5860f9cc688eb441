"""Keeping a pass to kernels that are exact and twice differentiable, whatever the model asks for.

A torch function mode sees the calls of its own thread alone, and only while it is entered.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge, saved_tensors_hooks
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.borrowing.detours import is_in_reentrant_checkpoint
from effsharp.curvature.products.borrowing.overrides import override
from effsharp.curvature.products.borrowing.precision import full_float32, is_full_float32
from effsharp.curvature.supervision import Need, Unprepared

_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_PRODUCTS = {"linear", "bilinear", "matmul", "__matmul__", "__rmatmul__", "einsum", "tensordot"}
_PRODUCTS |= {"mm", "bmm", "addmm", "baddbmm", "cdist", *_ATTENTION, *_RECURRENT}
_PRODUCTS |= {f"conv{kind}{d}d" for kind in ("", "_transpose") for d in (1, 2, 3)}
_CASTS = {"half": torch.float16, "bfloat16": torch.bfloat16}
_HALVES = frozenset(_CASTS.values())
_GRADIENT_OPTIONS = {"scale_grad_by_freq", "sparse"}


class ExactKernels(TorchFunctionMode):
    """`widened` are the dtypes of weights that have float32 copies, and so casts to them are too.

    Attributes:
        has_intervened: Whether any call has been changed.
        holds_each_call: Whether TF32 is on between the calls.
    """

    def __init__(
        self, device: torch.device, widened: Collection[torch.dtype], needs: Collection[Need]
    ) -> None:
        super().__init__()
        self._kinds, self._widened = {device.type, "cpu"}, widened
        self._needs, self.holds_each_call = needs, False
        self.has_intervened = "checkpoints" in needs or "autocast" in needs

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        self._require_detours(args)
        if name == "__get__":
            return func(*args)
        if func is torch.autograd.grad and self.has_intervened and _may_take_edges(args, kwargs):
            # A checkpoint repeats its part of the pass. Given tensors, torch sets the mode aside.
            with self:
                outputs, inputs = (list(map(get_gradient_edge, part)) for part in args)
                return func(outputs, inputs, **kwargs)
        if (exact := self._replacement(name, func, args, kwargs)) is not None:
            self.has_intervened = True
            func, args, kwargs = exact
        if not (contexts := self._contexts(name)):
            return func(*args, **kwargs)
        self.has_intervened = True
        with ExitStack() as stack:
            for context in contexts:
                stack.enter_context(context)
            return func(*args, **kwargs)

    def _require_detours(self, args: Any) -> None:
        may_be_inside = not (torch.is_grad_enabled() or "checkpoints" in self._needs)
        if may_be_inside and is_in_reentrant_checkpoint():
            raise Unprepared("checkpoints")
        if "autocast" not in self._needs:
            for x in args:
                if isinstance(x, Tensor) and x.dtype in _HALVES and x.requires_grad:
                    raise Unprepared("autocast")

    def _replacement(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        if name == "register_hook":  # it changes the gradient, and not the loss
            return func, (torch.zeros((), device="cpu", requires_grad=True), *args[1:]), kwargs
        if name == "_weight_norm":  # its second derivative takes the norm for a constant
            return _weight_norm, args, kwargs
        if name in ("embedding", "embedding_bag"):
            args = args[:3] if func is torch.embedding else args
            if func is torch.embedding or any(map(kwargs.get, _GRADIENT_OPTIONS)):
                return func, args, {k: v for k, v in kwargs.items() if k not in _GRADIENT_OPTIONS}
        if self._widened:
            if _CASTS.get(name) in self._widened:
                return Tensor.float, args, kwargs
            if name != "view" and any(map(self._is_widened, (*args, *kwargs.values()))):
                named = {k: torch.float32 if self._is_widened(v) else v for k, v in kwargs.items()}
                return func, [torch.float32 if self._is_widened(x) else x for x in args], named
        return None

    def _is_widened(self, value: object) -> bool:
        return isinstance(value, torch.dtype) and value in self._widened

    def _contexts(self, name: str) -> list[AbstractContextManager[Any]]:
        contexts: list[AbstractContextManager[Any]] = [
            torch.autocast(kind, enabled=False)
            for kind in self._kinds
            if torch.is_autocast_enabled(kind)
        ]
        if name in _ATTENTION:
            contexts.append(sdpa_kernel(SDPBackend.MATH))
        if name in _RECURRENT:
            contexts.append(_WithoutCudnn())
        if (self.holds_each_call or name in _PRODUCTS) and not is_full_float32():
            contexts.append(full_float32())
        if may_compress():
            contexts.append(lossless())
        return contexts


class _WithoutCudnn(ExitStack):
    """Whose recurrent kernels have no second derivative. `cudnn.flags` would set TF32 too."""

    def __enter__(self) -> "_WithoutCudnn":
        override(self, torch.backends.cudnn, "enabled", False)
        return self


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    is_on = torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()


def may_compress() -> bool:
    """torch's hooks and ours move or recompute saved tensors. Others may round them."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return bool(hooks) and not getattr(hooks[0], "__module__", "").startswith(
        ("torch.", "effsharp.")
    )


def lossless() -> AbstractContextManager[None]:
    return saved_tensors_hooks(lambda tensor: tensor.detach(), lambda saved: saved)


def _may_take_edges(args: Any, kwargs: dict[str, Any]) -> bool:
    is_plain = not (kwargs.get("materialize_grads") or kwargs.get("is_grads_batched"))
    tensors = [t for part in args for t in part]
    return is_plain and all(isinstance(t, Tensor) and t.requires_grad for t in tensors)


def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))
