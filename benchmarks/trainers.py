"""distilgpt2 under both trainers, beside a hand-written loop and beside no monitor.

Prints Markdown. Needs a 350 MB download and about 10 GB of memory.
"""

import hashlib
import tempfile
from pydoc_data.topics import topics
from typing import Any

import lightning
import torch
from peers_setup import header, row
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import effsharp
from effsharp.callbacks import HuggingFaceMonitor, LightningMonitor

NAME, STEPS, RATE = "distilbert/distilgpt2", 3, 5e-5
TOKENS = AutoTokenizer.from_pretrained(NAME)(topics["specialnames"][:2000])["input_ids"]
SEQUENCES = torch.tensor(TOKENS[: 16 * 16]).view(4, 4, 16)
PROBE, *BATCHES = [{"input_ids": ids, "labels": ids} for ids in SEQUENCES]
EXAMPLES = [{"input_ids": ids, "labels": ids} for ids in SEQUENCES[1:].flatten(0, 1)]
OPTIONS = {"every": 2, "tol": 1e-2, "raw_sharpness": False}
COLUMNS = "step", "loss", "s_eff", "noise", "clip_factor", "max_stable_lr"


def load() -> nn.Module:
    """Without dropout, whose masks would differ between the loops."""
    drops = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    return AutoModelForCausalLM.from_pretrained(NAME, use_kernels=False, **drops).train()


def adamw(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), RATE, weight_decay=0, fused=True)


def next_token_loss(output: Any, labels: Tensor) -> Tensor:
    """Trainer divides GPT-2's loss by all the labels, the first of each sequence too."""
    logits, targets = output.logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten()
    return nn.functional.cross_entropy(logits, targets, reduction="sum") / labels.numel()


def by_hand(model: nn.Module, _: bool) -> Any:
    optimizer = adamw(model)
    with effsharp.Monitor(model, next_token_loss, PROBE, optimizer, clip=1, **OPTIONS) as monitor:
        for batch in BATCHES:
            next_token_loss(model(batch["input_ids"]), batch["labels"]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
    return monitor


def by_trainer(model: nn.Module, is_monitored: bool) -> Any:
    callback = HuggingFaceMonitor(PROBE, **OPTIONS)
    with tempfile.TemporaryDirectory() as folder:
        args = TrainingArguments(
            folder,
            per_device_train_batch_size=4,
            max_steps=STEPS,
            learning_rate=RATE,
            lr_scheduler_type="constant",
            train_sampling_strategy="sequential",
            save_strategy="no",
            disable_tqdm=True,
        )
        Trainer(model, args, train_dataset=EXAMPLES, callbacks=[callback] * is_monitored).train()
    return callback.monitor


class Module(lightning.LightningModule):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        return next_token_loss(self.model(batch["input_ids"]), batch["labels"])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return adamw(self.model)


def by_lightning(model: nn.Module, is_monitored: bool) -> Any:
    callback = LightningMonitor(PROBE, **OPTIONS)
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    lightning.Trainer(
        max_steps=STEPS, gradient_clip_val=1, callbacks=[callback] * is_monitored, **quiet
    ).fit(Module(model), DataLoader(EXAMPLES, 4))
    return callback.monitor


def main() -> None:
    torch.set_num_threads(1)
    header("Loop", "Weights' hash", *COLUMNS)
    runs = [(loop, on) for loop in (by_trainer, by_lightning) for on in (False, True)]
    for loop, is_monitored in [*runs, (by_hand, True)]:
        monitor = loop(model := load(), is_monitored)
        weights = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
        digest = hashlib.sha256(weights).hexdigest()[:8]
        for found in monitor.rows if is_monitored else [dict.fromkeys(COLUMNS, "")]:
            row(loop.__name__, digest, *map(found.get, COLUMNS))


if __name__ == "__main__":
    main()
