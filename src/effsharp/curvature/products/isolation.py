"""Run a model so that it is twice differentiable and repeatable, and leave no trace of it."""

import random
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules

from effsharp.curvature.products.batches import WRAPPERS
from effsharp.curvature.products.kernels import override, plain_kernels, shadow


@contextmanager
def substituted(pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Lend each parameter other values of its dtype. Its own storage is never written."""
    with ExitStack() as stack:
        for parameter, values in pairs:
            override(stack, parameter, "data", values)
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
                is_recurrent = any(isinstance(module, nn.RNNBase) for module in self._modules)
                stack.enter_context(plain_kernels(self._device, is_recurrent))
                self._plain_backward(stack)
                stack.enter_context(self.same_draws())
                stack.enter_context(self.same_state())  # for a loss's buffers, as class weights
                for pair in self._weights:
                    # Assigning `.data` of another dtype would drop the gradient accumulator, on
                    # which DDP's hooks and the caller's graphs hang.
                    torch._C._swap_tensor_impl(*pair)
                    stack.callback(torch._C._swap_tensor_impl, *pair)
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

    @contextmanager
    def same_draws(self) -> Iterator[None]:
        """What follows this block draws the random numbers that the block has drawn."""
        with ExitStack() as stack:
            for generator in self._generators:
                stack.callback(generator.set_state, generator.get_state())
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            yield

    @contextmanager
    def same_state(self) -> Iterator[None]:
        """Lend the modules copies of their buffers and other tensors, which a pass may update."""
        # Writing old values back would invalidate any graph of the caller's that saved them.
        with ExitStack() as stack:
            for module in self._modules:
                for holder in (module._buffers, vars(module)):
                    stack.callback(_restore_tensors, holder, dict(holder))
                    for name, tensor in holder.items():
                        if isinstance(tensor, Tensor) and not tensor.requires_grad:
                            holder[name] = tensor.to(self._working_dtype(tensor), copy=True)
            yield

    def _stand_in_weights(self) -> dict[Tensor, Tensor]:
        weights: dict[Tensor, Tensor] = {}
        for module in self._modules:
            # An embedding with max_norm rescales its own weight in the forward pass.
            rewrites_itself = getattr(module, "max_norm", None) is not None
            for p in module._parameters.values():
                if p is not None and (rewrites_itself or self._working_dtype(p) != p.dtype):
                    copy = p.detach().to(self._working_dtype(p), copy=True)
                    weights[p] = copy.requires_grad_(p.requires_grad)
        return weights

    def _working_dtype(self, tensor: Tensor) -> torch.dtype:
        floating = tensor.is_floating_point()
        return torch.promote_types(tensor.dtype, self._dtype) if floating else tensor.dtype

    def _plain_backward(self, stack: ExitStack) -> None:
        """Take out all that changes gradients and not the loss."""
        hooks: list[Any] = [all_modules._global_backward_hooks]
        hooks.append(all_modules._global_backward_pre_hooks)
        for module in self._modules:
            hooks += module._backward_hooks, module._backward_pre_hooks
            hooks += (p._backward_hooks for p in module._parameters.values() if p is not None)
            if isinstance(module, nn.Embedding | nn.EmbeddingBag):
                override(stack, module, "sparse", False)
                override(stack, module, "scale_grad_by_freq", False)
            if isinstance(module, WRAPPERS):  # or it would wait for gradients to share
                shadow(stack, module, "forward", module.module.__call__)
        for registered in filter(None, hooks):
            stack.callback(registered.update, dict(registered))
            registered.clear()


def _restore_tensors(holder: MutableMapping[str, Any], before: dict[str, Any]) -> None:
    for name, value in list(holder.items()):
        if isinstance(value, Tensor) or isinstance(before.get(name), Tensor):
            if name in before:
                holder[name] = before[name]
            else:
                del holder[name]
