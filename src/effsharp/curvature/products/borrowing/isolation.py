"""Run a model so that it is twice differentiable and repeatable, and leave no trace of it."""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules
from torch.nn.utils.parametrizations import _SpectralNorm
from torch.nn.utils.spectral_norm import SpectralNorm

from effsharp.curvature.products.borrowing.holdings import (
    contents,
    generators_among,
    reseed,
    rewound,
)
from effsharp.curvature.products.borrowing.kernels import override, plain_kernels
from effsharp.curvature.products.borrowing.parallel import unplug
from effsharp.curvature.products.borrowing.shards import ShardedLayout
from effsharp.curvature.vectors import is_distributed, local

# Each module's attributes and buffers: where they are kept, and what they were.
State = list[tuple[Any, Any]]
IS_MEASURING = ContextVar("is_measuring", default=False)
_HELD_STRIDE = 7_368_787
_TORCHS_OWN = frozenset(vars(nn.Module()))


@contextmanager
def substituted(pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Lend each parameter other values of its dtype. Its own storage is never written."""
    with ExitStack() as stack:
        for parameter, values in pairs:
            override(
                stack,
                parameter,
                "_local_tensor" if is_distributed(parameter) else "data",
                local(values),
            )
        yield


def restore(state: State) -> None:
    for holder, content in state:
        if isinstance(holder, dict):
            holder.clear()
            holder.update(content)
        elif isinstance(holder, list | deque):
            holder.clear()
            holder.extend(content)
        else:  # TorchScript's buffers
            for name, value in content.items():
                holder[name] = value


class Isolation:
    """A re-entrant context for measuring a model in at least the precision `dtype`.

    The loss sees the real `Parameter` objects, so a penalty that refers to them counts. With
    `copies_weights` they all hold copies meanwhile, which may be written. `shards` supplies the
    weights of a model under FSDP2.
    """

    def __init__(
        self,
        roots: Iterable[nn.Module],
        device: torch.device,
        dtype: torch.dtype,
        copies_weights: bool = False,
        shards: ShardedLayout | None = None,
    ) -> None:
        self._modules = [module for root in roots for module in root.modules()]
        self._device, self._dtype, self._shards = device, dtype, shards
        self._generators = [torch.default_generator]
        if device.type == "cuda":
            self._generators.append(torch.cuda.default_generators[device.index])
        self._held = generators_among(self._attributes())
        self._depth = 0
        self._stack = ExitStack()
        self._entry_state: State = []
        holders = [] if shards else self._modules
        self.weights = {p for m in holders for p in m._parameters.values() if p is not None}
        self._frozen = {
            p: p.detach() for p in self.weights if copies_weights and not p.requires_grad
        }
        with torch.inference_mode(False):
            self._stand_ins = [
                (p, self._copy(p.detach()).requires_grad_(p.requires_grad))
                for p in self.weights
                if copies_weights or self._working_dtype(p) != p.dtype
            ]

    def __enter__(self) -> None:
        if self._depth == 0:
            with ExitStack() as stack:
                self._set_up_passes(stack)
                stack.callback(IS_MEASURING.reset, IS_MEASURING.set(True))
                unplug(stack, self._modules, IS_MEASURING.get)
                if self._shards is not None:
                    stack.enter_context(self._shards.lent())
                stack.enter_context(self.same_draws())
                for pair in self._stand_ins:
                    # Assigning `.data` of another dtype would drop the gradient accumulator, on
                    # which DDP's hooks and the caller's graphs hang.
                    torch._C._swap_tensor_impl(*pair)
                    stack.callback(torch._C._swap_tensor_impl, *pair)
                self._entry_state = self.state()
                stack.callback(restore, self._entry_state)
                self.lend_state()  # a checkpoint runs the model again during a product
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
        for index, generator in enumerate(self._held, 1):
            reseed(generator, seed + index * _HELD_STRIDE)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002 - the global generator is the one to freeze

    @contextmanager
    def same_draws(self) -> Iterator[None]:
        """What follows this block draws the random numbers that the block has drawn."""
        with ExitStack() as stack:
            stack.enter_context(rewound([*self._generators, *self._held]))
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            yield

    def state(self) -> State:
        holders: list[Any] = [
            h for module in self._modules for h in (vars(module), module._buffers)
        ]
        return [*((holder, dict(holder)) for holder in holders), *contents(self._attributes())]

    def lend_state(self) -> None:
        """Before a pass: put back the state at entry, with copies of what the pass may update."""
        # Writing old values back would invalidate any graph of the caller's that saved them.
        restore(self._entry_state)
        self.copy_tensors(self._entry_state)
        for p, values in self._frozen.items():
            p.data = self._copy(values)

    def copy_tensors(self, state: State) -> None:
        """Give the modules copies, so that `restore` can undo what is done in place."""
        for holder, content in state[: 2 * len(self._modules)]:  # not the containers after them
            for name, value in content.items():
                if isinstance(value, Tensor) and not value.requires_grad:
                    holder[name] = self._copy(value)

    def _attributes(self) -> Iterator[Any]:
        return (v for m in self._modules for k, v in vars(m).items() if k not in _TORCHS_OWN)

    def _copy(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._working_dtype(tensor), copy=True)

    def _working_dtype(self, tensor: Tensor) -> torch.dtype:
        floating = tensor.is_floating_point()
        return torch.promote_types(tensor.dtype, self._dtype) if floating else tensor.dtype

    def _set_up_passes(self, stack: ExitStack) -> None:
        """Keep to exact kernels, and take out all that changes gradients and not the loss."""
        is_recurrent = any(isinstance(module, nn.RNNBase) for module in self._modules)
        stack.enter_context(plain_kernels(self._device, is_recurrent))
        hooks: list[Any] = [all_modules._global_backward_hooks]
        hooks.append(all_modules._global_backward_pre_hooks)
        for module in self._modules:
            hooks += module._backward_hooks, module._backward_pre_hooks
            hooks += (p._backward_hooks for p in module._parameters.values() if p is not None)
            if isinstance(module, nn.EmbeddingBag):
                override(stack, module, "sparse", False)
                override(stack, module, "scale_grad_by_freq", False)
            for part in (module, *module._forward_pre_hooks.values()):
                if isinstance(part, _SpectralNorm | SpectralNorm):  # its u and v are constants
                    override(stack, part, "n_power_iterations", 0)
        for registered in filter(None, hooks):
            stack.callback(registered.update, dict(registered))
            registered.clear()
