"""What differs between devices: float64, random streams, and the cost of asking for a number."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CPU = torch.device("cpu")
Number = float | Tensor
"""One that may still be on its device."""
# Up to this many numbers are sent as kernels' arguments, for which the host does not wait.
_FEW = 16


def float64_device(device: torch.device) -> torch.device:
    """`device`, or the CPU if it has no float64, as Apple's MPS has none."""
    if device.type != "cpu":
        try:
            torch.zeros(1, dtype=torch.float64, device=device)
        except (TypeError, RuntimeError):
            return CPU
    return device


def device_for(dtype: torch.dtype, device: torch.device) -> torch.device:
    return float64_device(device) if dtype == torch.float64 else device


def moved(tensor: Tensor, device: torch.device, dtype: torch.dtype, copy: bool = False) -> Tensor:
    """`tensor.to(device, dtype)`, with float64 only on the side that asks for it."""
    if tensor.device == device:
        return tensor.to(dtype, copy=copy)
    if tensor.dtype == torch.float64:
        return tensor.to(dtype).to(device)
    return tensor.to(device).to(dtype)


def like(tensor: Tensor, other: Tensor) -> Tensor:
    return moved(tensor, other.device, other.dtype)


def widened(tensor: Tensor, dtype: torch.dtype = torch.float64, copy: bool = False) -> Tensor:
    """In at least `dtype`, and so on the CPU if its own device lacks that."""
    dtype = torch.promote_types(tensor.dtype, dtype)
    return moved(tensor, device_for(dtype, tensor.device), dtype, copy)


def widest_dtype(device: torch.device) -> torch.dtype:
    return torch.float64 if float64_device(device) == device else torch.float32


def is_at_hand(number: Number) -> bool:
    """Whether reading it takes no wait."""
    return not isinstance(number, Tensor) or number.is_cpu


def read(numbers: Sequence[Number]) -> list[float]:
    """Their values, for one wait."""
    numbers = [x.detach() if isinstance(x, Tensor) else x for x in numbers]
    if not (far := [x for x in numbers if isinstance(x, Tensor) and not x.is_cpu]):
        return list(map(float, numbers))
    dtype = widest_dtype(far[0].device)
    values = iter(torch.stack([x.reshape(()).to(far[0].device, dtype) for x in far]).tolist())
    return [float(x) if is_at_hand(x) else next(values) for x in numbers]


def sent(array: NDArray[np.float64], other: Tensor) -> Tensor:
    """`array` on the device of `other`, in its precision."""
    if other.is_cpu or array.size > _FEW:
        return like(torch.from_numpy(array.copy()), other)
    return torch.stack([other.new_full((), x) for x in array.ravel().tolist()]).view(array.shape)


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def seed_streams(device: torch.device, seed: int) -> None:
    """The global generators of Python, NumPy, the CPU and `device`, and of no other device."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


class TorchStreams:
    """Where torch's global generators of the CPU and of `device` stand."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._cpu = device, torch.get_rng_state()
        if device.type != "cpu":
            self._own = torch.get_device_module(device).get_rng_state(device)

    def rewind(self) -> None:
        torch.set_rng_state(self._cpu)
        if self._device.type != "cpu":
            torch.get_device_module(self._device).set_rng_state(self._own, self._device)


@contextmanager
def own_draws(device: torch.device, seed: int | None = None) -> Iterator[None]:
    """Afterwards the global random streams are as they were."""
    with ExitStack() as stack:
        stack.callback(TorchStreams(device).rewind)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if seed is not None:
            seed_streams(device, seed)
        yield
