"""The callback of Lightning's Trainer."""

import math
import tempfile

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.loggers.logger import DummyLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, ModelParallelStrategy
from pytest import approx
from support.oracle import flat
from support.problems import classifier, cut, train
from support.ranks import on_two_ranks, same_on_all
from torch import nn, optim
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset, default_collate

import effsharp
from effsharp.callbacks import LightningMonitor

X, Y = (t.float() if t.is_floating_point() else t for t in classifier(96)[2])
DATA, PROBE = TensorDataset(X[:64], Y[:64]), cut((X[64:], Y[64:]), 20, 12)
LOSS = nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 0.2]))


class Steps:
    def __init__(self, *extra, loss_fn=LOSS):
        super().__init__()
        self.net = nn.Sequential(*extra, *classifier()[0].float())
        self.loss_fn, self.outputs = loss_fn, []
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        loss = self.loss_fn(logits := self.net(batch[0]), batch[1])
        self.accuracy.update(logits, batch[1])
        self.log("train_loss", loss, on_epoch=True)
        self.outputs.append(batch_idx)
        return {"loss": loss}

    def configure_optimizers(self):
        return optim.AdamW(self.parameters(), 0.01)


class Module(Steps, lightning.LightningModule):
    pass


def fit(module, *callbacks, loader=None, ckpt_path=None, **options):
    defaults = {
        "max_steps": 5,
        "logger": False,
        "enable_checkpointing": False,
        "accelerator": "cpu",
    }
    defaults |= {"enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(callbacks=list(callbacks), **defaults | options)
    trainer.fit(module, loader or DataLoader(DATA, 4, shuffle=True), ckpt_path=ckpt_path)
    return trainer


def test_rows_are_those_of_the_hand_written_loop():
    options = {
        "accumulate_grad_batches": 2,
        "gradient_clip_val": 0.1,
        "loader": DataLoader(DATA, 4),
    }
    fit(Module(), callback := LightningMonitor(PROBE, every=2), **options)
    optimizer = (model := Module()).configure_optimizers()
    monitor = effsharp.Monitor(model, LOSS, PROBE, optimizer, 2, clip=0.1)
    for index, (x, y) in zip(range(10), DataLoader(DATA, 4), strict=False):
        (LOSS(model(x), y) / 2).backward()
        if index % 2:
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            optimizer.zero_grad()
    assert callback.monitor.rows[1]["clip_factor"] < 1
    pd.testing.assert_frame_equal(callback.monitor.to_frame(), monitor.to_frame(), rtol=1e-4)
    assert callback.monitor.layers().equals(monitor.layers())


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "bf16-true", "64-true"])
@pytest.mark.parametrize("extra", [nn.Dropout, lambda: nn.BatchNorm1d(3)])
def test_training_is_bit_identical(precision, extra):
    def trained(*callbacks):
        module = Module(extra(), loss_fn=nn.CrossEntropyLoss())
        loader = DataLoader(DATA, 4, shuffle=True, generator=torch.Generator())
        trainer = fit(module, *callbacks, loader=loader, precision=precision, max_steps=18)
        logged = trainer.callback_metrics["train_loss_epoch"]
        state = flat(module.state_dict().values()).tolist()
        return state, module.outputs, module.accuracy.compute(), logged

    callback = LightningMonitor(every=9, probe_batches=3)
    assert trained(callback) == trained()
    row = callback.monitor.rows[1]
    assert (row["step"], row["samples"]) == (9, 12)
    assert math.isfinite(row["margin"])


def test_a_summed_loss_is_averaged_over_the_accumulated_batches():
    module = Module(loss_fn=(summed := nn.CrossEntropyLoss(reduction="sum")))
    module.configure_optimizers = lambda: optim.SGD(module.parameters(), 0.01)
    expected = effsharp.sharpness(module.net, summed, PROBE).value * 4 / 32
    fit(module, callback := LightningMonitor(PROBE, every=9), accumulate_grad_batches=2)
    assert callback.monitor.rows[0]["s_eff"] == approx(expected, rel=1e-3)


