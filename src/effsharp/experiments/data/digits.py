"""The 8×8 digits of Alpaydin and Kaynak, which scikit-learn ships."""

from pydantic import Field

from effsharp.experiments.dataset import Dataset
from effsharp.experiments.specs.components import Data

IMAGES = 1797


class Settings(Data):
    """Pixels in [0, 1]. What a random training set leaves is halved for test and validation."""

    losses = ("cross_entropy",)
    samples: int = Field(gt=0, le=IMAGES - 2)

    def shape(self) -> tuple[int, int]:
        return 64, 10

    def load(self) -> Dataset:
        import torch
        from sklearn.datasets import load_digits

        x, y = map(torch.from_numpy, load_digits(return_X_y=True))
        order = torch.randperm(IMAGES)
        parts = order[: self.samples], *order[self.samples :].tensor_split(2)
        train, test, validation = ((x[part] / 16, y[part].long()) for part in parts)
        return Dataset(train, "scikit-learn's digits", test, validation=validation)
