"""Running a model that trains in several processes as if it were alone."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch.distributed as dist
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from effsharp.curvature.products.batches import WRAPPERS
from effsharp.curvature.products.borrowing.kernels import override, shadow

_SHARING = ("torch.distributed.fsdp", "torch.distributed._composable.replicate")
_COLLECTIVES = ("all", "_all", "barrier", "broadcast", "gather", "scatter", "reduce", "_reduce")


def unplug(stack: ExitStack, modules: Iterable[nn.Module], applies: Callable[[], bool]) -> None:
    """Until `stack` closes, torch's wrappers start no collective, and any other one is refused.

    `applies` tells this measurement's calls from those of other threads.
    """
    is_parallel = dist.is_available() and dist.is_initialized()
    for module in modules:
        if isinstance(module, WRAPPERS):  # or it would wait for gradients to share
            shadow(stack, module, "forward", module.module.__call__)
        if isinstance(module, nn.SyncBatchNorm):
            shadow(stack, module, "forward", functools.partial(_BatchNorm.forward, module))
        for name in ("_forward_pre_hooks", "_forward_hooks") if is_parallel else ():
            hooks = getattr(module, name)
            if any(map(_shares_weights, hooks.values())):
                kept = ((key, hook) for key, hook in hooks.items() if not _shares_weights(hook))
                override(stack, module, name, type(hooks)(kept))
    if is_parallel and dist.get_world_size() > 1:
        for name, method in list(vars(dist.ProcessGroup).items()):
            if name.startswith(_COLLECTIVES):
                stack.callback(setattr, dist.ProcessGroup, name, method)
                setattr(dist.ProcessGroup, name, _refusing(name, method, applies))


def _shares_weights(hook: Any) -> bool:
    return (getattr(inspect.unwrap(hook), "__module__", None) or "").startswith(_SHARING)


def _refusing(name: str, method: Any, applies: Callable[[], bool]) -> Callable[..., Any]:
    def refusing(group: Any, *args: Any, **kwargs: Any) -> Any:
        if applies() and group.size() > 1:
            raise ValueError(
                f"the model, the loss or the data loader starts a collective ({name}), which the "
                "other ranks would not join. Measure a loss without it (in a trainer, "
                "pass loss_fn=), or list(loader)."
            )
        return method.__get__(group)(*args, **kwargs)

    return refusing
