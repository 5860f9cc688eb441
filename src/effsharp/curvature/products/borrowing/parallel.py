"""Running a model that trains in several processes as if it were alone."""

import functools
import inspect
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import torch.distributed as dist
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from effsharp.curvature.products.batches import WRAPPERS
from effsharp.curvature.products.borrowing.overrides import override, shadow
from effsharp.curvature.ranks import IS_OURS

_SHARING = ("torch.distributed.fsdp", "torch.distributed._composable.replicate")


def unplug(stack: ExitStack, modules: Iterable[nn.Module]) -> None:
    """Until `stack` closes, torch's wrappers start no collective."""
    is_parallel = _is_parallel()
    for module in modules:
        if isinstance(module, WRAPPERS):  # or it would wait for gradients to share
            shadow(stack, module, "forward", module.module.__call__)
        if isinstance(module, nn.SyncBatchNorm):
            shadow(stack, module, "forward", functools.partial(nn.BatchNorm1d.forward, module))
        for name in ("_forward_pre_hooks", "_forward_hooks") if is_parallel else ():
            hooks = getattr(module, name)
            if any(map(_shares_weights, hooks.values())):
                kept = ((key, hook) for key, hook in hooks.items() if not _shares_weights(hook))
                override(stack, module, name, type(hooks)(kept))


def refusing_collectives() -> AbstractContextManager[Any]:
    """In this thread. It slows every operation, so it is for the first pass over a model."""
    return _Alone() if _is_parallel() and dist.get_world_size() > 1 else nullcontext()


class _Alone(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "c10d" in func.namespace and not IS_OURS.get():
            raise ValueError(
                f"the model, the loss or the data loader starts a collective ({func}), which the "
                "other ranks would not join. Measure a loss without it (in a trainer, "
                "pass loss_fn=), or list(loader)."
            )
        return func(*args, **kwargs or {})


def _is_parallel() -> bool:
    return dist.is_available() and dist.is_initialized()


def _shares_weights(hook: Any) -> bool:
    return (getattr(inspect.unwrap(hook), "__module__", None) or "").startswith(_SHARING)
