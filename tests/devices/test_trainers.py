"""Both callbacks, and a run of the workflow, on the stand-in under the name "cuda"."""

import os
from pathlib import Path

import lightning
import pytest
import torch
from accelerate.state import AcceleratorState
from pytest import approx
from support.mirror import write_made_up_images
from support.specs import KFAC, image_spec, linear_spec
from support.stand_in.process import on_stand_in, waits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from transformers import Trainer, TrainingArguments

from effsharp.callbacks import (
    HuggingFaceMonitor,
    LightningMonitor,
    find_huggingface_lr,
    find_lightning_lr,
)
from effsharp.experiments.loop.checkpoint import Checkpoint
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.specs.spec import RunSpec

X = torch.randn(32, 3, generator=torch.Generator().manual_seed(0))
Y = X.argmax(1)
COLUMNS = ["step", "loss", "s_eff", "max_stable_lr"]


class Network(lightning.LightningModule):
    def __init__(self, scale=1.0, dropout=0.0, fused=False):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(dropout), nn.Linear(4, 3))
        self.scale, self.fused = scale, fused

    def forward(self, x, labels):
        return {"loss": self.scale * nn.functional.cross_entropy(self.net(x), labels)}

    def training_step(self, batch, _):
        return self(*batch)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.01, fused=self.fused)


def trainer_of(kind, model, callbacks, precision, steps=3):
    """And the arguments of its run."""
    if kind == "lightning":
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        where = {"accelerator": "cpu" if precision is None else "cuda", "devices": 1}
        mixed = {"fp16": "16-mixed", "bf16": "bf16-mixed"}.get(precision, "32-true")
        options = {"max_steps": steps, "precision": mixed, "enable_model_summary": False}
        trainer = lightning.Trainer(callbacks=callbacks, **quiet, **where, **options)
        return trainer, (model, DataLoader(TensorDataset(X, Y), 32 // (1 + (steps > 8))))
    AcceleratorState._reset_state(reset_partial_state=True)
    options = {"use_cpu": precision is None, "fp16": precision == "fp16", "max_steps": steps}
    options |= {"bf16": precision == "bf16", "optim": "adamw_torch" + "_fused" * model.fused}
    options |= {"save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False}
    options |= {"per_device_train_batch_size": 32 // (1 + (steps > 8)), "learning_rate": 0.01}
    data = [{"x": x, "labels": y} for x, y in zip(X, Y.tolist(), strict=True)]
    args = TrainingArguments("out", lr_scheduler_type="constant", **options)
    return Trainer(model, args, train_dataset=data, callbacks=callbacks), ()


def rows(kind, precision, steps=3, model=None, **options):
    callback = (LightningMonitor if kind == "lightning" else HuggingFaceMonitor)(**options)
    trainer, arguments = trainer_of(kind, model or Network(), [callback], precision, steps)
    (trainer.fit if kind == "lightning" else trainer.train)(*arguments)
    return callback.monitor.to_frame()[COLUMNS].to_numpy()


@pytest.mark.parametrize("eigenvalues", [True, False])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("kind", ["lightning", "transformers"])
@on_stand_in("cuda")
def test_rows_are_the_cpus(kind, precision, eigenvalues):
    found, expected = (rows(kind, p, every=2, eigenvalues=eigenvalues) for p in (precision, None))
    assert len(expected) == 2
    assert found == approx(expected, rel=1e-2 if precision == "fp32" else 0.1, nan_ok=True)
    loss = COLUMNS.index("loss")  # which autocast takes in float32, and so must the monitor
    assert found[0, loss] == approx(expected[0, loss], rel=1e-3)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", ["lightning", "transformers"])
@on_stand_in("cuda")
def test_steps_that_the_scaler_skips_hand_on_their_row(kind, fused):
    found, expected = (
        rows(kind, p, 8, Network(100.0, 0, fused), every=100) for p in ("fp16", None)
    )
    assert found == approx(expected, rel=0.05)


@pytest.mark.parametrize("kind", ["lightning", "transformers"])
@on_stand_in("cuda")
def test_training_with_dropout_is_bit_identical_and_a_row_waits_under_30_times(kind):
    def trained(*callbacks):
        trainer, arguments = trainer_of(kind, model := Network(1, 0.3), list(callbacks), "bf16", 9)
        count = waits(lambda: (trainer.fit if arguments else trainer.train)(*arguments))
        return model.net[0].weight.tolist(), count

    callback = (LightningMonitor if kind == "lightning" else HuggingFaceMonitor)(
        every=100, eigenvalues=False
    )
    (weights, count), (expected, least) = trained(callback), trained()
    assert weights == expected
    assert callback.monitor.rows[0]["margin"] > 0
    assert count - least < 30


@pytest.mark.parametrize("kind", ["lightning", "transformers"])
@on_stand_in("cuda")
def test_the_rate_that_is_found_is_the_cpus(kind):
    def best(precision):
        trainer, arguments = trainer_of(kind, Network(), [], precision, 20)
        find = find_lightning_lr if arguments else find_huggingface_lr
        return find(trainer, *arguments, budget=60).best

    assert best("fp16") == approx(best(None), rel=0.3)


def losses(result):
    return result.records["training"]["loss"]


@on_stand_in("cuda")
def test_a_run_with_kfac_resumes_to_the_cpus_numbers():
    os.environ["EFFSHARP_DATA"] = str(Path.cwd())
    write_made_up_images(Path("cifar10.npz"))
    probes = {"effective_sharpness": {"every": 1, "unit": "epoch", "samples": 4, "tol": 0.1}}
    settings = image_spec(optimizer=KFAC | {"lr": 0.01}, probes=probes, precision="float64")
    spec, checkpoint = (
        RunSpec.from_dict(settings | {"device": "cuda"}),
        Checkpoint(Path("c.pt"), ""),
    )

    def save_and_stop(run):
        checkpoint.save(run)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(prepare(spec), save_and_stop)
    resumed, on_cpu = execute(spec, checkpoint), execute(RunSpec.from_dict(settings))
    assert resumed.provenance["device"] == "Stand-in"
    assert losses(resumed) == approx(losses(on_cpu), rel=1e-6)
    found, expected = (each.records["effective_sharpness"]["s_eff"] for each in (resumed, on_cpu))
    assert found == approx(expected, rel=1e-3)


@on_stand_in("cuda")
def test_a_probe_leaves_every_random_stream_of_a_run_alone():
    Path("own.py").write_text(
        "import random, numpy\nfrom torch import nn\n"
        "class Noisy(nn.Sequential):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x + random.random() + numpy.random.rand())\n"
        "def net(inputs, outputs):\n"
        "    return Noisy(nn.Linear(inputs, 8), nn.Dropout(0.3), nn.Linear(8, outputs))\n"
        "def loss(model, loss_fn, data):\n"
        "    return {'loss': loss_fn(model(data[0]), data[1]).item()}\n"
    )
    settings = linear_spec(
        model={"name": "own.py:net"}, device="cuda", optimizer={"name": "gd", "lr": 0.01}
    )
    probed = settings | {"probes": {"own": {"name": "own.py:loss", "every": 1}}}
    assert losses(execute(RunSpec.from_dict(probed))) == losses(
        execute(RunSpec.from_dict(settings))
    )
