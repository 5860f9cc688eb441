"""Vectors that are sharded among the ranks, as FSDP2 shards the weights.

FSDP's own collectives have no second derivative, and need every rank to run the same passes. So
they are set aside. A pass fetches each weight from all ranks as it needs it, and sends them their
parts of each gradient.
"""

import math
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn

from effsharp.curvature.products.borrowing.fetching import Fetched, Fetching, send_early
from effsharp.curvature.products.borrowing.overrides import override
from effsharp.curvature.products.inspection import nodes_behind
from effsharp.curvature.ranks import Ranks, Request, Transfer
from effsharp.curvature.vectors import Layout, is_distributed, local, trainable

_WEIGHT, _DIRECTION, _GRADIENT = range(3)
# torch 2.11 has only the older names.
_ALL_GATHER = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_REDUCE_SCATTER = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


def layout_of(model: nn.Module, dtype: torch.dtype, ranks: Ranks) -> Layout:
    if ranks.group is None:
        require_unsharded(model)
    elif is_sharded(model):
        return ShardedLayout(model, dtype, ranks)
    return Layout(trainable(model), dtype, ranks)


def require_unsharded(model: nn.Module) -> None:
    if is_sharded(model):
        raise ValueError(
            "the model's weights are sharded by FSDP2, so every rank must take part. Pass group= "
            "on each, to sharpness, effective_sharpness, Curvature, stability or Monitor."
        )


def is_sharded(model: nn.Module) -> bool:
    """Also reshards, since FSDP2 keeps the root's weights whole after a pass with no backward."""
    if not dist.is_available() or not dist.is_initialized():
        return False
    for module in model.modules():
        kinds = {kind.__name__ for kind in type(module).__mro__}
        if "FullyShardedDataParallel" in kinds:
            raise ValueError("FSDP1 is not supported: shard the model with fully_shard")
        if "FSDPModule" in kinds:
            module.reshard()  # type: ignore[operator]
    return any(map(is_distributed, model.parameters()))


