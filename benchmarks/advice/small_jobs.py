"""Jobs that train from a random start, in seconds."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.advice import data
from benchmarks.advice.job import Job, job, own_loss

ENTROPY, SQUARES = nn.CrossEntropyLoss(), nn.MSELoss()


def _mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = (
        part for a, b in itertools.pairwise(widths) for part in (nn.Linear(a, b), activation())
    )
    return nn.Sequential(nn.Flatten(), *list(layers)[:-1])


class _Transformer(nn.Module):
    def __init__(self, length: int, width: int, blocks: int, norm_first: bool) -> None:
        super().__init__()
        self.symbols = nn.Embedding(data.SYMBOLS, width)
        self.places = nn.Parameter(torch.zeros(length, width))
        options = {"dropout": 0.0, "batch_first": True, "norm_first": norm_first}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, **options) for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(width) if norm_first else nn.Identity()
        self.head = nn.Linear(width, data.SYMBOLS)

    def forward(self, codes: Tensor) -> Tensor:
        state = self.symbols(codes) + self.places
        for block in self.blocks:
            state = block(state, nn.Transformer.generate_square_subsequent_mask(codes.shape[1]))
        return self.head(self.norm(state)).mT


class _Recurrent(nn.Module):
    def __init__(self, first: nn.Module, core: nn.RNNBase, outputs: int, is_last: bool) -> None:
        super().__init__()
        self.first, self.core, self.is_last = first, core, is_last
        self.head = nn.Linear(core.hidden_size, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        states = self.core(self.first(inputs))[0]
        return self.head(states[:, -1]) if self.is_last else self.head(states).mT


def _next_characters(length: int) -> tuple[Tensor, Tensor]:
    rows = data.characters(data.manual(), length + 1)
    return rows[:, :-1], rows[:, 1:]


def _zipf(vocabulary: int, *shape: int) -> Tensor:
    odds = 1 / torch.arange(1.0, vocabulary + 1)
    return torch.multinomial(odds.expand(shape[0], -1), shape[1], replacement=True)


def mnist_mlp() -> Job:
    return job(_mlp(784, 128, 128, 10), ENTROPY, data.mnist(), batch_size=32, steps=400)


def friedman() -> Job:
    """Friedman's first regression, in its own units."""
    x = torch.rand(6000, 10)
    a, b, c, d, e = x.T[:5]
    y = 10 * (torch.pi * a * b).sin() + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + torch.randn(6000)
    model = _mlp(10, 64, 64, 1, activation=nn.Tanh)
    return job(model, SQUARES, (4 * x - 2, y[:, None]), batch_size=32, steps=600)


def rare_words() -> Job:
    """Bags of 12 of 1,000 words, most of which are rare."""
    x = torch.zeros(8000, 1000).scatter_(1, _zipf(1000, 8000, 12), 1)
    y = (x @ torch.randn(1000, 4) + torch.randn(8000, 4)).argmax(1)
    return job(_mlp(1000, 32, 4), ENTROPY, (x, y), batch_size=32, steps=500)


def batch_norm_cnn() -> Job:
    blocks = (
        nn.Sequential(nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
        for a, b in itertools.pairwise([3, 16, 32, 64])
    )
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(256, 10))
    return job(model, ENTROPY, data.cifar(16), batch_size=32, steps=300)


def pre_norm() -> Job:
    model = _Transformer(16, 48, 2, norm_first=True)
    return job(model, ENTROPY, _next_characters(16), batch_size=16, steps=300, held_out=500)


def clipped_lstm() -> Job:
    core = nn.LSTM(24, 64, batch_first=True)
    model = _Recurrent(nn.Embedding(data.SYMBOLS, 24), core, data.SYMBOLS, is_last=False)
    pairs = _next_characters(16)
    return job(model, ENTROPY, pairs, batch_size=16, steps=300, held_out=500, clip=0.25)


def long_summed() -> Job:
    loss_fn = nn.CrossEntropyLoss(reduction="sum")
    return job(_mlp(196, 64, 64, 10), loss_fn, data.mnist(14), batch_size=8, steps=3000)


