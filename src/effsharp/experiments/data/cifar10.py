"""CIFAR-10 (Krizhevsky, 2009), standardised, with random crops and flips in training batches."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from effsharp.errors import InputError
from effsharp.experiments.data import _cifar_files
from effsharp.experiments.data._images import LabelledImages
from effsharp.experiments.dataset import Dataset, Examples, channel_moments
from effsharp.experiments.specs.components import Component
from effsharp.experiments.specs.data_files import DataFiles

if TYPE_CHECKING:
    from torch import Tensor

MEAN, SD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)
TRAINING_IMAGES = 50_000
PADDING = 4


class Settings(LabelledImages):
    """The first `samples` training images, evaluated on the first `test_samples` test images."""

    is_images, image_shape = True, (3, 32, 32)
    samples: int = Field(gt=0, le=TRAINING_IMAGES)
    test_samples: int = Field(default=10_000, gt=0, le=10_000)
    validation: bool = False
    """Evaluate on the last `test_samples` training images instead, and leave the test set out."""
    augment: bool = True
    source: str = Field(default="auto", pattern=r"^(auto|official|npz-[0-9a-f]{12})$")
    """`auto` becomes the source at hand when the run is planned, and that enters its hash."""

    @model_validator(mode="after")
    def _sets_are_apart(self) -> Self:
        if self.validation and self.samples + self.test_samples > TRAINING_IMAGES:
            raise ValueError(
                f"with validation, samples + test_samples is at most {TRAINING_IMAGES}"
            )
        return self

    def pinned(self) -> Self:
        if self.source != "auto":
            return self
        return self.model_copy(update={"source": _cifar_files.source_at_hand()})

    def identity(self) -> dict[str, Any]:
        # `source` stands for the checksums, which differ between packed and unpacked files.
        return Component.identity(self)

    def files(self) -> DataFiles | None:
        return _cifar_files.official_files() if self.source == _cifar_files.OFFICIAL else None

    def load(self) -> Dataset:
        import torch

        from effsharp.experiments.data._augmentation import CropAndFlip

        source = self.pinned().source
        official = source == _cifar_files.OFFICIAL
        train, test, origin = (
            _cifar_files.read_official() if official else _cifar_files.read_copy(source)
        )
        needed = self.samples + self.validation * self.test_samples
        if (
            len(train[0]) < needed
            or len((train if self.validation else test)[0]) < self.test_samples
        ):
            raise InputError(f"{origin} has fewer images than samples and test_samples ask for.")
        chosen, rest = self.split(torch.from_numpy(train[1]), self.samples)
        if self.validation:
            test, tested = train, rest[-self.test_samples :]
        else:
            tested = self.kept(torch.from_numpy(test[1]))[: self.test_samples]
        dataset = Dataset(_standardised(train, chosen), origin, _standardised(test, tested))
        if self.augment:
            black = tuple(-mean / sd for mean, sd in zip(MEAN, SD, strict=True))
            if self.standardize:
                mean, sd = channel_moments(dataset.train[0])
                black = tuple(((torch.tensor(black) - mean.flatten()) / sd.flatten()).tolist())
            dataset = replace(dataset, augmentation=CropAndFlip(PADDING, black))
        return self.finished(dataset)


def _standardised(split: _cifar_files.Split, rows: Tensor) -> Examples:
    import torch

    images, labels = (torch.from_numpy(array[rows.numpy()]) for array in split)
    mean, sd = torch.tensor([MEAN, SD])[:, :, None, None]
    return images.contiguous().float().div_(255).sub_(mean).div_(sd), labels.long()
