"""MNIST (LeCun, Cortes and Burges): a random training subset and the whole test set."""

from __future__ import annotations

import gzip
from typing import TYPE_CHECKING

from pydantic import Field

from effsharp.experiments.components import Data
from effsharp.experiments.storage import DataFiles

if TYPE_CHECKING:
    from torch import Tensor

    from effsharp.experiments.dataset import Dataset

FILES = DataFiles(
    title="MNIST",
    subfolder="MNIST/raw",
    checksums={
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    },
)
PIXELS = 28 * 28


class Settings(Data):
    """Flattened pixels divided by 255, not standardised."""

    losses = ("cross_entropy",)
    samples: int = Field(gt=0, le=60_000)

    def files(self) -> DataFiles:
        return FILES

    def shape(self) -> tuple[int, int]:
        return PIXELS, 10

    def load(self) -> Dataset:
        import torch

        from effsharp.experiments.dataset import Dataset

        folder = FILES.require()

        def read(name: str, header_bytes: int) -> Tensor:
            content = bytearray(gzip.decompress((folder / name).read_bytes()))
            return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)

        def split(prefix: str) -> tuple[Tensor, Tensor]:
            images = read(f"{prefix}-images-idx3-ubyte.gz", 16).view(-1, PIXELS)
            return images, read(f"{prefix}-labels-idx1-ubyte.gz", 8).long()

        (images, labels), (test_images, test_labels) = split("train"), split("t10k")
        subset = torch.randperm(len(images))[: self.samples]
        return Dataset(
            train=(images[subset] / 255, labels[subset]),
            test=(test_images / 255, test_labels),
            source="MNIST",
        )