def test_a_loss_of_several_terms_is_measured_whole():
    def loss_fn(output, y):
        loss = nn.functional.cross_entropy(output, y)
        loss += output.square().mean()
        return loss

    expected = effsharp.sharpness((module := Module(loss_fn=loss_fn)).net, loss_fn, PROBE).value
    fit(module, callback := LightningMonitor(PROBE, every=9))
    assert callback.monitor.rows[0]["sharpness"] == approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "loss_fn",
    [
        lambda f, y: 3 * LOSS(f, y),
        lambda f, y: (
            nn.functional.cross_entropy(f, y, LOSS.weight, reduction="sum").mul_(3)
            / LOSS.weight[y].sum()
        ),
    ],
)
def test_a_multiple_of_a_built_in_loss_keeps_its_denominator(loss_fn):
    expected = 3 * effsharp.sharpness((module := Module(loss_fn=loss_fn)).net, LOSS, PROBE).value
    fit(module, callback := LightningMonitor(PROBE, every=9), max_steps=1)
    assert callback.monitor.rows[0]["sharpness"] == approx(expected, rel=1e-3)


class Meddling(Module):
    """Its step skips batches, draws from a generator of its own, and moves the schedule on."""

    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def training_step(self, batch, batch_idx):
        self.lr_schedulers().step()
        if batch_idx % 2:
            return None
        return LOSS(self.net(batch[0] * self.generator.uniform(1, 2)), batch[1])

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)]


@pytest.mark.filterwarnings("ignore:Detected call of", "ignore:`training_step` returned")
def test_what_a_step_changes_is_undone():
    fit(watched := Meddling(), callback := LightningMonitor(every=2))
    fit(plain := Meddling())
    assert flat(watched.parameters()).tolist() == flat(plain.parameters()).tolist()
    assert callback.monitor.to_frame().margin.notna().all()


def test_a_step_that_needs_the_loaders_batch_size_gets_whole_batches():
    module = Module(nn.Flatten(0), nn.Unflatten(0, (4, 3)))
    callback = LightningMonitor(every=9, batch_size=8)
    with pytest.warns(UserWarning, match="whole batches"):
        fit(module, callback, accumulate_grad_batches=2, max_steps=1)
    assert callback.monitor.rows[0]["noise"] > 0


def test_batches_of_one_that_are_squeezed():
    def loss_fn(output, y):
        return nn.functional.mse_loss(output[:, 0].squeeze(), y.float().squeeze())

    callback = LightningMonitor(cut((X, Y), 95, 1), every=9, batch_size=4)
    fit(Module(loss_fn=loss_fn), callback, max_steps=1)
    assert callback.monitor.rows[0]["noise"] > 0


@pytest.mark.parametrize(
    ("arrange", "read"),
    [
        (lambda x, y: (x.T, y[None]), lambda x, y: (x.T, y[0])),
        (lambda x, y: (tuple(x), tuple(y)), lambda x, y: (torch.stack(x), torch.stack(y))),
        (lambda x, y: (LOSS.weight, x, y), lambda _, x, y: (x, y)),
    ],
)
def test_examples_are_counted_in_any_layout(arrange, read):
    class Reading(Module):
        def training_step(self, batch, batch_idx):
            return super().training_step(read(*batch), batch_idx)

    loader = DataLoader(DATA, 4, collate_fn=lambda items: arrange(*default_collate(items)))
    fit(Reading(), callback := LightningMonitor(every=9), loader=loader, max_steps=1)
    (row,) = callback.monitor.rows
    assert (row["samples"], math.isfinite(row["margin"])) == (32, True)


def test_the_probe_holds_only_examples_that_train():
    held_out = TensorDataset(torch.cat([X[:8], X * math.nan]), torch.cat([Y[:8], Y]))
    loader = DataLoader(held_out, 8, sampler=SubsetRandomSampler(range(8)))
    fit(Module(), callback := LightningMonitor(), loader=loader)
    assert callback.monitor.rows[0]["loss"] == approx(LOSS(Module()(X[:8]), Y[:8]).item())


