"""The problems and the meters of the library benchmark."""

import ctypes
import gzip
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

LOSS = nn.CrossEntropyLoss()


def mnist(examples: int, split: str = "train") -> tuple[Tensor, Tensor]:
    folder = Path(os.environ.get("EFFSHARP_DATA", "data")) / "MNIST" / "raw"

    def read(name: str, header_size: int) -> Tensor:
        content = bytearray(gzip.decompress((folder / name).read_bytes()))
        return torch.frombuffer(content, dtype=torch.uint8, offset=header_size)

    images = read(f"{split}-images-idx3-ubyte.gz", 16).view(-1, 784)
    labels = read(f"{split}-labels-idx1-ubyte.gz", 8).long()
    chosen = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[:examples]
    return images[chosen] / 255, labels[chosen]


def mlp(data: tuple[Tensor, Tensor], steps: int = 0) -> nn.Module:
    """The 784-64-10 tanh network after `steps` of gradient descent at η = 0.05."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(784, 64), nn.Tanh(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(steps):
        descend(model, optimizer, data)
    return model


def descend(
    model: nn.Module, optimizer: torch.optim.Optimizer, data: tuple[Tensor, Tensor]
) -> None:
    LOSS(model(data[0]), data[1]).backward()
    optimizer.step()
    optimizer.zero_grad()


def resnet18(examples: int) -> tuple[nn.Module, tuple[Tensor, Tensor]]:
    """The CIFAR ResNet-18 in evaluation mode, with random images: only their size sets the cost."""
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=10)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return model.eval(), (torch.randn(examples, 3, 32, 32), torch.randint(10, (examples,)))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """CPU seconds, which other processes disturb less than they do wall time, and the result."""
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def interleaved(work: dict[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    """CPU seconds of each job, taken in turns so that drift affects all alike, after a warm-up."""
    seconds = [{name: timed(job)[0] for name, job in work.items()} for _ in range(rounds + 1)]
    return {name: [turn[name] for turn in seconds[1:]] for name in work}


def summary(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3g} ({min(seconds):.3g}–{max(seconds):.3g})"


def reset_peak_memory() -> float:
    """Start a new peak of resident memory (Linux), and return the megabytes now in use."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def peak_memory() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


def row(*cells: object) -> None:
    text = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))
