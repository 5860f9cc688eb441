"""What a model has set on itself that changes its gradients, or rounds them, and not its loss."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from torch import nn
from torch.jit import ScriptModule
from torch.nn.attention import SDPBackend, sdpa_kernel

from effsharp.curvature.products.borrowing.overrides import override, shadow


def set_aside(stack: ExitStack, modules: Iterable[nn.Module]) -> None:
    """Until `stack` closes, on these modules alone."""
    for module in modules:
        _set_hooks_aside(stack, module)
        if isinstance(module, ScriptModule):  # whose calls no mode sees
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        for part in (module, *module._forward_pre_hooks.values()):
            if "n_power_iterations" in getattr(part, "__dict__", ()):
                override(stack, part, "n_power_iterations", 0)  # spectral norm's u and v stay
        if (config := vars(module).get("config")) is not None:
            _use_plain_attention(stack, config)


def _set_hooks_aside(stack: ExitStack, module: nn.Module) -> None:
    # Through these two, a module finds its own backward hooks and those of all modules.
    is_eager = not isinstance(module, ScriptModule)
    if is_eager and (any(module._get_backward_hooks()) or module._get_backward_pre_hooks()):
        shadow(stack, module, "_get_backward_hooks", lambda: ([], []))
        shadow(stack, module, "_get_backward_pre_hooks", list)
    for hooks in filter(None, (p._backward_hooks for p in module.parameters(recurse=False))):
        stack.callback(hooks.update, dict(hooks))
        hooks.clear()


def _use_plain_attention(stack: ExitStack, config: Any) -> None:
    """transformers' fused kernels take no float32, and have no second derivative."""
    kernel = getattr(config, "_attn_implementation_internal", None)
    if isinstance(kernel, str) and ("flash" in kernel or "flex" in kernel):
        override(stack, config, "_attn_implementation_internal", "eager")
        if getattr(config, "use_cache", False):  # with one, its masks join packed sequences
            override(stack, config, "use_cache", False)
