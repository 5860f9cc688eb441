"""The callback of Hugging Face's Trainer, and plain loops under accelerate."""

import math
import tempfile

import pytest
import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from peft import LoraConfig, get_peft_model
from pytest import approx
from support.oracle import flat
from support.problems import classifier
from support.ranks import mesh, on_two_ranks, same_on_all
from torch import nn, optim
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    default_data_collator,
)

import effsharp
from effsharp.callbacks import HuggingFaceMonitor

pytestmark = pytest.mark.filterwarnings("ignore:`gradient_ch")

TOKENS = torch.randint(11, (48, 6), generator=torch.Generator().manual_seed(0))
LABELS = TOKENS.masked_fill(torch.arange(6) > torch.arange(48)[:, None] % 4 + 1, -100)
EXAMPLES = [{"input_ids": x, "labels": y} for x, y in zip(TOKENS, LABELS, strict=True)]
PROBE = [default_data_collator(EXAMPLES[i:j]) for i, j in [(32, 37), (37, 44)]]


@pytest.fixture(autouse=True)
def fresh_accelerator():
    AcceleratorState._reset_state(reset_partial_state=True)


def gpt(dropout=0.0, loss_type="ForCausalLM"):
    torch.manual_seed(0)
    sizes = {"vocab_size": 11, "n_positions": 6, "n_embd": 8, "n_layer": 1, "n_head": 2}
    drops = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout)
    model = GPT2LMHeadModel(GPT2Config(**sizes, **drops, bos_token_id=0, eos_token_id=0))
    model.loss_type = loss_type  # with None, the trainer's mean counts each row's first label too
    return model


