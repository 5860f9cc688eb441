"""The processes that measure together, and collectives in which none can be left waiting.

Every exchange begins with a header of one size from each rank. So a rank that has failed can
always answer the others' next exchange, whatever that is, with the news. And a rank that waits can
serve requests for its shard of the weights, so the ranks need not pass over their data in step.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from effsharp.curvature.errors import NonFiniteError

T = TypeVar("T")
Group = Any
Request = tuple[float, float, float, float]
Transfer = Callable[[], Any]

IS_OURS = ContextVar("is_ours", default=False)
"""Tells these collectives from a model's own, which a measurement refuses."""
_FAILED, _REQUEST, _NUMBER, _OBJECT, _TENSOR, _READY = range(6)
_HEADER = 5
_KINDS = (NonFiniteError, MemoryError, TypeError, ValueError, RuntimeError)


class Ranks:
    """Those of `group`. Without one, this process is alone, and nothing is sent."""

    def __init__(self, group: Group = None) -> None:
        self.group, self.rank, self.size = group, 0, 1
        self.server: Callable[[Request], Transfer] | None = None
        """Prepares this rank's part in another's request."""
        self._is_inside = False
        self._failure: BaseException | None = None
        if group is None:
            return
        if not isinstance(group, dist.ProcessGroup):
            raise TypeError(
                "group must be a process group that this rank belongs to, such as "
                f"torch.distributed.group.WORLD, got {group!r}"
            )
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        devices = [pair.split(":")[0] for pair in dist.get_backend_config(group).split(",")]
        self._device = torch.device("cpu" if "cpu" in devices else devices[0])

    @contextmanager
    def together(self) -> Iterator[None]:
        """If any rank raises inside this block, all do, and the same kind of error."""
        if self.size == 1 or self._is_inside:
            yield
            return
        self._is_inside = True
        try:
            yield
            self.wait()
        except BaseException as error:
            if self._failure is None:
                self._headers(_FAILED, own_error=error)
            raise
        finally:
            self._is_inside, self._failure = False, None

    def wait(self) -> None:
        self.each(0.0)

    def each(self, number: float) -> list[float]:
        """Every rank's number."""
        if self.size == 1:
            return [number]
        return [header[1] for header in self._meet(_NUMBER, number)]

    def sum(self, number: float) -> float:
        return functools.reduce(float.__add__, map(float, self.each(number)))

    def gather(self, value: T) -> list[T]:
        """Every rank's value, which must be small and can be pickled."""
        if self.size == 1:
            return [value]
        self._meet(_OBJECT)
        return self._objects(value)

    def require_same(self, **settings: object) -> None:
        for other in (everyone := self.gather(settings)):
            for name, first in everyone[0].items():
                if other[name] != first and repr(other[name]) != repr(first):  # as NaN is not NaN
                    raise ValueError(
                        f"the ranks must agree on {name}, but have {first!r} and {other[name]!r}"
                    )

    def add(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` by its sum over the ranks."""
        if self.size > 1:
            self._meet_with(tensor)
            self.run(dist.all_reduce, tensor)
        return tensor

    def first(self, tensor: Tensor) -> Tensor:
        """The first rank's."""
        if self.size > 1:
            self._meet_with(tensor := tensor.clone(memory_format=torch.contiguous_format))
            self.run(dist.broadcast, tensor, dist.get_global_rank(self.group, 0))
        return tensor

    def request(self, request: Request, transfer: Transfer) -> Any:
        """Have every rank take part in `transfer`, wherever it is in its own work."""
        return self._serve(self._headers(_REQUEST, *request), {request: transfer})[request]

    def run(self, collective: Callable[..., Any], *arguments: Any) -> None:
        token = IS_OURS.set(True)
        try:
            collective(*arguments, group=self.group)
        except BaseException as error:  # a rank is gone, so there is no one left to tell
            self._failure = error
            raise
        finally:
            IS_OURS.reset(token)

    def _meet_with(self, tensor: Tensor) -> None:
        if len({header[1] for header in self._meet(_TENSOR, tensor.nbytes)}) > 1:
            raise RuntimeError("the ranks' vectors differ in size or precision")

    def _meet(self, kind: int, number: float = 0.0) -> list[list[float]]:
        headers = self._headers(kind, number)
        while any(header[0] == _REQUEST for header in headers):
            self._serve(headers, {})
            headers = self._headers(kind, number)
        if any(header[0] != kind for header in headers):
            raise RuntimeError("the ranks are out of step: all must make the same calls")
        return headers

    def _serve(self, headers: list[list[float]], own: dict[Any, Transfer]) -> dict[Any, Any]:
        requests: list[Any] = sorted({tuple(h[1:]) for h in headers if h[0] == _REQUEST})
        assert self.server is not None
        transfers = {request: own.get(request) or self.server(request) for request in requests}
        if any(a != b for a, b in itertools.pairwise(headers)):
            self._headers(_READY)  # a rank may have had no memory for another's request
        return {request: transfer() for request, transfer in transfers.items()}

    def _headers(
        self, kind: int, *numbers: float, own_error: BaseException | None = None
    ) -> list[list[float]]:
        if self._failure is not None:  # it has been caught on its way out
            raise self._failure
        table = [[0.0] * _HEADER for _ in range(self.size)]
        table[self.rank][: 1 + len(numbers)] = kind, *numbers
        self.run(
            dist.all_reduce, sums := torch.tensor(table, dtype=torch.float64, device=self._device)
        )
        headers: list[list[float]] = sums.tolist()
        if any(header[0] == _FAILED for header in headers):
            self._failure = self._common_error(own_error)
            raise self._failure
        return headers

    def _common_error(self, own: BaseException | None) -> BaseException:
        """A fault comes before a NaN, which a monitor only notes."""
        kind = next((kind for kind in _KINDS if isinstance(own, kind)), RuntimeError)
        reports = self._objects(None if own is None else (kind, f"{type(own).__name__}: {own}"))
        failed = [(rank, *report) for rank, report in enumerate(reports) if report]
        rank, chosen, text = min(failed, key=lambda each: each[1] is NonFiniteError)
        if own is not None and (kind is NonFiniteError) == (chosen is NonFiniteError):
            return own
        return chosen(f"rank {rank} of the group has failed with {text}")

    def _objects(self, value: T) -> list[T]:
        values = [value] * self.size
        self.run(dist.all_gather_object, values, value)
        return values


ALONE = Ranks()
