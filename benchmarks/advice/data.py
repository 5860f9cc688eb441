"""The jobs' data: MNIST, CIFAR-10, and the text that comes with Python."""

import functools
import importlib
import inspect
import os
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.datasets import MNIST, utils

SYMBOLS = 96
_FOLDER = Path(os.environ.get("EFFSHARP_DATA", "data"))


@functools.cache
def mnist(side: int = 28) -> tuple[Tensor, Tensor]:
    """12,000 images, with pixels from 0 to 1."""
    with tempfile.TemporaryDirectory() as root:
        (raw := Path(root, "MNIST", "raw")).mkdir(parents=True)
        for archive in (_FOLDER / "MNIST" / "raw").glob("*.gz"):
            utils.extract_archive(archive, raw)
        data = MNIST(root)
    images = functional.adaptive_avg_pool2d(data.data[:12_000, None] / 255, side)
    return images, data.targets[:12_000]


@functools.cache
def cifar(side: int) -> tuple[Tensor, Tensor]:
    """8,000 images of `cifar10.npz`, standardised."""
    arrays = np.load(_FOLDER / "cifar10.npz")
    images = torch.from_numpy(arrays["x_train"][:8000]).permute(0, 3, 1, 2) / 255
    images = functional.adaptive_avg_pool2d(images, side).contiguous()
    return (images - images.mean()) / images.std(), torch.from_numpy(
        arrays["y_train"][:8000]
    ).long()


def manual() -> str:
    return " ".join(" ".join(topics.values()).split())


def source(module: str) -> str:
    return " ".join(inspect.getsource(importlib.import_module(module)).split())


def windows(codes: Tensor, length: int) -> Tensor:
    """That do not overlap, shuffled."""
    rows = codes[: len(codes) // length * length].view(-1, length)
    return rows[torch.randperm(len(rows))]


def characters(text: str, length: int) -> Tensor:
    return windows((torch.tensor(list(map(ord, text))) - 32).clamp(0, SYMBOLS - 1), length)


def labelled(classes: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Equally many rows of each class, shuffled."""
    count = min(map(len, classes))
    order = torch.randperm(count * len(classes))
    return torch.cat([rows[:count] for rows in classes])[order], order // count
