"""How effsharp's cost grows with training steps, data and parameters."""

import functools
import statistics
import warnings
from pydoc_data.topics import topics
from typing import Any

import torch
from peers_setup import (
    LOSS,
    descend,
    header,
    interleaved,
    mlp,
    mnist,
    peak_memory,
    reset_peak_memory,
    resnet18,
    row,
    summary,
    timed,
)
from torch import nn

import effsharp


def monitor() -> None:
    """A monitor at every step of gradient descent on the MLP, against cold starts."""
    data = mnist(2000)
    model = mlp(data)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    watched = effsharp.Monitor(model, LOSS, data, optimizer, every=1, tol=1e-3)
    cold = []
    for step in range(200):
        cold.append(effsharp.sharpness(model, LOSS, data, tol=1e-3, seed=step))
        descend(model, optimizer, data)
    header("Steps", "Monitor products", "Cold products", "Ratio", "Largest difference")
    for steps in (20, 50, 200):
        pairs = list(zip(watched.rows[:steps], cold, strict=False))
        warm, fresh = sum(w["products"] for w, _ in pairs), sum(c.products for _, c in pairs)
        differences = [w["sharpness"] / c.value - 1 for w, c in pairs]
        row(steps, warm, fresh, warm / fresh, f"{min(differences):.0e} to {max(differences):+.0e}")


class _Spiked(nn.Module):
    """A quadratic in 20,000 weights: `spikes` along random directions, over a bulk below 0.05."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(20_000))
        self.spikes = torch.tensor([0.0, 1.0, 0.8, 0.7, 0.5, 0.4])
        self.directions = torch.linalg.qr(torch.randn(20_000, 6)).Q
        self.bulk = 0.05 * torch.rand(20_000)

    def forward(self, _: torch.Tensor) -> torch.Tensor:
        along = self.weight @ self.directions
        across = self.weight - self.directions @ along
        return (self.spikes @ along**2 + self.bulk @ across**2) / 2


def crossings() -> None:
    """How often the top eigenvalue is missed while another overtakes it, over 40 seeds."""
    paths = {
        "0.85 to 1.15 in 40 steps": torch.linspace(0.85, 1.15, 40).tolist(),
        "0.3 to 1.5 in 25 steps": torch.linspace(0.3, 1.5, 25).tolist(),
        "0.6 to 1.05 at once": [0.6] * 4 + [1.05] * 8,
        "0 to 1.3 at once": [0.0] * 4 + [1.3] * 8,
    }
    header("Rising eigenvalue", "Method", "Runs with a miss", "Most rows missed", "Worst error")
    for name, path in paths.items():
        errors = torch.empty(2, 40, len(path))
        for seed in range(40):
            torch.manual_seed(seed)
            problem = (model := _Spiked()), lambda loss, _: loss, (torch.zeros(1), None)
            optimizer = torch.optim.SGD(model.parameters())
            watched, start = effsharp.Monitor(*problem, optimizer, every=1), None
            for step, model.spikes[0] in enumerate(path):
                warm = effsharp.sharpness(*problem, tol=1e-3, start=start, seed=step)
                start = warm.vector
                optimizer.step()
                found = torch.tensor([watched.rows[-1]["sharpness"], warm.value])
                errors[:, seed, step] = (1 - found / model.spikes.max()).abs()
        for method, error in zip(("Monitor", "start="), errors, strict=True):
            misses = (error > 1e-3).sum(1)
            row(name, method, int(misses.count_nonzero()), int(misses.max()), f"{error.max():.0e}")


def streaming() -> None:
    """A Hessian-vector product on the MLP over batches of 500."""
    x, y = mnist(20_000)
    model = mlp((x, y))
    batches = list(zip(x.split(500), y.split(500), strict=True))
    vector = torch.randn(50_890)
    work, memory = {}, {}
    effsharp.Curvature(model, LOSS, (x[:4], y[:4])) @ vector  # loads the code
    for examples in (2000, 20_000):
        before = reset_peak_memory()
        hessian = effsharp.Curvature(model, LOSS, batches[: examples // 500])
        work[str(examples)] = job = functools.partial(hessian.__matmul__, vector)
        for _ in range(3):
            job()
        memory[str(examples)] = peak_memory() - before
    seconds = interleaved(work, rounds=30)
    header("Examples", "CPU s", "Ratio", "Peak MB beyond the model and data")
    for name, times in seconds.items():
        ratio = statistics.median(times) / statistics.median(seconds["2000"])
        row(name, summary(times), ratio, memory[name])


def small_models() -> None:
    """The cost of a call on depth-3 linear networks in float64, where overhead matters."""

    def problem(width: int, examples: int) -> tuple:
        torch.manual_seed(0)
        teacher, student = (
            nn.Sequential(
                *(nn.Linear(width, out, bias=False) for out in (width, width, 1))
            ).double()
            for _ in range(2)
        )
        x = torch.randn(examples, width, dtype=torch.float64)
        return student, nn.MSELoss(), (x, teacher(x).detach())

    narrow, medium, wide = problem(20, 500), problem(30, 200), problem(40, 200)
    start = effsharp.sharpness(*narrow).vector
    work = {
        "warm sharpness, d = 820, N = 500": lambda: effsharp.sharpness(*narrow, start=start),
        "stability_bounds, d = 3,240, N = 200": lambda: effsharp.stability_bounds(*wide),
        "dense Hessian, d = 1,830, N = 200": lambda: effsharp.dense_curvature(*medium).hessian,
    }
    header("Call", "CPU s")
    for name, job in work.items():
        row(name, summary(interleaved({name: job}, rounds=5)[name]))


def resnet_bounds() -> None:
    """`stability_bounds` at 11.2 million parameters, on 8 images."""
    model, data = resnet18(8)
    seconds, bounds = timed(lambda: effsharp.stability_bounds(model, LOSS, data, tol=1e-2))
    print(f"\n{bounds}\n{seconds:.0f} CPU s, peak {peak_memory():.0f} MB")


def _distilgpt2() -> tuple[nn.Module, list[dict[str, torch.Tensor]]]:
    """With dropout on, and six batches of two sequences of 64 tokens."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(name, use_kernels=False).train()
    tokens = AutoTokenizer.from_pretrained(name)(topics["specialnames"][:4000], truncation=True)
    sequences = torch.tensor(tokens["input_ids"][: 12 * 64]).view(6, 2, 64)
    return model, [{"input_ids": ids, "labels": ids} for ids in sequences]


