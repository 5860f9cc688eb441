"""MNIST (LeCun, Cortes and Burges): a random training subset and the whole test set."""

import gzip
import math
from typing import Any

from pydantic import Field

from effsharp.experiments.data._images import LabelledImages
from effsharp.experiments.dataset import Dataset
from effsharp.experiments.specs.data_files import DataFiles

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


class Settings(LabelledImages):
    """Flattened pixels divided by 255."""

    image_shape = (1, 28, 28)
    samples: int = Field(gt=0, le=60_000)

    def files(self) -> DataFiles:
        return FILES

    def load(self) -> Dataset:
        import numpy as np
        import torch

        folder = FILES.require()

        def read(name: str, header: int) -> Any:
            # In memory: torchvision would unpack to disk and read that, in twice the time.
            content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
            return np.frombuffer(content, np.uint8, offset=header)

        def labels(split: str) -> torch.Tensor:
            return torch.tensor(read(f"{split}-labels-idx1", 8), dtype=torch.int64)

        def pixels(split: str, rows: torch.Tensor) -> torch.Tensor:
            images = read(f"{split}-images-idx3", 16).reshape(-1, math.prod(self.image_shape))
            return torch.from_numpy(images[rows.numpy()]) / 255

        train, test = labels("train"), labels("t10k")
        order = torch.randperm(len(train))
        subset, tested = order[self.split(train[order], self.samples)[0]], self.kept(test)
        return self.finished(
            Dataset(
                train=(pixels("train", subset), train[subset]),
                test=(pixels("t10k", tested), test[tested]),
                source="MNIST",
            )
        )
