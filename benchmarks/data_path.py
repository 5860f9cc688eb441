"""Epochs per second of our CIFAR-10 loop against a plain DataLoader loop, side by side.

    python benchmarks/data_path.py                                  # the paper's size, on a GPU
    python benchmarks/data_path.py --device cpu --experiment cifar_final_reduced

Both train the config's SGD run. The plain loop is the usual one: torchvision transforms image by
image in two workers, a copy to the device, and the loss read at every step. Needs torchvision.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from effsharp.experiments.data.cifar10 import MEAN, PADDING, SD
from effsharp.experiments.loop.state import Run
from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.planning.plan import Plan


class Images(Dataset):
    def __init__(self, x: Tensor, y: Tensor) -> None:
        mean, sd = torch.tensor([MEAN, SD])[:, :, None, None]
        self.images = ((x.cpu() * sd + mean) * 255).round().byte().permute(0, 2, 3, 1).numpy()
        self.labels = y.tolist()
        crop, flip = transforms.RandomCrop(32, PADDING), transforms.RandomHorizontalFlip()
        self.transform = transforms.Compose(
            [crop, flip, transforms.ToTensor(), transforms.Normalize(MEAN, SD)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def plain_epoch(run: Run, loader: Iterable[tuple[Tensor, Tensor]]) -> None:
    for batch in loader:
        run.learner.step(*(part.to(run.spec.device, non_blocking=True) for part in batch)).item()


def our_epoch(run: Run) -> None:
    run.step = 0
    train(run)


def seconds(work: Callable[[], Any], device: str) -> float:
    started = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--experiment", default="cifar_final")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    plan = Plan(read_yaml(Path(__file__).parents[1] / "config.yaml"))
    full = next(run.spec for run in plan.runs([arguments.experiment]) if run.method == "sgd")
    changes = {"steps": full.steps_per_epoch, "probes": {}, "device": arguments.device}
    spec = RunSpec.from_dict(full.to_dict() | changes)
    ours, plain = prepare(spec), prepare(spec)
    loader = DataLoader(
        Images(*plain.dataset.train),
        spec.batch_size,
        shuffle=True,
        num_workers=2,
        persistent_workers=True,
        pin_memory=spec.device == "cuda",
    )
    pairs: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "training": (lambda: our_epoch(ours), lambda: plain_epoch(plain, loader)),
        "batches alone": (
            lambda: list(map(ours.batches.at, range(spec.steps))),
            lambda: list(loader),
        ),
    }
    for name, pair in pairs.items():
        # The first round warms up the workers and cuDNN's autotuner.
        _, *rounds = (
            [seconds(work, spec.device) for work in pair] for _ in range(arguments.repeats + 1)
        )
        fast, usual = (1 / statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"{name}: {fast:.3g} epochs/s against {usual:.3g}, a ratio of {fast / usual:.2f}")


if __name__ == "__main__":
    main()
