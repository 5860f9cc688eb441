"""The one door through which a measurement calls the user's model and loss."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Protocol, TypeVar

from torch.overrides import TorchFunctionMode

T = TypeVar("T")
Need = Literal["copies", "switches", "checkpoints", "autocast"]
"""Copies of the weights, to write; the user's own TF32 switches, to read; or a detour."""


class Unprepared(BaseException):
    """The pass has done no harm yet, and must start again with its `need` met."""

    def __init__(self, need: Need) -> None:
        self.need = need


class Supervisor(Protocol):
    @property
    def backward_mode(self) -> TorchFunctionMode | None:
        """Under which a backward pass must run, if it repeats parts of the forward pass."""

    def call(self, function: Callable[..., T], *args: Any) -> T: ...


SUPERVISOR: ContextVar[Supervisor | None] = ContextVar("supervisor", default=None)


def is_measuring() -> bool:
    """In this thread."""
    return SUPERVISOR.get() is not None


def supervised(function: Callable[..., T], *args: Any) -> T:
    supervisor = SUPERVISOR.get()
    return function(*args) if supervisor is None else supervisor.call(function, *args)
