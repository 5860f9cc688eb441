"""Record what goes into and comes out of each layer during a forward pass."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.parametrize import ParametrizationList


@dataclass(frozen=True)
class LayerCall:
    """One call of a layer. `output` is still in the graph, and `input` is not."""

    layer: nn.Module
    input: Tensor
    output: Tensor


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    return {name: p for name, p in module.named_parameters(recurse=False) if p.requires_grad}


def batch_statistics_layer(model: nn.Module) -> str | None:
    """The name of a batch norm that mixes the examples of a batch, if there is one."""
    for name, module in model.named_modules():
        is_scripted = "BatchNorm" in getattr(module, "original_name", "")
        if not (is_scripted or isinstance(module, _BatchNorm)):
            continue
        if module.training or getattr(module, "running_mean", None) is None:
            return name or type(module).__name__
    return None


@contextmanager
def called_layers(model: nn.Module) -> Iterator[list[nn.Module]]:
    """Collect the layers with parameters that are called. Reading a weight calls none."""
    called: list[nn.Module] = []
    with ExitStack() as stack:
        for module in model.modules():
            if own_parameters(module) and not isinstance(
                module, ParametrizationList | ScriptModule
            ):
                stack.enter_context(module.register_forward_pre_hook(lambda m, _: called.append(m)))
        yield called


@contextmanager
def recording(model: nn.Module) -> Iterator[list[LayerCall]]:
    """Collect the calls of every layer that has parameters and maps a tensor to a tensor."""
    calls: list[LayerCall] = []

    def record(layer: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        simple = len(args) == 1 and isinstance(args[0], Tensor) and isinstance(output, Tensor)
        if not simple or not output.requires_grad:
            return output
        calls.append(LayerCall(layer, args[0].detach(), output))
        return output.clone()  # an in-place operation downstream must not alter the record

    with ExitStack() as stack:
        for module in model.modules():
            if own_parameters(module) and not isinstance(module, ScriptModule):  # it takes no hooks
                stack.enter_context(module.register_forward_hook(record, prepend=True))
        yield calls
