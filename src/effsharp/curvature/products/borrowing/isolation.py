"""Run a model so that it is twice differentiable and repeatable, and leave no trace of it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from effsharp.curvature.devices import own_draws, seed_streams, widened
from effsharp.curvature.products.batches import Batch
from effsharp.curvature.products.borrowing import kernels, precision
from effsharp.curvature.products.borrowing.detours import open_detours
from effsharp.curvature.products.borrowing.holdings import (
    Holdings,
    State,
    contents,
    generators_among,
    reseed,
    restore,
    rewound,
)
from effsharp.curvature.products.borrowing.journal import Journal
from effsharp.curvature.products.borrowing.overrides import override
from effsharp.curvature.products.borrowing.parallel import unplug
from effsharp.curvature.products.borrowing.settings import set_aside
from effsharp.curvature.products.borrowing.shards import ShardedLayout
from effsharp.curvature.supervision import SUPERVISOR, Need, Unprepared
from effsharp.curvature.vectors import is_distributed, local

T = TypeVar("T")
_HELD_STRIDE = 7_368_787


@contextmanager
def substituted(pairs: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Lend each parameter other values of its dtype. Its own storage is never written."""
    with ExitStack() as stack:
        for parameter, values in pairs:
            name = "_local_tensor" if is_distributed(parameter) else "data"
            override(stack, parameter, name, local(values))
        yield


