"""Run a model so that it is twice differentiable and repeatable, and leave no trace of it."""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from effsharp.curvature.products.precision import full_float32


@contextmanager
def substituted(pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Give each parameter other values for a while. Its own storage is never written."""
    with ExitStack() as stack:
        for parameter, values in pairs:
            _override(stack, parameter, "data", values)
        yield


class Isolation:
    """A re-entrant context for measuring a model in at least the precision `dtype`.

    The loss sees the real `Parameter` objects, so a penalty that refers to them counts.
    """

    def __init__(
        self, roots: Iterable[nn.Module], device: torch.device, dtype: torch.dtype
    ) -> None:
        self._modules = [module for root in roots for module in root.modules()]
        self._device = device
        self._dtype = dtype
        self._generators = [torch.default_generator]
        if device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[device.index])
        self._depth = 0
        self._stack = ExitStack()
        with torch.inference_mode(False):
            self._weights = list(self._stand_in_weights().items())

    def __enter__(self) -> None:
        if self._depth == 0:
            with ExitStack() as stack:
                stack.enter_context(full_float32())
                self._allow_second_derivatives(stack)
                self._protect_generators(stack)
                self._protect_buffers(stack)
                stack.enter_context(substituted(self._weights))
                self._stack = stack.pop_all()
        self._depth += 1

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._stack.close()

    def reseed(self, seed: int) -> None:
        """Make the shuffling, augmentation and dropout that follow a function of `seed`."""
        for generator in self._generators:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002 - the global generator is the one to freeze

    def _stand_in_weights(self) -> dict[Tensor, Tensor]:
        weights: dict[Tensor, Tensor] = {}
        for module in self._modules:
            # An embedding with max_norm rescales its own weight in the forward pass.
            rewrites_itself = getattr(module, "max_norm", None) is not None
            for p in module._parameters.values():
                if p is not None and (rewrites_itself or self._working_dtype(p) != p.dtype):
                    weights[p] = p.detach().to(self._working_dtype(p), copy=True)
        return weights

    def _working_dtype(self, tensor: Tensor) -> torch.dtype:
        floating = tensor.is_floating_point()
        return torch.promote_types(tensor.dtype, self._dtype) if floating else tensor.dtype

    def _allow_second_derivatives(self, stack: ExitStack) -> None:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and its import is slow
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if torch.is_autocast_enabled(self._device.type):
            stack.enter_context(torch.autocast(self._device.type, enabled=False))
        for module in self._modules:
            if isinstance(module, nn.Embedding):
                _override(stack, module, "sparse", False)
        is_recurrent = any(isinstance(module, nn.RNNBase) for module in self._modules)
        if is_recurrent and self._device.type == "cuda":
            # cuDNN's recurrent kernels have no second derivative.
            _override(stack, torch.backends.cudnn, "enabled", False)

    def _protect_generators(self, stack: ExitStack) -> None:
        for generator in self._generators:
            stack.callback(generator.set_state, generator.get_state())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002

    def _protect_buffers(self, stack: ExitStack) -> None:
        # Writing old values back would invalidate any graph of the caller's that saved them.
        for module in self._modules:
            for name, buffer in module._buffers.items():
                if buffer is not None:
                    stack.callback(module._buffers.__setitem__, name, buffer)
                    module._buffers[name] = buffer.to(self._working_dtype(buffer), copy=True)


def _override(stack: ExitStack, owner: object, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
