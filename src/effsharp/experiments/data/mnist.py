"""MNIST (LeCun, Cortes and Burges): a random training subset and the whole test set."""

from pathlib import Path
from tempfile import TemporaryDirectory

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
        import torch
        from torchvision.datasets import MNIST, utils

        folder = FILES.require()
        # Unpacked elsewhere, as the data folder may be shared or read-only.
        with TemporaryDirectory() as root:
            (raw := Path(root, FILES.subfolder)).mkdir(parents=True)
            for name in FILES.checksums:
                utils.extract_archive(folder / name, raw)
            train, test = MNIST(root), MNIST(root, train=False)
        order = torch.randperm(len(train))
        subset, tested = (
            order[self.split(train.targets[order], self.samples)[0]],
            self.kept(test.targets),
        )
        return self.finished(
            Dataset(
                train=(train.data[subset].flatten(1) / 255, train.targets[subset]),
                test=(test.data[tested].flatten(1) / 255, test.targets[tested]),
                source="MNIST",
            )
        )