class ShardedLayout(Layout):
    """A vector holds this rank's part of each trainable parameter."""

    is_sharded = True

    def __init__(self, model: nn.Module, dtype: torch.dtype, ranks: Ranks) -> None:
        super().__init__(trainable(model), dtype, ranks)
        self._slots = {module: module._parameters for module in model.modules()}
        self._all = [*self.parameters, *(p for p in model.parameters() if not p.requires_grad)]
        self._axes = [_axis(p, ranks) for p in self._all]
        self._shapes = [self.own_part(i, p.detach()).shape for i, p in enumerate(self.parameters)]
        self.sizes = [shape.numel() for shape in self._shapes]
        self.size = sum(self.sizes)
        self._start = int(sum(ranks.each(self.size)[: ranks.rank]))
        self._reset()

    def widened(self, dtype: torch.dtype) -> Self:
        other = super().widened(dtype)
        other._reset()
        return other

    def _reset(self) -> None:
        # Autograd sees a scalar for each parameter, and the real gradients go round it.
        with torch.inference_mode(False):
            zero = torch.zeros((), dtype=self.dtype, device=self.device)
            self.leaves = [zero.clone().requires_grad_() for _ in self.parameters]
        self.reads = 0
        self._weights: Tensor | None = None
        self._directions: Sequence[Tensor] = ()
        self._direction, self._step = 0, 0.0
        self._received: Tensor | None = None
        self._origins = weakref.WeakKeyDictionary[torch.UntypedStorage, Request]()

    def flatten(self, tensors: Sequence[Tensor | None]) -> Tensor:
        return super().flatten(
            [t if t is None else self.own_part(i, t) for i, t in enumerate(tensors)]
        )

    def split(self, vector: Tensor) -> list[Tensor]:
        return list(map(Tensor.view, vector.split_with_sizes(self.sizes), self._shapes))

    def own_part(self, index: int, tensor: Tensor) -> Tensor:
        if is_distributed(tensor):
            return local(tensor).detach()
        start, length = self._span(index)
        return torch.atleast_1d(tensor).narrow(self._axes[index], start, length)

    def own_row(self, index: int, row: int) -> slice:
        row -= 0 if self._axes[index] else self._span(index)[0]
        return slice(max(row, 0), max(row + 1, 0))

    def own_position(self, position: int) -> slice:
        return slice(max(position - self._start, 0), max(position - self._start + 1, 0))

    def own_generator(self, common: torch.Generator) -> torch.Generator:
        seed = int(torch.randint(2**31, (), generator=common, device="cpu"))
        return torch.Generator().manual_seed(seed + self.ranks.rank)

    def total(self, number: float) -> float:
        return self.ranks.sum(number)

    def totals(self, numbers: Tensor) -> Tensor:
        return self.ranks.add(numbers)

    def agreed(self, vector: Tensor) -> Tensor:
        return vector

    @contextmanager
    def along(self, *vectors: Tensor) -> Iterator[list[Tensor]]:
        with ExitStack() as stack:
            override(stack, self, "_directions", vectors)
            yield list(vectors)
            self.ranks.wait()

    @contextmanager
    def at(self, weights: Tensor, direction: Tensor | None, step: float) -> Iterator[None]:
        """Passes see `weights` + `step` · `direction`. Only `weights` need be all ranks' choice."""
        with ExitStack() as stack:
            override(stack, self, "_weights", weights)
            override(stack, self, "_step", 0.0 if direction is None else step)
            if direction is not None:
                self.seeds(direction)
            yield

    def seeds(self, vector: Tensor) -> list[Tensor]:
        self._direction = [each is vector for each in self._directions].index(True)
        return [torch.ones_like(self.leaves[0])] * len(self.leaves)

    def term(self, gradients: Sequence[Tensor | None]) -> Tensor:
        return torch.zeros_like(self.leaves[0])

    def prepare_products(self, loss: Tensor, gradients: Sequence[Tensor | None]) -> None:
        send_early(loss, [g for g in gradients if g is not None])

    def summed(self, terms: Iterable[Tensor]) -> Tensor:
        with ExitStack() as stack:
            override(stack, self, "_received", total := self.zeros())
            for _ in terms:
                pass
            self.ranks.wait()
        return total

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Meanwhile `layer.weight` fetches the whole weight, and no graph keeps it."""
        indices = {p: index for index, p in enumerate(self._all)}
        blanks = {p: self._blank(p) for p in self._all}
        with ExitStack() as stack:
            override(stack, self.ranks, "server", self._prepare)
            for module, slots in self._slots.items():
                own = {name: indices[p] for name, p in slots.items() if p is not None}
                stand_ins = {name: p if p is None else blanks[p] for name, p in slots.items()}
                override(stack, module, "_parameters", Fetching(stand_ins, own, self._read))
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(self._pack, self._unpack))
            yield

    def require_only_fetched(self, loss: Tensor, reads_by_model: int) -> None:
        leaves = (getattr(node, "variable", None) for node in nodes_behind(loss))
        bypasses = any(is_distributed(t) or (t is not None and t.isnan().all()) for t in leaves)
        if bypasses or self.reads > reads_by_model:
            raise ValueError(
                "under FSDP2 only the model's forward may read the weights, and as attributes "
                "(layer.weight). Leave a penalty out, or make it the optimizer's weight decay."
            )

    def fetch_weight(self, index: int) -> Tensor:
        step = self._step if index < len(self.parameters) else 0.0
        return self._request((_WEIGHT, index, self._direction if step else 0, step))

    def fetch_direction(self, index: int) -> Tensor:
        return self._request((_DIRECTION, index, self._direction, 0.0))

    def send_gradient(self, index: int, gradient: Tensor) -> None:
        self._request((_GRADIENT, index, 0, 0.0), gradient)

    def _read(self, index: int) -> Tensor:
        self.reads += 1
        if index < len(self.leaves):
            return Fetched.apply(self.leaves[index], self, index)
        return self.fetch_weight(index)

    def _blank(self, p: Tensor) -> Tensor:
        """For `model.parameters()`, which tells a pass its precision and device."""
        value = torch.tensor(math.nan if p.is_floating_point() else 0, device=self.device)
        return value.to(self._working_dtype(p)).expand(p.shape).requires_grad_(p.requires_grad)

    def _working_dtype(self, p: Tensor) -> torch.dtype:
        return torch.promote_types(p.dtype, self.dtype) if p.is_floating_point() else p.dtype

    def _pack(self, tensor: Tensor) -> Any:
        origin = tensor.layout == torch.strided and self._origins.get(tensor.untyped_storage())
        if not origin:
            return tensor.detach()
        return origin, (tensor.shape, tensor.stride(), tensor.storage_offset())

    def _unpack(self, packed: Any) -> Tensor:
        if isinstance(packed, Tensor):
            return packed
        return self._request(packed[0]).as_strided(*packed[1])

    def _request(self, request: Request, gradient: Tensor | None = None) -> Any:
        # None of this is the model's doing, so no mode that watches the model is to see it.
        with torch._C.DisableTorchFunction(), torch.no_grad():
            whole = self.ranks.request(request, self._prepare(request, gradient))
            if request[0] == _WEIGHT:
                self._origins[whole.untyped_storage()] = request
            return whole

    def _prepare(self, request: Request, gradient: Tensor | None = None) -> Transfer:
        """Allocates first, so that a lack of memory is known before any rank starts to send."""
        kind, index, direction = map(int, request[:3])
        p, axis = self._all[index], self._axes[index]
        rows, *others = torch.atleast_1d(self._blank(p)).movedim(axis, 0).shape
        chunk, length = math.ceil(rows / self.ranks.size), self._span(index)[1]
        part = torch.zeros(chunk, *others, dtype=self._working_dtype(p), device=self.device)
        padded = part.new_zeros(chunk * self.ranks.size, *others)
        own, whole = part[:length].movedim(0, axis), padded[:rows].movedim(0, axis)
        if kind == _GRADIENT:
            assert self._received is not None
            target = self._piece(self._received, index)
            whole += 0 if gradient is None else gradient

            def scatter() -> None:
                self.ranks.run(_REDUCE_SCATTER, part, padded)
                target.add_(own)

            return scatter
        if kind == _WEIGHT:
            is_moved = self._weights is not None and index < len(self.parameters)
            own += self._piece(self._weights, index) if is_moved else self.own_part(index, p)
        if step := 1.0 if kind == _DIRECTION else request[3]:
            own.add_(self._piece(self._directions[direction], index), alpha=step)

        def gather() -> Tensor:
            self.ranks.run(_ALL_GATHER, padded, part)
            return whole.contiguous().view(p.shape).detach()

        return gather

    def _piece(self, vector: Any, index: int) -> Tensor:
        start = sum(self.sizes[:index])
        return vector[start : start + self.sizes[index]].view(self._shapes[index])

    def _span(self, index: int) -> tuple[int, int]:
        """The start and the length of this rank's rows, as `torch.chunk` cuts them."""
        rows = (self._all[index].shape or (1,))[self._axes[index]]
        chunk = math.ceil(rows / self.ranks.size)
        start = min(chunk * self.ranks.rank, rows)
        return start, min(chunk, rows - start)


def _axis(p: Any, ranks: Ranks) -> int:
    """Along which a parameter is sharded. One that FSDP ignores is shared out by its rows."""
    if not is_distributed(p):
        return 0
    mesh, (placement, *others) = p.device_mesh, p.placements
    if others or type(placement).__name__ != "Shard" or type(local(p)) is not Tensor:
        raise ValueError(
            f"a weight is placed as {p.placements}, but only plain FSDP2 is supported: not hybrid "
            "sharding, tensor parallelism or quantised weights"
        )
    if mesh.mesh.tolist() != dist.get_process_group_ranks(ranks.group):
        raise ValueError(f"group must hold the ranks that share the weights, {mesh.mesh.tolist()}")
    if local(p).device.type != mesh.device_type:
        raise ValueError("weights that FSDP2 offloads to the CPU are not supported")
    return placement.dim
