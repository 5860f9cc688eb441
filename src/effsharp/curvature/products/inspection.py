"""Finding what may spoil autograd's second derivatives, at the cost of no product."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.supervision import Unprepared

# Nodes of torch's whose second derivatives the tests compare with differences of gradients.
# CudnnBatchNorm and NativeDropout, which only CUDA makes, are the exceptions.
TRUSTED = frozenset(
    [
        "Abs",
        "AccumulateGrad",
        "AdaptiveAvgPool2D",
        "Add",
        "Addmm",
        "Alias",
        "AsStrided",
        "AvgPool2D",
        "Baddbmm",
        "BinaryCrossEntropyWithLogits",
        "Bmm",
        "Cat",
        "Clamp",
        "Clone",
        "ConstantPadNd",
        "Convolution",
        "CopySlices",
        "Cos",
        "CudnnBatchNorm",
        "Div",
        "Dot",
        "Elu",
        "Embedding",
        "Exp",
        "Expand",
        "Gather",
        "Gelu",
        "Hardtanh",
        "HuberLoss",
        "Index",
        "IndexAdd",
        "LeakyRelu",
        "LinalgVectorNorm",
        "Log",
        "LogSigmoid",
        "LogSoftmax",
        "Logsumexp",
        "MaskedFill",
        "MaxPool2DWithIndices",
        "Mean",
        "Mm",
        "MseLoss",
        "Mul",
        "Mv",
        "NativeBatchNorm",
        "NativeDropout",
        "NativeGroupNorm",
        "NativeLayerNorm",
        "Neg",
        "NllLoss",
        "NllLoss2D",
        "Permute",
        "Pow",
        "Relu",
        "Repeat",
        "ReshapeAlias",
        "Rsqrt",
        "Rsub",
        "SafeSoftmax",
        "Select",
        "Sigmoid",
        "Silu",
        "Sin",
        "Slice",
        "SmoothL1Loss",
        "Softmax",
        "Softplus",
        "Split",
        "SplitWithSizes",
        "Sqrt",
        "Squeeze",
        "Stack",
        "Sub",
        "Sum",
        "T",
        "Tanh",
        "ToCopy",
        "Transpose",
        "Unbind",
        "UnsafeView",
        "Unsqueeze",
        "View",
        "Where",
    ]
)
_FETCHED = "Fetched"  # ours, under FSDP2
_IN_PLACE = re.compile(r"[^_]_$|^__i(add|sub|mul|truediv|floordiv|mod|pow|and|or)__$|^__setitem__$")
_CUTS = {"detach", "detach_", "data", "item", "tolist", "numpy", "__float__", "tensor"}


@dataclass
class Suspects:
    functions: set[str] = field(default_factory=set)
    """Custom autograd Functions, and whatever else may give a wrong gradient."""
    operations: set[str] = field(default_factory=set)
    """Those of torch that are not trusted."""
    has_cut: bool = False
    """Whether a value that depends on the weights has left the graph."""

    def __bool__(self) -> bool:
        return bool(self.functions or self.operations or self.has_cut)

    def __str__(self) -> str:
        cut = ["a tensor that is detached or made under no_grad"] * (
            self.has_cut and not self.functions
        )
        return ", ".join([*sorted(self.functions), *sorted(self.operations), *cut])

    def add(self, other: "Suspects") -> None:
        self.functions |= other.functions
        self.operations |= other.operations
        self.has_cut |= other.has_cut

    def add_graph(self, loss: Tensor) -> None:
        for kind in set(map(type, nodes_behind(loss))):
            name = re.sub(r"Backward\d*$", "", kind.__name__)
            if issubclass(kind, BackwardCFunction):
                if name != _FETCHED:
                    self.functions.add(name)
            elif name not in TRUSTED:
                self.operations.add(name)


@cache
def is_in_place(name: str) -> bool:
    return bool(_IN_PLACE.search(name))


def nodes_behind(*tensors: Tensor) -> set[Any]:
    pending, seen = [tensor.grad_fn for tensor in tensors], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += (following for following, _ in node.next_functions)
    return seen


class CutFinder(TorchFunctionMode):
    """Watches a forward pass, since the graph does not show what was left out of it.

    It raises `Unprepared` before any of `guarded` is written, or a handle is taken that could.
    """

    def __init__(self, suspects: Suspects, guarded: Collection[Tensor] = ()) -> None:
        super().__init__()
        self._suspects, self._guarded = suspects, set(map(id, guarded))

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "__set__"):
            name = getattr(getattr(func, "__self__", None), "__name__", "")
        is_silent = name in _CUTS or not torch.is_grad_enabled()
        may_write = is_silent or is_in_place(name) or kwargs.get("max_norm") is not None
        if may_write and not self._guarded.isdisjoint(map(id, args)):
            raise Unprepared("copies")
        result = func(*args, **kwargs)
        if name in _CUTS or (is_silent and isinstance(result, Tensor)):
            self._suspects.has_cut |= any(t.requires_grad for t in tensors_in(args))
        if name == "grad_fn":
            self._suspects.functions.add("a hook on a grad_fn")
        if isinstance(result, Tensor) and forward_ad.unpack_dual(result).tangent is not None:
            self._suspects.functions.add("a forward-mode derivative")
        return result