def dice() -> Job:
    """The strokes of noisy digits, under a loss between 0 and 1."""

    def loss_fn(logits: Tensor, masks: Tensor) -> Tensor:
        p, axes = logits.sigmoid(), (1, 2, 3)
        return (1 - (2 * (p * masks).sum(axes) + 1) / ((p + masks).sum(axes) + 1)).mean()

    images = data.mnist(14)[0][:4000]
    hidden = nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()
    pairs = images + 0.3 * torch.randn_like(images), (images > 0.3).float()
    model = nn.Sequential(*hidden, nn.Conv2d(8, 1, 1))
    return job(model, loss_fn, pairs, batch_size=16, steps=200, held_out=500)


def raw_pixels() -> Job:
    """Inputs from 0 to 255."""
    images, labels = data.mnist(14)
    model = _mlp(196, 96, 96, 96, 10, activation=nn.GELU)
    return job(model, ENTROPY, (255 * images, labels), batch_size=64, steps=400)


def post_norm() -> Job:
    model = _Transformer(12, 32, 4, norm_first=False)
    return job(model, ENTROPY, _next_characters(12), batch_size=16, steps=300, held_out=500)


def clipped_gru() -> Job:
    """Digits, read row by row."""
    model = _Recurrent(nn.Flatten(1, 2), nn.GRU(14, 48, batch_first=True), 10, is_last=True)
    return job(model, ENTROPY, data.mnist(14), batch_size=32, steps=300, clip=1)


def long_likelihood() -> Job:
    """A mean and a variance, under a loss that becomes negative."""

    def loss_fn(output: Tensor, y: Tensor) -> Tensor:
        return functional.gaussian_nll_loss(output[:, 0], y, functional.softplus(output[:, 1]))

    x = torch.randn(8000, 4)
    noise = (0.05 + 0.1 * x[:, 3].abs()) * torch.randn(8000)
    y = 0.5 * ((2 * x[:, 0]).sin() + 0.5 * x[:, 1] * x[:, 2]) + noise
    model = _mlp(4, 48, 48, 2, activation=nn.SiLU)
    return job(model, loss_fn, (x, y), batch_size=32, steps=2000)


def rare_items() -> Job:
    """Ratings from 6 of 2,000 embedded items, most of which are rare."""
    items = _zipf(2000, 10_000, 6)
    y = torch.randn(2000)[items].sum(1, keepdim=True) / 2 + 0.3 * torch.randn(10_000, 1)
    model = nn.Sequential(nn.Embedding(2000, 8), *_mlp(48, 64, 1))
    return job(model, SQUARES, (items, y), batch_size=64, steps=600)


def error_rate() -> Job:
    """The chance of a wrong label, which lies between 0 and 1."""

    def loss_fn(logits: Tensor, labels: Tensor) -> Tensor:
        return 1 - logits.softmax(1).gather(1, labels[:, None]).mean()

    hidden = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Dropout(0.1), *_mlp(256, 10))
    return job(model, loss_fn, data.mnist(14), batch_size=32, steps=400)


def autoencoder() -> Job:
    images = data.mnist(14)[0].flatten(1)
    model = nn.Sequential(*_mlp(196, 96, 16, 96, 196), nn.Sigmoid())
    return job(model, SQUARES, (images, images), batch_size=64, steps=500)


def layer_norm_mlp() -> Job:
    blocks = (
        nn.Sequential(nn.Linear(a, b), nn.LayerNorm(b), nn.GELU(), nn.Dropout(0.1))
        for a, b in itertools.pairwise([192, 96, 96])
    )
    model = nn.Sequential(nn.Flatten(), *blocks, nn.Linear(96, 10))
    loss_fn = nn.CrossEntropyLoss(label_smoothing=0.1)
    return job(model, loss_fn, data.cifar(8), batch_size=64, steps=400)


class _Residual(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


def denoiser() -> Job:
    """A residual network, under the absolute error."""
    images = data.mnist(10)[0][:4000]
    blocks = (
        _Residual(nn.GroupNorm(2, 8), nn.SiLU(), nn.Conv2d(8, 8, 3, padding=1)) for _ in range(2)
    )
    model = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), *blocks, nn.Conv2d(8, 1, 1))
    pairs = images + 0.2 * torch.randn_like(images), images
    return job(model, nn.L1Loss(), pairs, batch_size=16, steps=250, held_out=500)


