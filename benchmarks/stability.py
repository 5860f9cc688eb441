"""Judge the monitor's advice by the branch test, and time its budget. Prints Markdown.

Needs MNIST in data/ or under EFFSHARP_DATA, and benchmarks/requirements.txt for distilgpt2.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
from peers_setup import header, row
from stability_settings import OPTIMIZERS, PROBLEMS, SETS, Setting
from torch import Tensor, nn

import effsharp
from effsharp.curvature.preconditioners.of_optimizers import Stepping

STEPS, PROBE = 1000, 512
# The best guess that measures nothing: the development set's median of observed rate over rate.
BLIND_FACTOR = 7.3


def train(problem: Any, optimizer: Any, setting: Setting, steps: int) -> None:
    model, loss_fn, (x, y) = problem
    for _ in range(steps):
        rows = torch.randint(len(x), (setting.batch_size,))
        optimizer.zero_grad()
        loss_fn(model(x[rows]), y[rows]).backward()
        if setting.clip:
            nn.utils.clip_grad_norm_(model.parameters(), setting.clip)
        optimizer.step()


def advice(problem: Any, probe: Any, optimizer: Any, setting: Setting, steps: int) -> dict:
    """The last of a monitor's three rows at the end of training."""
    train(problem, optimizer, setting, steps - 21)
    with effsharp.Monitor(*problem[:2], probe, optimizer, clip=setting.clip) as monitor:
        train(problem, optimizer, setting, 21)
    return monitor.rows[-1]


def rivals(found: dict, optimizer: Any) -> dict[str, float]:
    stepping = Stepping(optimizer)
    sharp, noisy = found["s_eff"] / stepping.limit, stepping.gain * found["noise"] / 2
    worst = stepping.gain * found["worst_noise"] / 2
    return {
        "Monitor": found["max_stable_lr"],
        "S_eff and ν": 1 / (found["clip_factor"] * (sharp + noisy)),
        "Always worst_noise": 1 / (found["clip_factor"] * (sharp + max(noisy, worst))),
        "S_eff alone": 1 / sharp,
        "Blind": BLIND_FACTOR * found["lr"],
    }


def branches(name: str) -> None:
    """Advised over observed, for each setting of a set."""
    ratios: list[dict[str, float]] = []
    for setting in SETS[name]:
        torch.manual_seed(0)
        model, _, (x, y) = problem = PROBLEMS[setting.problem]()
        optimizer = OPTIMIZERS[setting.optimizer](model.parameters())
        probe = (x, y) if name == "rare" else (x[:PROBE], y[:PROBE])
        with warnings.catch_warnings(record=True, action="always") as said:
            found = advice(problem, probe, optimizer, setting, STEPS)
        options = {"probe_data": probe, "clip": setting.clip}
        observed = effsharp.rehearse(*problem, optimizer, setting.batch_size, **options)
        ratios.append({rule: lr / observed for rule, lr in rivals(found, optimizer).items()})
        if len(ratios) == 1:
            columns = "Loss", "Observed/used", *ratios[0], "Warns"
            header("Problem", "Optimizer", "Batch", "Clip", *columns)
        numbers = found["loss"], observed / found["lr"], *ratios[-1].values()
        warns = any("too high" in str(each.message) for each in said)
        row(*vars(setting).values(), *(f"{number:.3g}" for number in numbers), warns)
    header("Rule", "Least", "Median", "Largest", "Above 2", "Below 1/6")
    for rule in ratios[0]:
        own = [each[rule] for each in ratios]
        extremes = (f"{value:.2f}" for value in (min(own), statistics.median(own), max(own)))
        row(rule, *extremes, sum(r > 2 for r in own), sum(r < 1 / 6 for r in own))


def language_model() -> None:
    """distilgpt2 after 100 steps of AdamW, on batches of 4 sequences of 16 tokens."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(name, use_kernels=False).train()
    text = " ".join(" ".join(topics.values()).split())[:100_000]
    tokens = torch.tensor(AutoTokenizer.from_pretrained(name)(text)["input_ids"][: 1000 * 17])
    tokens = tokens.view(-1, 17)[torch.randperm(1000)]
    x, y = tokens[:, :-1], tokens[:, 1:]

    def loss_fn(output: Any, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(output.logits.flatten(0, 1), labels.flatten())

    problem, probe = (model, loss_fn, (x, y)), (x[:16], y[:16])
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    train(problem, optimizer, Setting(name, "AdamW", 4), 100)
    print(found := effsharp.stability(*problem[:2], probe, optimizer, 4, raw_sharpness=False))
    observed = effsharp.rehearse(*problem, optimizer, 4, probe_data=probe, tol=0.5)
    header("Used", "Advised", "Observed", "Advised/observed")
    row(found["lr"], found["max_stable_lr"], observed, found["max_stable_lr"] / observed)


def budget() -> None:
    """Blocks of steps with and without a monitor at `budget=0.05`, in turns."""
    header("Problem", "Minutes of training", "Steps", "Rows", "Overhead")
    for setting in (Setting("ReLU MLP", "AdamW", 32), Setting("transformer", "momentum", 32)):
        runs = []
        for _ in range(2):
            torch.manual_seed(0)
            problem = PROBLEMS[setting.problem]()
            runs.append((problem, OPTIMIZERS[setting.optimizer](problem[0].parameters())))
        (model, loss_fn, (x, y)), optimizer = runs[0]
        monitor = effsharp.Monitor(model, loss_fn, (x[:PROBE], y[:PROBE]), optimizer, budget=0.05)
        seconds = [0.0, 0.0]
        for minutes in (1, 5):
            while seconds[1] < 60 * minutes:
                for index, run in enumerate(runs):
                    started = time.perf_counter()
                    train(*run, setting, 100)
                    seconds[index] += (lap := time.perf_counter() - started)
                monitor._budget._clock += lap  # the other run's turn is not this one's training
            overhead = f"{seconds[0] / seconds[1] - 1:.1%}"
            row(setting.problem, minutes, monitor.step, len(monitor.rows), overhead)


SECTIONS: dict[str, Callable[[], None]] = {name: partial(branches, name) for name in SETS}
SECTIONS |= {"budget": budget, "language_model": language_model}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}; choose from {list(SECTIONS)}")
    torch.set_num_threads(1)
    for name in names:
        print(f"\n## {name}", flush=True)
        SECTIONS[name]()


if __name__ == "__main__":
    main()
