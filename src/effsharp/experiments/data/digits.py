"""The 8×8 digits of Alpaydin and Kaynak, which scikit-learn ships."""

from pydantic import Field

from effsharp.experiments.data._images import LabelledImages
from effsharp.experiments.dataset import Dataset

IMAGES = 1797


class Settings(LabelledImages):
    """Pixels in [0, 1]. What a random training set leaves is halved for test and validation."""

    image_shape = (1, 8, 8)
    samples: int = Field(gt=0, le=IMAGES - 2)

    def load(self) -> Dataset:
        import torch
        from sklearn.datasets import load_digits

        x, y = map(torch.from_numpy, load_digits(return_X_y=True))
        order = torch.randperm(IMAGES)
        chosen, rest = self.split(y[order], self.samples)
        parts = order[chosen], *order[rest].tensor_split(2)
        train, test, validation = ((x[part] / 16, y[part].long()) for part in parts)
        return self.finished(Dataset(train, "scikit-learn's digits", test, validation=validation))
