"""Record what goes into and comes out of each layer during a forward pass."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn.utils.parametrize import ParametrizationList


@dataclass(frozen=True)
class LayerCall:
    """One call of a layer. `output` is still in the graph, and `input` is not."""

    layer: nn.Module
    input: Tensor
    output: Tensor


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    return {name: p for name, p in module.named_parameters(recurse=False) if p.requires_grad}


def is_batch_norm(module: nn.Module) -> bool:
    """Its subclasses and TorchScript's form too."""
    names = [getattr(module, "original_name", ""), *(k.__name__ for k in type(module).__mro__)]
    has_statistics = hasattr(module, "track_running_stats") or isinstance(module, ScriptModule)
    return has_statistics and any("BatchNorm" in name for name in names)


def batch_statistics_layer(model: nn.Module) -> str | None:
    """The name of a batch norm that mixes the examples of a batch, if there is one."""
    for name, module in model.named_modules():
        if is_batch_norm(module) and (
            module.training or getattr(module, "running_mean", None) is None
        ):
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