class Isolation:
    """A re-entrant context for measuring a model in at least the precision `dtype`.

    The loss sees the real `Parameter` objects, so a penalty that refers to them counts, which
    `functional_call` would lose. `shards` supplies the weights of a model under FSDP2. Unless it
    `is_exact`, the precision, the kernels and the gradient hooks stay those of training.

    Attributes:
        undone: How often writes have been undone, which spoils the graph of their pass.
    """

    def __init__(
        self,
        roots: Iterable[Any],
        device: torch.device,
        dtype: torch.dtype,
        needs: Iterable[Need] = (),
        shards: ShardedLayout | None = None,
        is_exact: bool = True,
    ) -> None:
        self._holdings = held = Holdings(roots)
        self._device, self._dtype, self._shards, self._needs = device, dtype, shards, set(needs)
        self._generators = generators_among(held.others)
        self._depth, self.undone, self._is_relaxed = 0, 0, False
        self._stack, self._precision = ExitStack(), ExitStack()
        self._entry_state: State = []
        self._journal, self._watchers = Journal(), list[TorchFunctionMode]()
        holders = [] if shards else held.modules
        weights = {p for m in holders for p in m.parameters(recurse=False) if not is_distributed(p)}
        copies = "copies" in self._needs
        self.guarded: set[Tensor] = set() if copies else set(weights)
        """The weights that a pass may not write."""
        narrow = {p for p in weights if self._working_dtype(p) != p.dtype}
        with torch.inference_mode(False):
            self._stand_ins = [
                (p, self._copy(p.detach()).requires_grad_(p.requires_grad))
                for p in (weights if copies else narrow)
            ]
        halves = {p.dtype for p in narrow} - {torch.float32}
        self._kernels = kernels.ExactKernels(device, halves, self._needs) if is_exact else None

    def __enter__(self) -> None:
        if self._depth == 0:
            with ExitStack() as stack:
                self._set_up_passes(stack)
                stack.callback(SUPERVISOR.reset, SUPERVISOR.set(self))
                unplug(stack, self._holdings.modules)
                if self._shards is not None:
                    stack.enter_context(self._shards.lent())
                stack.enter_context(self.same_draws())
                for pair in self._stand_ins:
                    # Assigning `.data` of another dtype would drop the gradient accumulator, on
                    # which DDP's hooks and the caller's graphs hang. `swap_tensors` refuses those.
                    swap = torch._C._swap_tensor_impl
                    swap(*pair)
                    stack.callback(swap, *pair)
                self._holdings.bar_iterators(stack)
                self._entry_state = self.state()
                stack.callback(self._undo)
                torch.clear_autocast_cache()
                self._copy_tensors()  # a checkpoint runs the model again during a product
                self._stack = stack.pop_all()
        self._depth += 1

    def __exit__(self, *exception: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._stack.__exit__(*exception)

    def at_end(self, check: Callable[[], None]) -> None:
        """To be called as the outermost block is left, unless by an error."""
        self._stack.push(lambda kind, *_: None if kind else check())

    @property
    def backward_mode(self) -> TorchFunctionMode | None:
        return self._kernels if self._kernels and self._kernels.has_intervened else None

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Of the user's model or loss."""
        if self._is_relaxed and not self._watchers:
            return function(*args)
        with ExitStack() as stack:
            if self._kernels is not None:
                self._let_switch(stack, self._kernels)
            try:
                with ExitStack() as modes:
                    for mode in filter(None, (self._kernels, self._journal, *self._watchers)):
                        modes.enter_context(mode)
                    return function(*args)
            except RuntimeError as error:
                is_held = self._kernels is not None and "switches" not in self._needs
                if is_held and precision.is_from_older_switch(error):
                    raise Unprepared("switches") from error
                raise

    def relax(self) -> None:
        """All the data has passed once. If that took no help, the same passes run unwatched."""
        has_helped = self._kernels and self._kernels.has_intervened
        self._is_relaxed = not (has_helped or self._journal.has_written or self._needs)

    @contextmanager
    def wary(self) -> Iterator[None]:
        """At other weights, a pass may do what the first did not."""
        with ExitStack() as stack:
            override(stack, self, "_is_relaxed", False)
            yield

    @contextmanager
    def watching(self, *modes: TorchFunctionMode) -> Iterator[None]:
        """The later ones see the user's calls first."""
        with ExitStack() as stack:
            override(stack, self, "_watchers", [*self._watchers, *modes])
            yield

    def reseed(self, seed: int) -> None:
        """Make the shuffling, augmentation and dropout that follow a function of `seed`."""
        seed_streams(self._device, seed)
        for index, generator in enumerate(self._generators, 1):
            reseed(generator, seed + index * _HELD_STRIDE)

    @contextmanager
    def same_draws(self) -> Iterator[None]:
        """What follows this block draws the random numbers that the block has drawn."""
        with own_draws(self._device), rewound(self._generators):
            yield

    def state(self) -> State:
        holders: list[Any] = [h for m in self._holdings.modules for h in (vars(m), m._buffers)]
        return [*((h, dict(h)) for h in holders), *contents(self._holdings.containers)]

    def lend_state(self) -> None:
        """Before a pass: put back the state at entry, with copies of the modules' tensors."""
        self._undo()
        self._copy_tensors()

    def _copy_tensors(self) -> None:
        # Writing old values back would invalidate any graph of the caller's that saved them.
        for holder, content in self._entry_state[: 2 * len(self._holdings.modules)]:
            for name, value in content.items():
                if isinstance(value, Tensor) and not value.requires_grad:
                    holder[name] = self._journal.spare(self._copy(value))

    def spared(self, batch: Batch) -> Batch:
        """It is a copy for one pass, so what is written into it need not be undone."""
        is_unwatched = self._is_relaxed and not self._watchers
        return batch if is_unwatched else batch.map(self._journal.spare)

    def _undo(self) -> None:
        self.undone += self._journal.undo()
        restore(self._entry_state)
        torch.clear_autocast_cache()  # it may hold casts of other weights

    def _copy(self, tensor: Tensor) -> Tensor:
        return widened(tensor, self._working_dtype(tensor), copy=True)

    def _working_dtype(self, tensor: Tensor) -> torch.dtype:
        floating = tensor.is_floating_point()
        return torch.promote_types(tensor.dtype, self._dtype) if floating else tensor.dtype

    def _set_up_passes(self, stack: ExitStack) -> None:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(kernels.without_autocast(self._device))
        if "torch._dynamo" in sys.modules:  # otherwise nothing is compiled, and its import is slow
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if self._kernels is not None:
            stack.enter_context(self._precision).enter_context(precision.full_float32())
            if kernels.may_compress():
                stack.enter_context(kernels.lossless())
            set_aside(stack, self._holdings.modules)
            open_detours(stack, self._needs, self._kernels)

    def _let_switch(self, stack: ExitStack, mode: kernels.ExactKernels) -> None:
        """A forward pass may read the TF32 switches, or leave them on."""
        if "switches" in self._needs:
            self._precision.close()
            mode.holds_each_call = True
        stack.callback(self._hold_precision, mode)

    def _hold_precision(self, mode: kernels.ExactKernels) -> None:
        if not precision.is_full_float32():
            mode.has_intervened = True
            self._precision.enter_context(precision.full_float32())