def test_rows_are_logged_and_survive_a_resume(tmp_path):
    saving = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=3, save_top_k=-1)
    options = {"logger": CSVLogger(tmp_path, version=0), "enable_checkpointing": True}
    fit(Module(), whole := LightningMonitor(every=2), saving, **options)
    logged = pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv").dropna(
        subset="stability/s_eff"
    )
    assert logged.step.tolist() == [0, 2, 4]
    assert logged["stability/s_eff"].tolist() == approx(whole.monitor.to_frame().s_eff.tolist())
    torch.load(tmp_path / "step=3.ckpt", weights_only=True)
    fit(Module(), resumed := LightningMonitor(every=2), ckpt_path=tmp_path / "step=3.ckpt")
    assert logged["stability/suspect"].tolist() == whole.monitor.to_frame().suspect.tolist()
    assert resumed.monitor.to_frame()[:2].equals(whole.monitor.to_frame()[:2])
    assert resumed.monitor.layers().step.unique().tolist() == [0, 2, 4]


@pytest.mark.parametrize("precision", ["32-true", "bf16-true"])
def test_without_arguments_the_state_is_printed_and_loggers_get_numbers(precision, capsys):
    class Numbers(DummyLogger):
        def log_metrics(self, metrics, step):
            if "stability/margin" in metrics:
                logged[step] = list(map(float, metrics.values()))

    logged, module = {}, Module(loss_fn=nn.CrossEntropyLoss())
    fit(module, callback := LightningMonitor(), max_steps=21, logger=Numbers(), precision=precision)
    assert list(logged) == callback.monitor.to_frame().step.tolist() == [0, 10, 20]
    assert (
        f"step 0: healthy, suspect {callback.monitor.rows[0]['suspect']}" in capsys.readouterr().out
    )
    assert len(callback.monitor.plot().axes) == 2


def test_a_lazy_layer():
    fit(Module(nn.LazyLinear(3)), callback := LightningMonitor())
    assert callback.monitor.rows[0]["state"] == "healthy"


def test_manual_optimization_needs_a_loss():
    class Manual(Module):
        automatic_optimization = False

        def training_step(self, batch):
            train(self, LOSS, batch, self.optimizers())

    with pytest.warns(RuntimeWarning, match="Pass loss_fn="):
        fit(Manual(), LightningMonitor())
    fit(Manual(), callback := LightningMonitor(every=4, loss_fn=LOSS))
    assert callback.monitor.to_frame().step.tolist() == [0, 4]


class Launched(LightningEnvironment):
    creates_processes_externally = True


@on_two_ranks
def test_a_trainer_in_two_processes():
    def trained(*callbacks):
        strategy = DDPStrategy(cluster_environment=Launched())
        options = {"strategy": strategy, "devices": 2, "accumulate_grad_batches": 2}
        with tempfile.TemporaryDirectory() as folder:
            fit(module := Module(nn.BatchNorm1d(3)), *callbacks, default_root_dir=folder, **options)
        return flat(module.parameters()).tolist()

    callback = LightningMonitor(every=4, probe_batches=3)
    assert trained(callback) == trained()
    row = callback.monitor.rows[1]
    assert same_on_all(row)
    assert (row["step"], row["samples"]) == (4, 24)
    assert math.isfinite(row["margin"])


class Sharded(Module):
    def configure_model(self):
        fully_shard(self.net, mesh=self.device_mesh["data_parallel"])


@on_two_ranks
def test_a_trainer_that_shards_the_weights():
    def trained(*callbacks):
        strategy = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1)
        with tempfile.TemporaryDirectory() as folder:
            options = {"plugins": Launched(), "default_root_dir": folder, "max_steps": 2}
            fit(module := Sharded(), *callbacks, strategy=strategy, devices=2, **options)
        return flat(p.full_tensor() for p in module.parameters()).tolist()

    callback = LightningMonitor([PROBE[torch.distributed.get_rank()]], every=9)
    assert trained(callback) == trained()
    (row,) = callback.monitor.rows
    assert row["sharpness"] == approx(effsharp.sharpness(Module(), LOSS, PROBE).value, rel=1e-3)
    assert row["samples"] == 32


def test_a_plain_loop_under_fabric():
    fabric, model = lightning.Fabric(accelerator="cpu"), Module().net
    expected = effsharp.sharpness(model, LOSS, PROBE).value
    model, optimizer = fabric.setup(model, optim.Adam(model.parameters()))
    monitor = effsharp.Monitor(model, LOSS, PROBE, optimizer)
    fabric.backward(LOSS(model(X[:8]), Y[:8]))
    optimizer.step()
    assert monitor.rows[0]["sharpness"] == approx(expected, rel=1e-3)
    assert monitor.rows[0]["margin"] > 0