def _own_loss(output: Any, _: object) -> torch.Tensor:
    return output.loss


def language_model() -> None:
    """S_eff of distilgpt2 under AdamW after five steps, on two sequences of 64 tokens."""
    model, (probe, *batches) = _distilgpt2()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    for batch in batches:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    measure = functools.partial(effsharp.effective_sharpness, model, _own_loss, probe, optimizer)
    seconds, estimate = timed(lambda: measure(tol=1e-3))
    print(f"\n{estimate}\n{seconds:.0f} CPU s, peak {peak_memory():.0f} MB")

    operator = effsharp.Curvature(model, _own_loss, probe, "hessian", optimizer)
    header("Lanczos steps", "Peak MB")
    for steps in (10, 30):
        reset_peak_memory()
        with warnings.catch_warnings(action="ignore", category=effsharp.ConvergenceWarning):
            operator.smallest(tol=1e-9, max_steps=steps)  # out of reach, to force the steps
        row(steps, f"{peak_memory():.0f}")


def differences() -> None:
    """λ_max(H) of distilgpt2 by autograd and by finite differences, on the same two sequences."""
    model, (probe, *_) = _distilgpt2()
    header("Derivatives", "λ_max", "Error", "Converged", "Products", "CPU s", "Peak MB")
    for derivatives in ("autograd", "differences"):
        reset_peak_memory()
        seconds, found = timed(
            functools.partial(
                effsharp.sharpness, model, _own_loss, probe, 1e-2, derivatives=derivatives
            )
        )
        value, counts = f"{found.value:.2f}", (found.converged, found.products)
        row(derivatives, value, found.error, *counts, seconds, f"{peak_memory():.0f}")
        del found