class _Towers(nn.Module):
    """Gives the loss of matching the upper halves of a batch's images with the lower ones."""

    def __init__(self) -> None:
        super().__init__()
        self.upper, self.lower = _mlp(98, 64, 16), _mlp(98, 64, 16)

    def forward(self, images: Tensor) -> Tensor:
        towers = self.upper(images[:, :, :7]), self.lower(images[:, :, 7:])
        a, b = (functional.normalize(each).view(-1, 32, 16) for each in towers)
        return -(10 * a @ b.mT).log_softmax(2).diagonal(dim1=1, dim2=2).mean()


def contrastive() -> Job:
    options: Any = {"batch_size": 32, "steps": 400, "held_out": 992, "constant": math.log(32)}
    return job(_Towers(), own_loss, data.mnist(14), **options)


def counts() -> Job:
    """Poisson's regression, under a loss that becomes negative."""
    x = torch.randn(8000, 8)
    y = torch.poisson((1.5 + x[:, 0].tanh() + 0.5 * (x[:, 1] * x[:, 2]).tanh()).exp())
    model = _mlp(8, 48, 48, 1, activation=nn.ELU)
    return job(model, nn.PoissonNLLLoss(), (x, y[:, None]), batch_size=32, steps=500)


def rare_tags() -> Job:
    """Eight labels at once, from a bag of 8 of 1,500 words."""
    words = _zipf(1500, 10_000, 8)
    y = (torch.randn(1500, 8)[words].sum(1) + torch.randn(10_000, 8) > 2).float()
    model = nn.Sequential(nn.EmbeddingBag(1500, 16), *_mlp(16, 32, 8))
    return job(model, nn.BCEWithLogitsLoss(), (words, y), batch_size=64, steps=600)


def long_cosine() -> Job:
    """The lower half of a digit from the upper one, under a loss between −1 and 1."""

    def loss_fn(output: Tensor, target: Tensor) -> Tensor:
        return -functional.cosine_similarity(output + 1e-3, target).mean()

    upper, lower = (data.mnist(14)[0].flatten(1) - 0.13).chunk(2, dim=1)
    return job(_mlp(98, 64, 64, 98), loss_fn, (upper, lower), batch_size=16, steps=2000)


def forecast() -> Job:
    """The next value of a noisy wave, by a plain recurrent network under Huber's loss."""
    phases = 6 * torch.rand(6000, 1) + (0.3 + torch.rand(6000, 1)) * torch.arange(13)
    waves = phases.sin() + 0.1 * torch.randn(6000, 13)
    model = _Recurrent(nn.Identity(), nn.RNN(1, 32, batch_first=True), 1, is_last=True)
    pairs = waves[:, :-1, None], waves[:, -1:]
    return job(model, nn.HuberLoss(), pairs, batch_size=32, steps=400)


class _Factors(nn.Module):
    def __init__(self, count: int, rank: int) -> None:
        super().__init__()
        self.rows, self.columns = (nn.Parameter(0.1 * torch.randn(count, rank)) for _ in range(2))

    def forward(self, places: Tensor) -> Tensor:
        return (self.rows[places[:, 0]] * self.columns[places[:, 1]]).sum(1)


def completion() -> Job:
    """A matrix of rank 3 from noisy entries. Its small factors start near a saddle."""
    places = torch.randint(100, (7000, 2))
    y = 100 * _Factors(100, 3)(places).detach() + 0.3 * torch.randn(7000)
    return job(_Factors(100, 6), SQUARES, (places, y), batch_size=64, steps=1000)


def transfer() -> Job:
    """A checkpoint that has learnt the digits 0 to 4 goes on with 5 to 9."""
    (images, labels), model = data.mnist(14), _mlp(196, 64, 64, 5, activation=nn.Softsign)
    is_low = labels < 5
    first = job(model, ENTROPY, (images[is_low], labels[is_low]), batch_size=32, steps=200)
    list(first.run(first.optimizer("adamw", 0.01)))
    return job(model, ENTROPY, (images[~is_low], labels[~is_low] - 5), batch_size=16, steps=200)


def parity() -> Job:
    """Of 3 bits among 12. The loss stays level before it falls."""
    bits = torch.randint(2, (8000, 12))
    pairs = 2.0 * bits - 1, (bits[:, :3].sum(1) + (torch.rand(8000) < 0.05)) % 2
    return job(_mlp(12, 64, 2), ENTROPY, pairs, batch_size=32, steps=600)


