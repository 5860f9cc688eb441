"""The problems of `gauss_newton.py`. The sinc and MNIST ones are those of the peer's examples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import torch
from peers_setup import mnist
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Problem:
    model: nn.Module
    loss_fn: Callable[[Tensor, Tensor], Tensor]
    x: Tensor
    y: Tensor
    batch_size: int
    seconds: float
    error: Callable[[], float]
    """The mean squared distance from the noise-free target, or the share of wrong test labels."""

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        while self.batch_size >= len(self.x):
            yield self.x, self.y
        while True:
            for rows in torch.randperm(len(self.x)).split(self.batch_size):
                yield self.x[rows], self.y[rows]


def tanh_network(*widths: int) -> nn.Module:
    layers = [nn.Linear(a, b) for a, b in pairwise(widths)]
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.Tanh())][:-1])


def regression(
    model: nn.Module, x: Tensor, target: Callable, noise: float, test: Tensor
) -> Problem:
    y = target(x) + noise * torch.randn_like(target(x))

    def error() -> float:
        return functional.mse_loss(model(test), target(test)).item()

    return Problem(model, nn.MSELoss(), x, y, 1000, 5, error)


def sinc(noise: float) -> Problem:
    x, test = (torch.linspace(-1, 1, count)[:, None] for count in (20_000, 2001))
    return regression(tanh_network(1, 20, 1), x, lambda x: torch.sinc(10 * x), noise, test)


def three_outputs() -> Problem:
    def target(x: Tensor) -> Tensor:
        a, b = x.T
        return torch.stack([(3 * a).sin() * (2 * b).cos(), (-4 * (a**2 + b**2)).exp(), a * b], 1)

    x, test = (2 * torch.rand(count, 2) - 1 for count in (20_000, 2000))
    return regression(tanh_network(2, 32, 3), x, target, 0.1, test)


@cache
def images(split: str, count: int) -> tuple[Tensor, Tensor]:
    x, y = mnist(count, split)
    return x.view(-1, 1, 28, 28), y


def digits(batch_size: int) -> Problem:
    shapes = [(1, 8, 4, 2), (8, 4, 4, 2), *[(4, 4, 2, 1)] * 3]
    layers = [part for shape in shapes for part in (nn.Conv2d(*shape), nn.ELU())]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 10))
    test, labels = images("t10k", 10_000)

    def error() -> float:
        return (model(test).argmax(1) != labels).float().mean().item()

    return Problem(model, nn.CrossEntropyLoss(), *images("train", 60_000), batch_size, 60, error)


class Poisson(nn.Module):
    """−Δu inside the unit square, and u itself on its edges."""

    def __init__(self) -> None:
        super().__init__()
        self.u = tanh_network(2, 24, 24, 1).double()
        self.is_functional = False

    def forward(self, x: Tensor) -> Tensor:
        is_inside = ((x > 0) & (x < 1)).all(1, keepdim=True)
        if self.is_functional:  # the peer maps the model over the examples, so autograd is barred
            hessians = torch.vmap(torch.func.hessian(lambda point: self.u(point)[0]))(x)
            return torch.where(is_inside, -(hessians[:, 0, :1] + hessians[:, 1, 1:]), self.u(x))
        u = self.u(x := x.detach().requires_grad_())
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        second = [torch.autograd.grad(s.sum(), x, create_graph=True)[0] for s in slope.T]
        return torch.where(is_inside, -(second[0][:, :1] + second[1][:, 1:]), u)


def poisson() -> Problem:
    def solution(x: Tensor) -> Tensor:
        return (math.pi * x).sin().prod(1, keepdim=True)

    model, x = Poisson(), torch.rand(1000, 2, dtype=torch.float64)
    for edge, rows in enumerate(x[:200].chunk(4)):
        rows[:, edge % 2] = edge // 2
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 51, dtype=torch.float64)] * 2)

    def error() -> float:
        return functional.mse_loss(model.u(grid), solution(grid)).item()

    return Problem(model, nn.MSELoss(), x, 2 * math.pi**2 * solution(x), len(x), 60, error)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "sinc": partial(sinc, 0.0),
    "noisy_sinc": partial(sinc, 0.1),
    "three_outputs": three_outputs,
    "mnist": partial(digits, 5000),
    "mnist_small_batches": partial(digits, 1000),
    "poisson": poisson,
}