def trainer_of(folder, callbacks, model=None, kind=Trainer, data=EXAMPLES, func=None, **options):
    defaults = {"per_device_train_batch_size": 4, "max_steps": 3, "learning_rate": 0.01}
    defaults |= {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
    args = TrainingArguments(str(folder), **defaults | options)
    return kind(
        model or gpt(), args, train_dataset=data, callbacks=callbacks, compute_loss_func=func
    )


def quick(probe=None, **options):
    return HuggingFaceMonitor(probe, **{"every": 2, "probe_batches": 2, "tol": 0.01} | options)


def next_token_loss(output, labels, weight=None):
    logits = output.logits[:, :-1].flatten(0, 1)
    return nn.functional.cross_entropy(logits, labels[:, 1:].flatten(), weight)


def test_rows_are_those_of_the_hand_written_loop(tmp_path):
    options = {"lr_scheduler_type": "constant", "train_sampling_strategy": "sequential"}
    options |= {"gradient_accumulation_steps": 2, "max_grad_norm": 0.1}
    trainer_of(tmp_path, [callback := HuggingFaceMonitor(PROBE, every=2)], **options).train()

    optimizer = optim.AdamW((model := gpt()).parameters(), 0.01, weight_decay=0)
    counted = {"reduction": lambda labels: labels[:, 1:].ne(-100).sum()}
    monitor = effsharp.Monitor(model, next_token_loss, PROBE, optimizer, 2, clip=0.1, **counted)
    for x, y in zip(TOKENS[:24].split(8), LABELS[:24].split(8), strict=True):
        optimizer.zero_grad()
        next_token_loss(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    assert callback.monitor.rows[1]["clip_factor"] < 1
    for row, expected in zip(callback.monitor.rows, monitor.rows, strict=True):
        assert (row["state"], row["suspect"]) == (expected["state"], expected["suspect"])
        for name in expected.keys() - {"error", "products", "state", "suspect"}:
            assert row[name] == approx(expected[name], rel=2e-3, nan_ok=True), name
    assert callback.monitor.layers().layer.tolist() == monitor.layers().layer.tolist()


def lora():
    config = LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
    return get_peft_model(gpt(0.1), config)


class Stream(IterableDataset):
    def __init__(self):
        self.generator = torch.Generator()

    def __iter__(self):
        return (EXAMPLES[i] for i in torch.randperm(48, generator=self.generator))


RECIPES = {
    "plain": dict,
    "bf16": lambda: {"bf16": True},
    "checkpoints": lambda: {"gradient_checkpointing": True},
    "reentrant": lambda: {
        "gradient_checkpointing": True,
        "gradient_checkpointing_kwargs": {"use_reentrant": True},
    },
    "lora": lambda: {"model": lora(), "gradient_checkpointing": True, "bf16": True},
    "stream": lambda: {"data": Stream()},
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_training_is_bit_identical(tmp_path, recipe):
    def trained(*callbacks):
        trainer = trainer_of(tmp_path, list(callbacks), **{"model": gpt(0.1)} | RECIPES[recipe]())
        trainer.train()
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        return flat(trainer.model.parameters()).tolist(), losses

    callback = quick()
    assert trained(callback) == trained()
    row = callback.monitor.rows[1]
    assert (row["step"], row["samples"]) == (2, 8)
    assert row["converged"]
    assert not row["differences"]
    assert math.isfinite(row["margin"])


WEIGHT = torch.linspace(0.1, 3, 11)


class Weighted(Trainer):
    calls = 0

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        self.calls += 1
        self.log({"own": 0.0})
        self.seen.append(labels := inputs.pop("labels"))
        return next_token_loss(model(**inputs), labels, WEIGHT)


def per_item(output, labels, num_items_in_batch):
    return 3 * next_token_loss(output, labels) * labels[:, 1:].ne(-100).sum() / num_items_in_batch


LOSSES = {
    "model's": dict,
    "first label": lambda: {"model": gpt(loss_type=None)},
    "smoothing": lambda: {"label_smoothing_factor": 0.1},
    "subclass": lambda: {"kind": Weighted},
    "function": lambda: {"func": per_item},
}


@pytest.mark.parametrize("loss", LOSSES)
def test_the_loss_is_the_one_that_trains(tmp_path, loss):
    options = {"train_sampling_strategy": "sequential", "gradient_accumulation_steps": 2}
    callback = quick([default_data_collator(EXAMPLES[:4])] * 2, raw_sharpness=False)
    options |= {"data": EXAMPLES[:4] * 2, "max_steps": 1} | LOSSES[loss]()
    (trainer := trainer_of(tmp_path, [callback], **options)).seen = []
    trained, (row,) = trainer.train().training_loss, callback.monitor.rows
    assert row["loss"] == approx(trained)
    logged = sum("own" in entry for entry in trainer.state.log_history)
    assert len(trainer.seen) == getattr(trainer, "calls", 0) == logged == 2 * (loss == "subclass")


@pytest.mark.parametrize("restores", [False, True])
def test_rows_are_logged_and_survive_a_resume(tmp_path, restores):
    class Logger(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            logged.update({state.global_step: logs} if "stability/margin" in logs else {})

    logged, options = {}, {"max_steps": 5, "save_strategy": "steps", "save_steps": 3}
    trainer_of(tmp_path, [whole := quick(), Logger()], **options).train()
    assert [logs["stability/s_eff"] for logs in logged.values()] == [
        *whole.monitor.to_frame().s_eff
    ]
    assert list(logged) == [0, 2, 4]
    options["restore_callback_states_from_checkpoint"] = restores
    trainer_of(tmp_path, [resumed := quick()], **options).train(str(tmp_path / "checkpoint-3"))
    assert resumed.monitor.to_frame()[:2].equals(whole.monitor.to_frame()[:2])
    assert (
        resumed.monitor.layers().query("step < 4").equals(whole.monitor.layers().query("step < 4"))
    )
    assert [row["step"] for row in resumed.monitor.rows] == [0, 2, 4]
    assert resumed.monitor.rows[2]["loss"] == whole.monitor.rows[2]["loss"]


@pytest.mark.parametrize("warmup", [0, 20])
def test_without_arguments_three_rows_take_few_passes(tmp_path, warmup, capsys):
    passes, model = [], gpt(0.1)
    model.register_forward_hook(lambda *_: passes.append(1))
    options = {"max_steps": 200, "warmup_steps": warmup, "logging_steps": 500}
    trainer_of(tmp_path, [callback := HuggingFaceMonitor()], model, **options).train()
    frame = callback.monitor.to_frame()
    assert frame.step.tolist() == [bool(warmup), 100, 199]
    assert (frame.margin > 0).all()
    assert frame.s_eff.isna().all()
    assert len(passes) - 200 <= 22
    printed = capsys.readouterr().out
    assert f"'stability/suspect': '{frame.suspect[2]}'" in printed
    assert "'stability/state': 'healthy'" in printed
    assert "s_eff" not in printed


def test_ruin_survives_a_resume(tmp_path):
    options = {"max_steps": 40, "save_strategy": "steps", "save_steps": 30, "learning_rate": 30}
    with pytest.warns(RuntimeWarning, match="ruined"):
        trainer_of(tmp_path, [whole := quick(every=5, eigenvalues=False)], **options).train()
    resumed = quick(every=5, eigenvalues=False)
    trainer_of(tmp_path, [resumed], **options).train(str(tmp_path / "checkpoint-30"))
    assert resumed.monitor.to_frame()[:6].equals(whole.monitor.to_frame()[:6])
    assert resumed.monitor.rows[-1]["state"] == "ruined"


def test_a_stream_that_measuring_would_use_up_is_refused(tmp_path):
    (stream := Stream()).source = (example for example in EXAMPLES)
    with pytest.warns(RuntimeWarning, match="Pass probe_data="):
        trainer_of(tmp_path, [quick()], data=stream).train()


def test_a_mistyped_option_is_refused_at_once():
    with pytest.raises(TypeError, match="budjet"):
        HuggingFaceMonitor(budjet=0.05)


@on_two_ranks
def test_a_trainer_in_two_processes():
    def trained(*callbacks):
        options = {"gradient_accumulation_steps": 2, "ddp_backend": "gloo"}
        with tempfile.TemporaryDirectory() as folder:
            (trainer := trainer_of(folder, list(callbacks), **options)).train()
        return flat(trainer.model.parameters()).tolist()

    callback = quick([PROBE[dist.get_rank()]], every=3)
    assert trained(callback) == trained()
    (row,) = callback.monitor.rows
    assert same_on_all(row)
    assert row["samples"] == 12
    assert row["loss"] == approx(next_token_loss(gpt()(TOKENS[32:44]), LABELS[32:44]).item())
    trained(callback := quick(every=3))
    assert callback.monitor.rows[0]["samples"] == 16


@on_two_ranks
def test_a_trainer_whose_weights_are_sharded():
    fully_shard((model := gpt()).transformer.h[0], mesh=mesh())
    callback = quick([PROBE[dist.get_rank()]])
    with tempfile.TemporaryDirectory() as folder:
        options = {"ddp_backend": "gloo", "max_steps": 1}
        trainer = trainer_of(folder, [callback], fully_shard(model, mesh=mesh()), **options)
        trainer.is_distributed_loading_by_transformers = True  # as it shards only on GPUs itself
        trainer.train()
    counted = {"reduction": lambda labels: labels[:, 1:].ne(-100).sum()}
    expected = effsharp.sharpness(gpt(), next_token_loss, PROBE, **counted).value
    assert callback.monitor.rows[0]["sharpness"] == approx(expected, rel=0.01)


def accelerated(monitored, group=None, **options):
    model, loss_fn, (x, y) = classifier(64)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2, **options)
    loaders = [DataLoader(TensorDataset(x.float(), y), 4, shuffle=s) for s in (True, False)]
    optimizer = optim.Adam(model.float().parameters(), 0.01)
    model, optimizer, loader, probe = accelerator.prepare(model, optimizer, *loaders)
    monitor = monitored and effsharp.Monitor(model, loss_fn, probe, optimizer, 3, group=group)
    for inputs, labels in loader:
        with accelerator.accumulate(model):
            accelerator.backward(loss_fn(model(inputs), labels))
            optimizer.step()
            optimizer.zero_grad()
    return flat(model.parameters()).tolist(), monitor and monitor.to_frame()


@pytest.mark.parametrize("precision", ["no", "bf16"])
def test_a_plain_accelerate_loop(precision):
    weights, rows = accelerated(True, mixed_precision=precision)
    assert weights == accelerated(False, mixed_precision=precision)[0]
    assert rows.step.tolist() == [0, 3, 6]
    assert rows.sharpness[0] == approx(effsharp.sharpness(*classifier(64)).value, rel=1e-3)


@on_two_ranks
def test_a_plain_accelerate_loop_in_two_processes():
    weights, rows = accelerated(True, dist.group.WORLD)
    assert weights == accelerated(False)[0]
    assert rows.samples.tolist() == [64] * 2
