"""The problems and optimizers on which `stability.py` judges the monitor's advice."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pydoc_data.topics import topics

import pytorch_optimizer
import torch
from peers_setup import mnist
from torch import Tensor, nn, optim
from torch.nn import functional

EXAMPLES, CONTEXT, SYMBOLS = 6000, 16, 96
Problem = tuple[nn.Module, nn.Module, tuple[Tensor, Tensor]]


def digits(one_hot: bool = False) -> tuple[Tensor, Tensor]:
    """MNIST at 14 × 14, standardised."""
    x, y = mnist(EXAMPLES)
    x = functional.avg_pool2d(x.view(-1, 1, 28, 28), 2)
    return (x - x.mean()) / x.std(), functional.one_hot(y).float() if one_hot else y


def characters() -> tuple[Tensor, Tensor]:
    """Windows of Python's own manual, and the characters that follow."""
    text = " ".join(" ".join(topics.values()).split())[: EXAMPLES * (CONTEXT + 1)]
    codes = (torch.tensor(list(map(ord, text))) - 32).clamp(0, SYMBOLS - 1).view(EXAMPLES, -1)
    codes = codes[torch.randperm(EXAMPLES)]
    return codes[:, :-1], codes[:, 1:]


def mlp(activation: type[nn.Module], width: int = 64) -> nn.Module:
    hidden = nn.Linear(196, width), activation(), nn.Linear(width, width), activation()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, 10))


def batch_norm_network(*widths: int) -> nn.Module:
    blocks = (
        nn.Sequential(nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in itertools.pairwise([1, *widths])
    )
    side = {2: 4, 3: 2}[len(widths)]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(widths[-1] * side**2, 10))


class LanguageModel(nn.Module):
    """With `blocks` causal transformer blocks, or else a GRU."""

    def __init__(self, blocks: int, width: int = 32) -> None:
        super().__init__()
        self.symbols, self.head = nn.Embedding(SYMBOLS, width), nn.Linear(width, SYMBOLS)
        self.places = nn.Parameter(torch.zeros(CONTEXT, width))
        options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, **options) for _ in range(blocks)
        )
        self.recurrence = None if blocks else nn.GRU(width, width, batch_first=True)

    def forward(self, codes: Tensor) -> Tensor:
        state = self.symbols(codes) + self.places
        for block in self.blocks:
            state = block(state, nn.Transformer.generate_square_subsequent_mask(CONTEXT))
        return self.head(self.recurrence(state)[0] if self.recurrence else state).mT


def rare_feature() -> Problem:
    """Least squares on 20 inputs of unit variance, one of which is present in 4 of 2,000 rows."""
    x = torch.randn(2000, 20)
    x[:, 0] = (torch.arange(2000) % 500 == 0) * 500**0.5
    y = x @ torch.randn(20, 1) / 4 + 0.1 * torch.randn(2000, 1)
    return nn.Linear(20, 1, bias=False), nn.MSELoss(), (x, y)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "GELU MLP, squared error": lambda: (mlp(nn.GELU), nn.MSELoss(), digits(one_hot=True)),
    "ReLU MLP": lambda: (mlp(nn.ReLU), nn.CrossEntropyLoss(), digits()),
    "batch-norm CNN": lambda: (batch_norm_network(8, 16), nn.CrossEntropyLoss(), digits()),
    "transformer": lambda: (LanguageModel(1), nn.CrossEntropyLoss(), characters()),
    "tanh MLP, smoothed": lambda: (
        mlp(nn.Tanh, 96),
        nn.CrossEntropyLoss(label_smoothing=0.1),
        digits(),
    ),
    "deeper batch-norm CNN, squared error": lambda: (
        batch_norm_network(8, 16, 32),
        nn.MSELoss(),
        digits(one_hot=True),
    ),
    "two-block transformer": lambda: (LanguageModel(2), nn.CrossEntropyLoss(), characters()),
    "GRU": lambda: (LanguageModel(0), nn.CrossEntropyLoss(), characters()),
    "rare feature": rare_feature,
}
OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "SGD": partial(optim.SGD, lr=0.03),
    "slow SGD": partial(optim.SGD, lr=0.005),
    "momentum": partial(optim.SGD, lr=0.005, momentum=0.9),
    "Nesterov": partial(optim.SGD, lr=0.005, momentum=0.9, nesterov=True, weight_decay=5e-4),
    "AdamW": partial(optim.AdamW, lr=1e-3),
    "NAdam": partial(optim.NAdam, lr=1e-3),
    "RMSprop": partial(optim.RMSprop, lr=5e-4),
    "schedule-free": partial(pytorch_optimizer.ScheduleFreeAdamW, lr=3e-3),
    "SOAP": partial(pytorch_optimizer.SOAP, lr=1e-3),
}


@dataclass(frozen=True)
class Setting:
    problem: str
    optimizer: str
    batch_size: int
    clip: float | None = None


NAMES = list(PROBLEMS)
# The rule was settled on the first set, and frozen before the second was run.
SETS = {
    "development": [
        *itertools.starmap(
            Setting, itertools.product(NAMES[:4], ["SGD", "momentum", "AdamW"], [8, 64])
        ),
        Setting(NAMES[0], "schedule-free", 16),
        Setting(NAMES[1], "schedule-free", 16),
        Setting(NAMES[1], "SOAP", 32),
        Setting(NAMES[2], "momentum", 16, clip=1.0),
    ],
    "held_out": [
        *(
            Setting(name, optimizer, size)
            for name in NAMES[4:8]
            for optimizer, size in [("Nesterov", 4), ("RMSprop", 32), ("NAdam", 128)]
        ),
        Setting(NAMES[4], "SOAP", 16),
        Setting(NAMES[5], "schedule-free", 32),
        Setting(NAMES[6], "AdamW", 16, clip=0.5),
        Setting(NAMES[7], "SGD", 256),
    ],
    "rare": [
        *(Setting("rare feature", "slow SGD", size) for size in (8, 32, 128)),
        *(Setting("rare feature", "AdamW", size) for size in (8, 32, 128)),
    ],
}
