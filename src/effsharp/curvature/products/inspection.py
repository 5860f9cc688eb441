"""Finding what may spoil autograd's second derivatives, at the cost of no product."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from effsharp.curvature.products.trees import tensors_in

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
_CUTS = {"detach", "detach_", "data", "item", "tolist", "numpy", "__float__", "tensor", "grad_fn"}


@dataclass
class Suspects:
    functions: set[str] = field(default_factory=set)
    """Custom autograd Functions."""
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

    def add_graph(self, loss: Tensor) -> None:
        pending, seen = [loss.grad_fn], set()
        while pending:
            if (node := pending.pop()) is not None and node not in seen:
                seen.add(node)
                pending += (following for following, _ in node.next_functions)
        for kind in set(map(type, seen)):
            name = re.sub(r"Backward\d*$", "", kind.__name__)
            if issubclass(kind, BackwardCFunction):
                self.functions.add(name)
            elif name not in TRUSTED:
                self.operations.add(name)


class CutFinder(TorchFunctionMode):
    """Watches a forward pass, since the graph does not show what was left out of it."""

    def __init__(self, suspects: Suspects) -> None:
        super().__init__()
        self._suspects = suspects

    def __torch_function__(
        self, func: Callable[..., Any], _: Iterable[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        name = (
            getattr(getattr(func, "__self__", None), "__name__", "") if name == "__get__" else name
        )
        if name in _CUTS or (not torch.is_grad_enabled() and isinstance(result, Tensor)):
            self._suspects.has_cut |= any(t.requires_grad for t in tensors_in(args))
        return result
