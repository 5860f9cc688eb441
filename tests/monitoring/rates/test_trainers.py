"""The trials of a trainer are its own runs."""

import tempfile

import lightning
import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from lightning.pytorch.callbacks import BackboneFinetuning
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from pytest import approx
from support.digits import LOSS, X, Y, network
from support.oracle import flat
from support.ranks import on_two_ranks, same_on_all
from torch import optim
from torch.utils.data import DataLoader, TensorDataset

from effsharp.callbacks import find_huggingface_lr, find_lightning_lr

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:find_lr has no answer")]
TOKENS = (torch.arange(6) + torch.arange(200)[:, None]) % 11
EXAMPLES = [{"input_ids": row, "labels": row.where(row != 3, -100)} for row in TOKENS]
PROBE = transformers.default_data_collator(EXAMPLES[:11])


@pytest.fixture(autouse=True)
def fresh_accelerator():
    AcceleratorState._reset_state(reset_partial_state=True)


def best_trial(advice):
    frame = advice.to_frame().query(f"steps == {advice.steps}")
    return frame.loc[frame["loss"].idxmin(), ["lr", "loss"]]


def huggingface(folder, examples=EXAMPLES[:8], dropout=0.0, **options):
    """By default each step sees all the data."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 11, "n_positions": 6, "n_embd": 8, "n_layer": 1, "n_head": 2}
    drops = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout)
    config = transformers.GPT2Config(**sizes, **drops, bos_token_id=0, eos_token_id=0)
    (model := transformers.GPT2LMHeadModel(config)).loss_type = "ForCausalLM"
    defaults = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    defaults |= {"num_train_epochs": 8, "warmup_steps": 2, "lr_scheduler_type": "cosine"}
    defaults |= {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    args = transformers.TrainingArguments(str(folder), **defaults | options)
    return transformers.Trainer(model, args, train_dataset=examples)


def require_huggingfaces_run(folder, **options):
    advice = find_huggingface_lr(trainer := huggingface(folder, **options), validation=[PROBE])
    trainer.args.learning_rate, loss = best_trial(advice)
    trainer.train()
    assert advice.steps == trainer.state.global_step == 8
    tolerance = 0.05 if options.get("bf16") else 1e-3
    assert trainer.model(**PROBE).loss.item() == approx(loss, rel=tolerance)
    return advice


@pytest.mark.parametrize(
    "options",
    [
        {"weight_decay": 0.1},
        {"optim": "sgd", "max_grad_norm": 0},
        {"optim": "sgd", "max_grad_norm": 0.1, "activation_checkpointing": True},
        {"bf16": True},
    ],
)
def test_huggingface(tmp_path, options):
    require_huggingfaces_run(tmp_path, **options)


@pytest.mark.parametrize("is_stream", [False, True])
def test_huggingface_trains_as_without_it(tmp_path, is_stream):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(EXAMPLES)

    def trained(finds):
        trainer = huggingface(tmp_path, Stream() if is_stream else EXAMPLES, 0.1, max_steps=12)
        if finds:
            assert find_huggingface_lr(trainer, budget=60).to_frame()["loss"].min() < 2
            assert trainer.optimizer is trainer.lr_scheduler is None
        trainer.train()
        return flat(trainer.model.parameters())

    assert torch.equal(trained(True), trained(False))


@on_two_ranks
def test_huggingface_in_two_processes():
    options = {"per_device_train_batch_size": 2, "optim": "sgd", "max_grad_norm": 0}
    options["examples"] = [{"input_ids": row, "labels": row} for row in TOKENS[:8]]
    with tempfile.TemporaryDirectory() as folder:
        assert same_on_all(require_huggingfaces_run(folder, ddp_backend="gloo", **options))


class Module(lightning.LightningModule):
    def __init__(self, lr=1.0, interval="step"):
        super().__init__()
        self.net, self.lr, self.interval, self.ends = network(), lr, interval, 0

    def training_step(self, batch):
        self.log("loss", loss := LOSS(self.net(batch[0]), batch[1]))
        return loss

    def configure_optimizers(self):
        optimizer = optim.SGD(self.parameters(), self.lr, momentum=0.5)
        scheduler = optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
        return [optimizer], [{"scheduler": scheduler, "interval": self.interval}]

    def on_train_end(self):
        self.ends += 1


def trainer_of(folder, **options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", **quiet | options)


def require_lightnings_run(folder, size=24, interval="step", copies=1, **options):
    """Each step sees the same 48 examples."""
    data = TensorDataset(X[:48].repeat(copies, 1), Y[:48].repeat(copies))
    loader, module = DataLoader(data, size), Module(interval=interval)
    trainer = trainer_of(folder, max_epochs=8 // copies, **options)
    if copies > 1:  # whole batches, which are not shuffled into each other
        loader = DataLoader([*loader], None)
    advice = find_lightning_lr(trainer, module, loader, validation=[(X[48:96], Y[48:96])])
    module.lr, loss = best_trial(advice)
    trainer.fit(module, loader)
    assert advice.steps == trainer.global_step == 8
    tolerance = 0.05 if "precision" in options else 1e-3
    assert LOSS(module.net(X[48:96]), Y[48:96]).item() == approx(loss, rel=tolerance)
    return advice


@pytest.mark.parametrize(
    "options",
    [
        {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1},
        {"size": 48, "gradient_clip_val": 0.003, "gradient_clip_algorithm": "value"},
        {"size": 48, "interval": "epoch", "copies": 2},
        {"size": 48, "precision": "bf16-mixed"},
    ],
)
def test_lightning(tmp_path, options):
    require_lightnings_run(tmp_path, **options)


def test_lightning_trains_as_without_it_and_writes_nothing(tmp_path):
    def trained(finds):
        trainer, module = trainer_of(tmp_path, max_epochs=2, logger=CSVLogger(tmp_path)), Module()
        loader = DataLoader(TensorDataset(X, Y), 128, shuffle=True, generator=torch.Generator())
        if finds:
            assert find_lightning_lr(trainer, module, loader).best > 0
            assert not any(tmp_path.iterdir())
        trainer.fit(module, loader)
        return flat(module.parameters()).tolist(), module.ends, torch.rand(1).item()

    assert trained(True) == trained(False)


def test_lightning_runs_the_hooks_that_a_step_needs_and_undoes_them(tmp_path):
    class Prepared(Module):
        def on_train_epoch_start(self):
            self.factor = 2
            self.net[0].requires_grad_(False)

        def training_step(self, batch):
            self.logger.log_metrics({"factor": self.factor})
            return self.factor * super().training_step(batch)

    trainer = trainer_of(tmp_path, max_steps=60, precision="64-true", logger=CSVLogger(tmp_path))
    assert (
        find_lightning_lr(trainer, module := Prepared(), DataLoader(TensorDataset(X, Y), 32)).best
        > 0
    )
    assert not hasattr(module, "factor")
    assert {(p.dtype, p.requires_grad) for p in module.parameters()} == {(torch.float32, True)}


def test_lightning_refuses_a_step_that_it_cannot_repeat(tmp_path):
    class WarmsUp(Module):
        def optimizer_step(self, *arguments):
            super().optimizer_step(*arguments)

    with pytest.raises(ValueError, match="steps its optimizers"):
        find_lightning_lr(trainer_of(tmp_path), WarmsUp(), DataLoader(TensorDataset(X, Y)))
    with pytest.raises(ValueError, match="BaseFinetuning"):
        find_lightning_lr(trainer_of(tmp_path, callbacks=BackboneFinetuning()), Module())


class Launched(LightningEnvironment):
    creates_processes_externally = True


@on_two_ranks
def test_lightning_in_two_processes():
    options = {"strategy": DDPStrategy(cluster_environment=Launched()), "devices": 2}
    with tempfile.TemporaryDirectory() as folder:
        assert same_on_all(require_lightnings_run(folder, enable_checkpointing=False, **options))
