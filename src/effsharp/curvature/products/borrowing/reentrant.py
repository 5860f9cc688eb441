"""A reentrant checkpoint serves `backward()` alone, so its function is run again, with a graph."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import set_device_states

from effsharp.curvature.devices import CPU, TorchStreams
from effsharp.curvature.products.trees import map_tensors


class Reruns:
    """Swaps the outputs of such checkpoints as they are used. The reruns take place in `mode`."""

    def __init__(self, mode: TorchFunctionMode) -> None:
        self._mode, self.count = mode, 0
        self.forget()

    def forget(self) -> None:
        self._outputs: dict[Any, Any] = {}
        self._may_be_needed = False

    def resolved_arguments(self, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if not torch.is_grad_enabled():  # as it is inside one
            self._may_be_needed = True
        elif self._may_be_needed:
            return self._each(args), {name: self._each(value) for name, value in kwargs.items()}
        return args, kwargs

    def resolved(self, output: Any) -> Any:
        return map_tensors(self._each, output) if self._may_be_needed else output

    def _each(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._each, value))
        node = value.grad_fn if isinstance(value, Tensor) else None
        if node is None or node.name() != "CheckpointFunctionBackward":
            return value
        if node not in self._outputs:
            self._outputs[node] = self._rerun(node)
            self.count += 1
        outputs = self._outputs[node]
        return outputs[value.output_nr] if isinstance(outputs, tuple) else outputs

    def _rerun(self, node: Any) -> Any:
        inputs, device = list(node.inputs), CPU
        for index, tensor in zip(node.tensor_indices, node.saved_tensors, strict=True):
            inputs[index], device = self._each(tensor), device if tensor.is_cpu else tensor.device
        streams = TorchStreams(device)
        if node.preserve_rng_state:
            torch.set_rng_state(node.fwd_cpu_state)
            if node.had_device_in_fwd:
                states = node.fwd_devices, node.fwd_device_states
                set_device_states(*states, device_type=node.device_type)
        with self._mode:
            outputs = node.run_function(*inputs)
        streams.rewind()
        return self._each(outputs)
