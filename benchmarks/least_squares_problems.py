"""Residuals of Moré, Garbow and Hillstrom, "Testing unconstrained optimization software" (1981).

Each has its number in that paper, its start, and the sums of squares at the minima that it lists.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, cat, exp, stack

Residuals = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Problem:
    number: int
    residuals: Residuals
    start: list[float]
    minima: tuple[float, ...]


PROBLEMS: dict[str, Problem] = {}


def problem(number: int, start: list[float], *minima: float) -> Callable[[Residuals], None]:
    def add(residuals: Residuals) -> None:
        PROBLEMS[residuals.__name__] = Problem(number, residuals, start, minima or (0.0,))

    return add


def up_to(count: int) -> Tensor:
    return torch.arange(1, count + 1, dtype=torch.float64)


def numbers(text: str, unit: float = 1) -> Tensor:
    return unit * torch.tensor(list(map(float, text.split())), dtype=torch.float64)


def neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
    padded = torch.nn.functional.pad(x, (1, 1))
    return padded[:-2], padded[2:]


@problem(1, [-1.2, 1])
def rosenbrock(x: Tensor) -> Tensor:
    return stack([10 * (x[1] - x[0] ** 2), 1 - x[0]])


@problem(2, [0.5, -2], 0, 48.9842)
def freudenstein_roth(x: Tensor) -> Tensor:
    a, b = x
    return stack([a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b])


@problem(3, [0, 1])
def powell_badly_scaled(x: Tensor) -> Tensor:
    return stack([1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001])


@problem(4, [1, 1])
def brown_badly_scaled(x: Tensor) -> Tensor:
    return stack([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


@problem(5, [1, 1])
def beale(x: Tensor) -> Tensor:
    return numbers("1.5 2.25 2.625") - x[0] * (1 - stack([x[1], x[1] ** 2, x[1] ** 3]))


@problem(6, [0.3, 0.4], 124.362)
def jennrich_sampson(x: Tensor) -> Tensor:
    return 2 + 2 * (i := up_to(10)) - exp(i * x[0]) - exp(i * x[1])


@problem(7, [-1, 0, 0])
def helical_valley(x: Tensor) -> Tensor:
    turn = torch.atan(x[1] / x[0]) / (2 * math.pi) + 0.5 * (x[0] < 0)
    return stack([10 * (x[2] - 10 * turn), 10 * (x[:2].norm() - 1), x[2]])


@problem(8, [1, 1, 1], 8.21487e-3)
def bard(x: Tensor) -> Tensor:
    y, u = numbers("14 18 22 25 29 32 35 39 37 58 73 96 134 210 439", 0.01), up_to(15)
    return y - x[0] - u / ((16 - u) * x[1] + torch.minimum(u, 16 - u) * x[2])


@problem(9, [0.4, 1, 0], 1.12793e-8)
def gaussian(x: Tensor) -> Tensor:
    half = numbers("9 44 175 540 1295 2420 3521 3989", 1e-4)
    t = (8 - up_to(15)) / 2
    return x[0] * exp(-x[1] * (t - x[2]) ** 2 / 2) - cat([half, half[:-1].flip(0)])


@problem(10, [0.02, 4000, 250], 87.9458)
def meyer(x: Tensor) -> Tensor:
    y = "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
    return x[0] * exp(x[1] / (45 + 5 * up_to(16) + x[2])) - numbers(y)


@problem(11, [5, 2.5, 0.15])
def gulf(x: Tensor) -> Tensor:
    y = 25 + (-50 * (t := up_to(99) / 100).log()) ** (2 / 3)
    return exp(-((y - x[1]).abs() ** x[2]) / x[0]) - t


@problem(12, [0, 10, 20])
def box(x: Tensor) -> Tensor:
    t = up_to(10) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


@problem(13, [3, -1, 0, 1])
def powell_singular(x: Tensor) -> Tensor:
    a, b, c, d = x
    return stack([a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2])


@problem(14, [-3, -1, -3, -1])
def wood(x: Tensor) -> Tensor:
    a, b, c, d = x
    valleys = [10 * (b - a**2), 1 - a, 90**0.5 * (d - c**2), 1 - c]
    return stack([*valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5])


@problem(15, [0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(x: Tensor) -> Tensor:
    y = numbers("1957 1947 1735 1600 844 627 456 342 323 235 246", 1e-4)
    u = numbers("4 2 1 0.5 0.25 0.167 0.125 0.1 0.0833 0.0714 0.0625")
    return y - x[0] * (u**2 + u * x[1]) / (u**2 + u * x[2] + x[3])


@problem(16, [25, 5, -5, -1], 85822.2)
def brown_dennis(x: Tensor) -> Tensor:
    t = up_to(20) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * t.sin() - t.cos()) ** 2


@problem(17, [0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne(x: Tensor) -> Tensor:
    y = "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 "
    y += "478 467 457 448 438 431 424 420 414 411 406"
    t = 10 * (up_to(33) - 1)
    return numbers(y, 1e-3) - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


@problem(18, [1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs(x: Tensor) -> Tensor:
    t = up_to(13) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


@problem(20, [0] * 9, 1.39976e-6)
def watson(x: Tensor) -> Tensor:
    powers = (up_to(29) / 29)[:, None] ** (up_to(9) - 1)
    fitted = powers[:, :-1] @ (up_to(8) * x[1:]) - (powers @ x) ** 2 - 1
    return cat([fitted, stack([x[0], x[1] - x[0] ** 2 - 1])])


@problem(23, up_to(10).tolist(), 7.08765e-5)
def penalty_1(x: Tensor) -> Tensor:
    return cat([1e-5**0.5 * (x - 1), (x @ x - 0.25)[None]])


@problem(24, [0.5] * 10, 2.93660e-4)
def penalty_2(x: Tensor) -> Tensor:
    i, e = up_to(10), exp(x / 10)
    small = cat([e[1:] + e[:-1] - exp(i[1:] / 10) - exp(i[:-1] / 10), e[1:] - math.exp(-0.1)])
    return cat([x[:1] - 0.2, 1e-5**0.5 * small, ((11 - i) @ x**2 - 1)[None]])


@problem(25, (1 - up_to(10) / 10).tolist())
def variably_dimensioned(x: Tensor) -> Tensor:
    total = up_to(10) @ (x - 1)
    return cat([x - 1, stack([total, total**2])])


@problem(26, [0.1] * 10, 0, 2.79506e-5)
def trigonometric(x: Tensor) -> Tensor:
    return 10 - x.cos().sum() + up_to(10) * (1 - x.cos()) - x.sin()


@problem(27, [0.5] * 10, 0, 1)
def brown_almost_linear(x: Tensor) -> Tensor:
    return cat([x[:-1] + x.sum() - 11, (x.prod() - 1)[None]])


@problem(28, (up_to(10) / 11 * (up_to(10) / 11 - 1)).tolist())
def boundary_value(x: Tensor) -> Tensor:
    return 2 * x - sum(neighbours(x)) + (x + up_to(10) / 11 + 1) ** 3 / 242


@problem(30, [-1] * 10)
def broyden_tridiagonal(x: Tensor) -> Tensor:
    before, after = neighbours(x)
    return (3 - 2 * x) * x - before - 2 * after + 1
