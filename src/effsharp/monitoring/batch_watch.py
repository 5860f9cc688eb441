"""Seeing from a training loop's passes through the model what its batches are."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.products.batches import with_rows
from effsharp.curvature.products.borrowing.isolation import IS_MEASURING
from effsharp.curvature.products.passes import Passes
from effsharp.curvature.products.trees import tensors_in
from effsharp.curvature.ranks import Ranks
from effsharp.curvature.vectors import PIECE, local


@dataclass(frozen=True)
class Pass:
    inputs: list[Tensor]
    extents: tuple[int | None, ...]
    """Where the number of examples may show: the output's rows, the input's, and its columns."""

    @classmethod
    def of(cls, inputs: Any, output: Any) -> "Pass":
        given = [tensor.detach() for tensor in with_rows(inputs)]
        rows = next((len(f) for f in with_rows(output) if f.requires_grad), None)
        return cls(given, (rows, *(*(given[0].shape if given else ()), None, None)[:2]))

    @property
    def identity(self) -> tuple[Any, ...]:
        """Tells a second pass over one batch, as a closure makes, from one over the next batch."""
        return tuple((t.data_ptr(), t.shape, t._version) for t in self.inputs) or (id(self),)


class BatchWatch:
    """Collects the passes whose gradients make up a step, while it `is_on`."""

    def __init__(self, model: nn.Module, is_on: Callable[[], bool]) -> None:
        self._is_on = is_on
        self._model, self._passes = model, dict[Any, Pass]()
        self._backward_call = -1
        self._listener: list[Pass] | None = None
        self._steps: list[list[Pass]] = []
        self._second_step: list[Pass] = []
        self._steps_ended = 0
        self._probe: tuple[int | None, Counter[int]] | None = None
        self._mini_batch_sizes: set[float] = set()
        self._hook = None
        if not isinstance(model, torch.jit.ScriptModule):  # which takes no hooks
            self._hook = model.register_forward_hook(_Unsaved(self._note), with_kwargs=True)

    def close(self) -> None:
        if self._hook is not None:
            self._hook.remove()
        self._passes, self._steps, self._second_step = {}, [], []

    def end_step(self) -> None:
        passes, self._passes = list(self._passes.values()), {}
        self._steps = [*self._steps[-1:], passes]
        self._steps_ended += 1
        if self._steps_ended == 2:
            self._second_step = passes

    def batch(self, probe: Passes) -> tuple[float, bool]:
        """The latest step's examples, NaN if unseen, and whether they hold all of the probe's.

        The step before counts too. An epoch's last batch may be short, and a probe may have been
        one of the batches. If it is the first of each epoch, the run's second step shows that.
        """
        ranks = probe.ranks
        if not any(ranks.each(len(self._steps[-1]))):
            return math.nan, False
        self._probe = self._probe or self._study(probe)
        place, wanted = self._probe

        def examples(passes: list[Pass]) -> float:
            counts = [None if place is None else each.extents[place] for each in passes]
            own = ranks.sum(math.nan if None in counts else sum(filter(None, counts)))
            is_open = own >= probe.samples and own not in self._mini_batch_sizes
            if not (is_open and wanted and wanted <= _fingerprints(passes, ranks)):
                self._mini_batch_sizes.add(own)
            return own

        examples(self._second_step)
        self._second_step = []
        size = max(map(examples, reversed(self._steps)))  # NaN if the latest is
        return size, size not in self._mini_batch_sizes and not math.isnan(size)

    def _study(self, probe: Passes) -> tuple[int | None, Counter[int]]:
        """Which extent of a pass is its number of examples, and the probe's rows."""
        self._listener = passes = list[Pass]()
        try:
            with probe.isolation:
                for batch in probe.batches():
                    probe.forward(batch)
                probe.ranks.wait()
        finally:
            self._listener = None
        fits = [[each.extents[i] for each in passes] == probe.sizes for i in range(3)]
        places = (i for i in range(3) if all(probe.ranks.each(fits[i])))
        return next(places, None), _fingerprints(passes, probe.ranks)

    def _note(self, _: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if torch.compiler.is_compiling() or not torch.is_grad_enabled():
            return
        if self._listener is not None:
            self._listener.append(Pass.of((args, kwargs), output))
        elif (self._steps_ended < 2 or self._is_on()) and not IS_MEASURING.get():
            seen = Pass.of((args, kwargs), output)
            # Only a pass that is differentiated trains.
            for tensor in tensors_in(output):
                if tensor.grad_fn is not None:
                    tensor.register_hook(lambda _: self._on_backward(seen))

    def _on_backward(self, seen: Pass) -> None:
        call, earlier = torch._C._current_graph_task_id(), self._backward_call
        self._backward_call = call
        if call != earlier and self._passes and not self._has_gradients():
            self._passes = {}  # they were zeroed without a step
        self._passes[seen.identity] = seen

    def _has_gradients(self) -> bool:
        return any(p.grad is not None and local(p.grad).any() for p in self._model.parameters())


class _Unsaved:
    """A hook that a copy or a pickle of the model replaces by a function that does nothing."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> None:
        self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (nullcontext(), "__exit__")  # so that loading needs no effsharp


def _fingerprints(passes: list[Pass], ranks: Ranks) -> Counter[int]:
    """Of every row of every input: a random sum of its bits, which no rounding can change."""
    found: Counter[int] = Counter()
    for tensor in (t for each in passes for t in each.inputs if t.numel()):
        width, generator = tensor[0].numel(), torch.Generator().manual_seed(0)
        factors = torch.randint(2**62, (width,), generator=generator)
        for rows in tensor.split(max(PIECE // width, 1)):
            bits = rows.to_dense().to("cpu", torch.float32).reshape(len(rows), -1).view(torch.int32)
            found.update((bits * factors).sum(1).tolist())
    return sum(ranks.gather(found), Counter())