def few_examples() -> Job:
    """40 epochs of 400 images, which it overfits."""
    images, labels = data.mnist(14)
    pairs = images[:1400], labels[:1400]
    return job(_mlp(196, 128, 10), ENTROPY, pairs, batch_size=32, steps=500)


def rms_norm_mlp() -> Job:
    blocks = (
        nn.Sequential(nn.Linear(a, b, bias=False), nn.RMSNorm(b), nn.ReLU())
        for a, b in itertools.pairwise([100, 64, 64, 64])
    )
    model = nn.Sequential(nn.Flatten(), *blocks, nn.Linear(64, 10))
    return job(model, ENTROPY, data.mnist(10), batch_size=32, steps=400)


def deep_tanh() -> Job:
    """Six layers, whose gradients start small."""
    model = _mlp(100, *[32] * 5, 10, activation=nn.Tanh)
    return job(model, ENTROPY, data.mnist(10), batch_size=16, steps=800)


def quantiles() -> Job:
    """Three quantiles of a skewed target, under the pinball loss."""
    levels, x = torch.tensor([0.1, 0.5, 0.9]), torch.randn(8000, 6)

    def loss_fn(output: Tensor, y: Tensor) -> Tensor:
        return torch.maximum(levels * (y - output), (levels - 1) * (y - output)).mean()

    y = 3 * x[:, 0].abs() + x[:, 1] * x[:, 2] + 0.5 * (0.7 * torch.randn(8000)).exp()
    return job(_mlp(6, 64, 64, 3), loss_fn, (x, y[:, None]), batch_size=64, steps=700)


def group_norm_cnn() -> Job:
    blocks = (
        nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.GroupNorm(4, b), nn.SiLU())
        for a, b in itertools.pairwise([1, 16, 32])
    )
    model = nn.Sequential(*blocks, *_mlp(288, 10))
    return job(model, ENTROPY, data.mnist(12), batch_size=16, steps=300)


def character_mlp() -> Job:
    """The next character, from the four before it."""
    rows = data.characters(data.manual(), 5)[:20_000]
    model = nn.Sequential(nn.Embedding(data.SYMBOLS, 12), *_mlp(48, 96, data.SYMBOLS))
    return job(model, ENTROPY, (rows[:, :-1], rows[:, -1]), batch_size=32, steps=1000)


def focal() -> Job:
    """Whether a digit is an 8, under the focal loss."""

    def loss_fn(logits: Tensor, y: Tensor) -> Tensor:
        entropy = functional.binary_cross_entropy_with_logits(logits, y, reduction="none")
        return ((1 - (-entropy).exp()) ** 2 * entropy).mean()

    images, labels = data.mnist(14)
    pairs = images, (labels[:, None] == 8).float()
    return job(_mlp(196, 64, 32, 1), loss_fn, pairs, batch_size=64, steps=400)


def distillation() -> Job:
    """The soft labels of a random teacher."""
    x = torch.randn(10_000, 20)
    y = (25 * _mlp(20, 16, 8, activation=nn.Tanh)(x).detach()).softmax(1)
    model = _mlp(20, 64, 64, 8, activation=nn.Mish)
    return job(model, ENTROPY, (x, y), batch_size=32, steps=250, clip=5)


def residual_mlp() -> Job:
    blocks = (_Residual(*_mlp(48, 48, 48, activation=nn.LeakyReLU)) for _ in range(4))
    model = nn.Sequential(*_mlp(108, 48), *blocks, nn.Linear(48, 10))
    return job(model, ENTROPY, data.cifar(6), batch_size=32, steps=500)


def sums() -> Job:
    """The sum of the marked values in a sequence of ten."""
    values, marks = torch.rand(6000, 10), (torch.rand(6000, 10) < 0.3).float()
    model = _Recurrent(nn.Identity(), nn.LSTM(2, 24, batch_first=True), 1, is_last=True)
    pairs = torch.stack([values, marks], 2), (values * marks).sum(1, keepdim=True)
    return job(model, SQUARES, pairs, batch_size=32, steps=400, clip=1)


def inpainting() -> Job:
    """The odd rows of a picture from the even ones."""
    pictures = data.cifar(8)[0]
    pairs = pictures[:, :, ::2], pictures[:, :, 1::2].flatten(1)
    return job(_mlp(96, 128, 96), nn.SmoothL1Loss(), pairs, batch_size=16, steps=600)
