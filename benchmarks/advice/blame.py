"""How often each sign names the layer in which a fault has been planted.

    python -m benchmarks.advice.blame development|aside|fresh [JOB ...]

One linear or convolutional layer, drawn at random, gets 10, 30 or 100 times its rate, its initial
weights or its inputs. The run, at a third of the best rate, is read at its start, middle and end.
"""

import itertools
import random
import sys
from collections.abc import Iterator

import torch
from torch import Tensor, nn

import effsharp
from benchmarks.advice.job import OPTIMIZERS, Job
from benchmarks.advice.records import Record, count, measured, show
from benchmarks.advice.sweep import PRETRAINED, SETS, Sweep, build

FAULTS = ("rate", "initial scale", "inputs' scale")
SIGNS = ("suspect", "top mode", "gradient norm", "update over weights")


def _plant(job: Job, fault: str, factor: float, draw: random.Random) -> tuple[str, nn.Module]:
    # Attention reads the weights of its out_proj without calling it, and LoRA starts half at 0.
    name, layer = draw.choice(
        [
            (name, m)
            for name, m in job.model.named_modules()
            if type(m).__name__ in ("Linear", "Conv2d", "Conv1D") and m.weight.requires_grad
            if m.weight.any()
        ]
    )
    if fault == "initial scale":
        layer.weight.data *= factor
    if fault == "inputs' scale":
        layer.register_forward_pre_hook(lambda _, inputs: (factor * inputs[0],))
    return name, layer


def _by_layer(model: nn.Module, part: str) -> dict[str, Tensor]:
    layers: dict[str, list[Tensor]] = {}
    for name, p in model.named_parameters():
        if p.requires_grad and p.grad is not None:
            layers.setdefault(name.rpartition(".")[0] or name, []).append(
                getattr(p, part).flatten()
            )
    return {name: torch.cat(parts) for name, parts in layers.items()}


def _largest(scores: dict[str, float]) -> str | None:
    finite = {name: score for name, score in scores.items() if score == score}
    return max(finite, key=finite.__getitem__, default=None)


def _read(job: Job, optimizer: torch.optim.Optimizer, has_modes: bool) -> Iterator[Record]:
    options = {"eigenvalues": has_modes, "raw_sharpness": False, "tol": 0.03, "max_steps": 50}
    problem = job.model, job.loss_fn, job.probe(2), optimizer, job.steps // 2
    monitor, before = effsharp.Monitor(*problem, **options), {}
    optimizer.register_step_pre_hook(lambda *_: before.update(_by_layer(job.model, "data")))
    for step, _ in enumerate(job.run(optimizer)):
        if monitor.rows[-1]["step"] == step:
            now, gradients = _by_layer(job.model, "data"), _by_layer(job.model, "grad")
            ratios = {n: float(w.dist(before[n]) / w.norm()) for n, w in now.items()}
            norms = {name: float(gradient.norm()) for name, gradient in gradients.items()}
            named = monitor.rows[-1]["suspect"], *map(_largest, (monitor.shares, norms, ratios))
            yield dict(zip(SIGNS, named, strict=True))


def _measure(name: str) -> Iterator[Record]:
    is_small = name not in PRETRAINED
    for kind, fault in itertools.product(OPTIMIZERS, FAULTS):
        draw, lr = random.Random(name + kind + fault), Sweep.stored(name, kind).best / 3
        job, factor = build(name), draw.choice([10, 30, 100])
        job.steps = 101 if is_small else 11
        planted, layer = _plant(job, fault, factor, draw)
        own = list(layer.parameters())
        others = [p for p in job.model.parameters() if p.requires_grad and p not in set(own)]
        groups = [
            {"params": others},
            {"params": own, "lr": lr * (factor if fault == "rate" else 1)},
        ]
        for named in _read(job, OPTIMIZERS[kind](groups, lr=lr), has_modes=is_small):
            yield {"fault": fault, "factor": factor} | {k: v == planted for k, v in named.items()}


if __name__ == "__main__":
    data = measured("blame", sys.argv[2:] or SETS[sys.argv[1]], _measure)
    is_pretrained = data["job"].isin(PRETRAINED)
    parts = {
        **dict(list(data[~is_pretrained].groupby("fault", sort=False))),
        "any, on pretrained models, without the top mode": data[is_pretrained],
        "all": data,
    }
    show([{"Fault": k} | {sign: count(own[sign]) for sign in SIGNS} for k, own in parts.items()])
