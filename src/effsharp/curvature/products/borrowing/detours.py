"""Two things that a model can ask of torch, and that no context or mode can decline.

A model that is seen to need one gets a detour while it is measured. The detour acts only on calls
under the measurement's own mode, so other threads get what they always got.
"""

import inspect
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils.checkpoint import CheckpointFunction

from effsharp.curvature.supervision import Need

_CHECKPOINT = inspect.unwrap(CheckpointFunction.forward).__code__


def is_in_reentrant_checkpoint() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code is not _CHECKPOINT:
        frame = frame.f_back
    return frame is not None


def open_detours(stack: ExitStack, needs: Collection[Need], mode: TorchFunctionMode) -> None:
    def is_own() -> bool:
        return mode in _get_current_function_mode_stack()

    def run(function: Any, keeps_draws: bool, *args: Any) -> Any:
        """A reentrant checkpoint serves `backward()` alone, and drops its function's graph."""
        return function(*args) if is_own() else apply(function, keeps_draws, *args)

    def set_enabled(*args: Any) -> None:
        """TorchScript, and code that asks whether autocast is on, bypass the mode."""
        switch(*args[:-1], args[-1] and not is_own())

    apply = CheckpointFunction.apply
    switch: Any = torch.set_autocast_enabled
    if "checkpoints" in needs:
        stack.enter_context(patch.object(CheckpointFunction, "apply", staticmethod(run)))
    if "autocast" in needs:
        stack.enter_context(patch.object(torch, "set_autocast_enabled", set_enabled))
