"""The ground truth: each job trained whole, at each rate of a grid, under each optimizer.

    python -m benchmarks.advice.sweep [JOB ...]

trains what `sweeps/` lacks, and prints the best rates and those of ruin.
"""

import json
import math
import sys
from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from pathlib import Path

import torch

from benchmarks.advice.job import OPTIMIZERS, Job

# The monitor's rule was designed on the first set, mended on the second and judged on the third.
# That of find_lr was designed on the two sets of development, mended on PUT_ASIDE, and judged on
# the last set.
SETS = {
    "development": (
        *("mnist_mlp", "friedman", "rare_words", "batch_norm_cnn", "pre_norm", "clipped_lstm"),
        *("long_summed", "dice", "minilm", "distilgpt2_lora"),
    ),
    "aside": (
        *("raw_pixels", "post_norm", "clipped_gru", "long_likelihood", "rare_items", "error_rate"),
        *("autoencoder", "distilgpt2_top", "minilm_preferences", "resnet18"),
    ),
    "fresh": (
        *("layer_norm_mlp", "denoiser", "contrastive", "counts", "rare_tags", "long_cosine"),
        *("forecast", "minilm_regression", "distilgpt2_lora_mlp", "resnet18_digits"),
    ),
    "further_development": (
        *("parity", "few_examples", "rms_norm_mlp", "deep_tanh", "minilm_biases", "resnet18_turns"),
    ),
    "latest": ("completion", "transfer", "minilm_tagger"),
    "unseen": (
        *("quantiles", "group_norm_cnn", "character_mlp", "focal", "distillation"),
        *("residual_mlp", "sums", "inpainting", "minilm_order"),
    ),
}
JOBS = [name for jobs in SETS.values() for name in jobs]
PUT_ASIDE = [*SETS["aside"], *SETS["fresh"], *SETS["latest"]]
PRETRAINED = [name for name in JOBS if name.startswith(("minilm", "distilgpt2", "resnet18"))]
FOLDER = Path(__file__).with_name("sweeps")
RATIO, _CURVE_POINTS = 2.5, 20
FIRST_RATES = {"adamw": 1e-3, "sgd": 2e-2, "lion": 2e-4}


def build(name: str) -> Job:
    """The same job each time."""
    module = import_module(
        f"benchmarks.advice.{'pretrained' if name in PRETRAINED else 'small'}_jobs"
    )
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return getattr(module, name)()


@dataclass
class Sweep:
    """`losses` has the final held-out loss at each rate."""

    baseline: float
    losses: dict[float, float]

    @classmethod
    def stored(cls, name: str, optimizer: str) -> "Sweep":
        stored = json.loads((FOLDER / f"{name}.{optimizer}.json").read_text())
        runs = stored["runs"]
        losses = {run["lr"]: math.inf if run["loss"] is None else run["loss"] for run in runs}
        return cls(min(stored["start"], stored["constant"] or math.inf), losses)

    @property
    def best(self) -> float:
        return min(self.losses, key=self.losses.__getitem__)

    @property
    def gain(self) -> float:
        return self.baseline - self.losses[self.best]

    def regret(self, loss: float) -> float:
        """The share of the gain that a run with this final loss has lost."""
        return (loss - self.losses[self.best]) / self.gain

    @property
    def ruin(self) -> float:
        """Where the regret, cut off at 1 and linear in log η, first passes ½ above the best."""
        low, below = self.best, 0.0
        for rate in sorted(rate for rate in self.losses if rate > self.best):
            if (regret := min(self.regret(self.losses[rate]), 1)) > 0.5:
                return low * (rate / low) ** ((0.5 - below) / (regret - below))
            low, below = rate, regret
        return math.inf

    def next_rate(self) -> float | None:
        """Until the best rate has a neighbour below it, and the highest is ruined."""
        if self.gain <= 0 or self.best == min(self.losses):
            return min(self.losses) / RATIO
        return max(self.losses) * RATIO if self.ruin == math.inf else None


def _plain(value: float) -> float | None:
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _sweep(name: str, optimizer: str) -> None:
    fresh = build(name)
    start, constant = fresh.held_out_loss(), fresh.constant()
    sweep, runs = Sweep(min(start, constant), {}), []
    rate: float | None = FIRST_RATES[optimizer]
    while rate and len(runs) < 20:
        job, rate = build(name), float(f"{rate:.4g}")
        curve = torch.tensor(
            list(takewhile(math.isfinite, job.run(job.optimizer(optimizer, rate))))
        )
        sweep.losses[rate] = loss = job.held_out_loss()
        means = [_plain(part.mean().item()) for part in curve.split(job.steps // _CURVE_POINTS)]
        runs.append({"lr": rate, "loss": _plain(loss), "training_loss": means})
        # A first rate that learns nothing may be too small as well as too large.
        is_idle = sweep.gain <= 0 and max(sweep.losses.values()) <= start and len(runs) < 8
        rate = max(sweep.losses) * RATIO if is_idle else sweep.next_rate()
    lines = ",\n".join(json.dumps(run) for run in sorted(runs, key=lambda run: run["lr"]))
    head = json.dumps({"start": _plain(start), "constant": _plain(constant)})[:-1]
    (FOLDER / f"{name}.{optimizer}.json").write_text(f'{head}, "runs": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    print("| Job | Optimizer | Baseline | Least loss | Best | Ruin |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or JOBS:
        for optimizer in OPTIMIZERS:
            if not (FOLDER / f"{name}.{optimizer}.json").exists():
                _sweep(name, optimizer)
            found = Sweep.stored(name, optimizer)
            numbers = found.baseline, found.losses[found.best], found.best, found.ruin
            print(f"| {name} | {optimizer}", *(f"{x:.3g}" for x in numbers), sep=" | ", end=" |\n")
