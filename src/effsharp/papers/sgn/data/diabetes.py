"""The diabetes data of Efron, Hastie, Johnstone and Tibshirani, which scikit-learn ships."""

from pydantic import Field, PositiveFloat

from effsharp.experiments.dataset import Dataset
from effsharp.experiments.specs.components import Data

PATIENTS, FEATURES = 442, 10


class Settings(Data):
    """A random split, whose remainder is halved into a test and a validation set.

    By the training set's statistics, the inputs are standardised, given a constant feature and
    scaled into the unit ball. The targets are centred and divided by `target_scale`.
    """

    samples: int = Field(gt=FEATURES, le=PATIENTS - 2)
    target_scale: PositiveFloat

    def shape(self) -> tuple[int, int]:
        return FEATURES + 1, 1

    def load(self) -> Dataset:
        import torch
        from sklearn.datasets import load_diabetes

        x, y = map(torch.from_numpy, load_diabetes(return_X_y=True))
        train, rest = torch.randperm(PATIENTS).tensor_split([self.samples])
        x = (x - x[train].mean(0)) / x[train].std(0)
        x = torch.cat([x, torch.ones_like(x[:, :1])], dim=1)
        x /= x[train].norm(dim=1).max()
        y = (y[:, None] - y[train].mean()) / self.target_scale
        test, validation = ((x[part], y[part]) for part in rest.tensor_split(2))
        return Dataset((x[train], y[train]), "diabetes", test, validation=validation)
