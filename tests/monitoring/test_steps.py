"""The callbacks measure the loss that trains, whatever a subclass puts on the way to it."""

import contextlib
import copy
import math
import os
import warnings

import lightning
import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from pytest import approx
from support.oracle import flat
from support.problems import classifier, train
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
from transformers.integrations import flash_attention

import effsharp
from effsharp.callbacks import HuggingFaceMonitor, LightningMonitor

X, Y = (t.float() if t.is_floating_point() else t for t in classifier(16)[2])
LOSS = nn.CrossEntropyLoss()
EXAMPLES = [{"x": x, "labels": y} for x, y in zip(X, Y.tolist(), strict=True)]


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = classifier()[0].float()

    def forward(self, x, labels):
        return {"loss": LOSS(self.net(x), labels)}

    def training_step(self, batch, _):
        return self(*batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(module, *callbacks, data=None, **options):
    quiet = ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"]
    options = dict.fromkeys(quiet, False) | {"max_steps": 2, "accelerator": "cpu"} | options
    trainer = lightning.Trainer(callbacks=list(callbacks), **options)
    trainer.fit(module, data or DataLoader(TensorDataset(X, Y), 16))
    return trainer


def trained(folder, kind, *callbacks, model=None, data=EXAMPLES, **options):
    AcceleratorState._reset_state(reset_partial_state=True)
    defaults = {"max_steps": 2, "use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    defaults |= {"per_device_train_batch_size": 16, "optim": "sgd", "learning_rate": 0.1}
    args = TrainingArguments(str(folder), **defaults | options)
    (
        trainer := kind(model or Module(), args, train_dataset=data, callbacks=list(callbacks))
    ).train()
    return trainer


def assert_measures(callback, loss_fn, x=X):
    model, row = classifier()[0].float(), callback.monitor.rows[0]
    assert row["loss"] == approx(loss_fn(model(x), Y).item(), rel=1e-5)
    assert row["s_eff"] == approx(effsharp.sharpness(model, loss_fn, (x, Y)).value, rel=2e-3)


class Prepares(Trainer):
    def _prepare_inputs(self, inputs):
        return super()._prepare_inputs(inputs | {"x": 2 * inputs["x"]})


class Samples(Trainer):
    def get_batch_samples(self, *arguments):
        batches, items = super().get_batch_samples(*arguments)
        return [batch | {"x": 2 * batch["x"]} for batch in batches], items


class InHalves(Trainer):
    def training_step(self, model, inputs, num_items_in_batch=None):
        total = torch.zeros(())
        for x, y in zip(inputs["x"].chunk(2), inputs["labels"].chunk(2), strict=True):
            loss = model(2 * x, y)["loss"] / (2 * self.args.gradient_accumulation_steps)
            self.accelerator.backward(loss)
            total += loss.detach()
        self.norm = nn.utils.clip_grad_norm_(model.parameters(), 100).item()
        return total


@pytest.mark.parametrize("accumulated", [1, 2])
@pytest.mark.parametrize("kind", [Prepares, Samples, InHalves])
def test_a_trainers_subclass(tmp_path, kind, accumulated):
    options = {"gradient_accumulation_steps": accumulated, "data": EXAMPLES * accumulated}
    probe = [{"x": X, "labels": Y}]
    trained(tmp_path, kind, callback := HuggingFaceMonitor(probe, every=9), **options)
    assert_measures(callback, LOSS, 2 * X)


def test_a_summed_loss_and_a_plain_step_that_pays_for_no_check(tmp_path):
    class Summing(Trainer):
        def compute_loss(self, model, inputs, **_):
            dtypes.add(model.net[0].weight.dtype)
            return -model.net(inputs["x"]).log_softmax(1).gather(1, inputs["labels"][:, None]).sum()

    callback, dtypes = HuggingFaceMonitor(every=9, probe_batches=4), set()
    trained(tmp_path, Summing, callback, per_device_train_batch_size=4)
    expected = 4 * effsharp.sharpness(classifier()[0].float(), LOSS, (X, Y)).value
    assert callback.monitor.rows[0]["s_eff"] == approx(expected, rel=2e-3)
    assert dtypes == {torch.float32}


@pytest.mark.parametrize(
    "hook", ["on_before_batch_transfer", "on_after_batch_transfer", "on_train_batch_start"]
)
def test_a_modules_hooks_on_the_batch(hook):
    def double(_, batch, __):
        batch[0] = 2 * batch[0]
        return None if hook == "on_train_batch_start" else batch

    fit(type("Doubled", (Module,), {hook: double})(), callback := LightningMonitor(every=9))
    assert_measures(callback, LOSS, 2 * X)


def test_a_modules_own_backward_pass():
    class Tripled(Module):
        def backward(self, loss):
            loss.backward(torch.tensor(3.0))

    fit(Tripled(), callback := LightningMonitor(every=9))
    assert_measures(callback, lambda f, y: 3 * LOSS(f, y))


@pytest.mark.parametrize("eigenvalues", [True, False])
@pytest.mark.parametrize("precision", ["64-true", "bf16-true", "16-true", "bf16-mixed"])
def test_a_step_that_relies_on_the_trainers_precision(precision, eigenvalues):
    class Casting(Module):
        def training_step(self, batch, _):
            return self(batch[0].to(self.dtype) @ torch.eye(3), batch[1])

    callback = LightningMonitor(every=9, eigenvalues=eigenvalues)
    fit(Casting(), callback, precision=precision)
    assert callback.monitor.rows[0]["loss"] == approx(Module()(X, Y)["loss"].item(), rel=0.02)


class Memory:
    def __init__(self):
        self.queue, self.counts, self.calls = torch.zeros(16, 3), np.zeros(1), 0


def distilled(owner, student, x, y):
    """Updates a teacher before the loss, and a queue that the loss reads."""
    with torch.no_grad():
        for own, other in zip(owner.teacher[0].parameters(), student.parameters(), strict=True):
            own.mul_(0.5).add_(other, alpha=0.5)
        owner.memory.queue.mul_(0.5).add_(owner.teacher[0](x))
    owner.memory.counts += 1
    owner.memory.calls += 1
    return LOSS(output := student(x), y) + (output * owner.memory.queue).mean()


def state_of(owner, model):
    tensors = [*model.parameters(), *owner.teacher[0].parameters(), owner.memory.queue]
    return flat(tensors).tolist(), owner.memory.calls, owner.memory.counts.tolist()


@pytest.mark.filterwarnings("ignore:the second derivative takes what is detached")
def test_a_teacher_and_a_queue_are_left_as_they_were(tmp_path):
    class Student(Module):
        def __init__(self):
            super().__init__()
            self.teacher, self.memory = [classifier(seed=1)[0].float()], Memory()

        def training_step(self, batch, _):
            return distilled(self, self.net, *batch)

    class Distiller(Trainer):
        def __init__(self, *arguments, **options):
            self.teacher, self.memory = [classifier(seed=1)[0].float()], Memory()
            super().__init__(*arguments, **options)

        def compute_loss(self, model, inputs, **_):
            return distilled(self, model.net, inputs["x"], inputs["labels"])

        def training_step(self, *arguments):
            loss = super().training_step(*arguments)
            self.memory.queue.neg_()
            return loss

    callbacks = LightningMonitor(every=1), HuggingFaceMonitor(every=1)
    modules = [fit(Student(), *given).lightning_module for given in (callbacks[:1], ())]
    trainers = [trained(tmp_path, Distiller, *given) for given in (callbacks[1:], ())]
    assert state_of(modules[0], modules[0]) == state_of(modules[1], modules[1])
    assert state_of(trainers[0], trainers[0].model) == state_of(trainers[1], trainers[1].model)
    first, second = (callback.monitor.rows[0] for callback in callbacks)
    assert first["converged"]
    assert second["converged"]


@pytest.mark.parametrize("eigenvalues", [True, False])
def test_flash_attention(tmp_path, monkeypatch, eigenvalues):
    def kernel(q, k, v, *_, **__):
        assert q.dtype == torch.bfloat16
        heads = (t.transpose(1, 2) for t in (q, k, v))
        return functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2)

    def first_row(attention):
        torch.manual_seed(0)
        sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
        model = LlamaForCausalLM(LlamaConfig(vocab_size=7, num_hidden_layers=1, **sizes)).bfloat16()
        model.config._attn_implementation_internal = attention
        data = [{"input_ids": (tokens := torch.randint(7, (4,))), "labels": tokens} for _ in "abcd"]
        callback = HuggingFaceMonitor(every=9, eigenvalues=eigenvalues)
        trained(tmp_path, Trainer, callback, model=model, data=data, bf16=True, max_steps=1)
        assert model.config._attn_implementation == attention
        return [callback.monitor.rows[0][name] for name in ("loss", "sharpness")]

    monkeypatch.setattr(flash_attention, "_flash_attention_forward", kernel)
    assert first_row("flash_attention_2") == approx(first_row("sdpa"), rel=2e-3, nan_ok=True)


def test_rows_go_on_under_a_new_optimizer(tmp_path):
    class Switching(Module):
        def configure_optimizers(self):
            return (torch.optim.SGD if self.current_epoch else torch.optim.Adam)(
                self.parameters(), 0.1
            )

        def on_train_epoch_start(self):
            if self.current_epoch == 1:
                self.trainer.strategy.setup_optimizers(self.trainer)

    class Replacing(Trainer):
        def _maybe_log_save_evaluate(self, *arguments, **options):
            self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1)

    fit(Switching(), first := LightningMonitor(every=1), max_steps=3)
    trained(
        tmp_path, Replacing, second := HuggingFaceMonitor(every=1), max_steps=3, optim="adamw_torch"
    )
    for frame in (first.monitor.to_frame(), second.monitor.to_frame()):
        assert (frame.s_eff == frame.sharpness).tolist() == [False, True, True]


class Adversarial(Trainer):
    def training_step(self, model, inputs, *arguments):
        super().training_step(model, inputs, *arguments)
        nudged = inputs | {"x": inputs["x"] + model.net[0].weight.grad.sign().mean()}
        return super().training_step(model, nudged, *arguments)


class WithCritic(Trainer):
    def training_step(self, model, *arguments):
        self.critic = getattr(self, "critic", None) or torch.optim.Adam(model.net[2].parameters())
        loss = super().training_step(model, *arguments)
        self.critic.step()
        return loss


@pytest.mark.parametrize(
    ("kind", "cause"), [(Adversarial, "reads gradients"), (WithCritic, "steps Adam")]
)
def test_a_step_that_has_no_one_loss_is_named_and_training_goes_on(tmp_path, kind, cause):
    with pytest.warns(RuntimeWarning, match=f"monitor has stopped.*{cause}") as caught:
        watched = trained(tmp_path, kind, callback := HuggingFaceMonitor(every=1)).model
    assert sum(cause in str(warning.message) for warning in caught) == 1
    assert (callback.monitor.rows, cause in callback.monitor.failure) == ([], True)
    assert flat(watched.parameters()).equal(flat(trained(tmp_path, kind).model.parameters()))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, KeyError])
@pytest.mark.parametrize("place", ["loss", "callback"])
def test_a_monitor_that_fails_warns_once_and_changes_nothing(place, error):
    def fail_later(*pair):
        if monitor.step > 1:
            raise error("the cause")
        return loss_fn(*pair) if len(pair) > 1 else None

    model, loss_fn, data = classifier()
    twin, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.1)
    own, callback = (fail_later, None) if place == "loss" else (loss_fn, fail_later)
    monitor = effsharp.Monitor(model, own, data, optimizer, 1, callback=callback)
    optimizer.register_step_post_hook(lambda *_: None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        train(model, loss_fn, data, optimizer, 4)
    train(twin, loss_fn, data, torch.optim.SGD(twin.parameters(), 0.1), 4)
    assert ["the cause" in str(warning.message) for warning in caught] == [True]
    assert monitor.rows[0]["margin"] > 0
    assert flat(model.parameters()).equal(flat(twin.parameters()))


def test_a_bad_option_is_refused_before_training():
    with pytest.raises(ValueError, match="budget"):
        LightningMonitor(budget=-1)


class Lazy(Dataset):
    """It would open its file at the first read."""

    def __init__(self):
        self.main = os.getpid()

    def __len__(self):
        return 16

    def __getitem__(self, index):
        assert os.getpid() != self.main
        return X[index], Y[index]


class LazyStream(Lazy, IterableDataset):
    def __iter__(self):
        return map(self.__getitem__, range(16))


@pytest.mark.parametrize("kind", [Lazy, LazyStream])
def test_only_workers_touch_the_data_of_a_loader_that_has_them(kind):
    loader = DataLoader(kind(), 4, num_workers=1, persistent_workers=True)
    fit(Module(), callback := LightningMonitor(every=9), data=loader)
    assert_measures(callback, LOSS)


def test_a_monitor_may_share_a_loader_with_persistent_workers():
    def weights(is_monitored):
        model = classifier()[0].float()
        loader = DataLoader(Lazy(), 4, True, num_workers=1, persistent_workers=True)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        watching = effsharp.Monitor(model, LOSS, loader, optimizer, 9, eigenvalues=False)
        with watching if is_monitored else contextlib.nullcontext(watching.close()):
            for batch in loader:
                train(model, LOSS, batch, optimizer)
        return flat(model.parameters()).tolist()

    assert weights(True) == weights(False)


@pytest.mark.parametrize("has_probe", [False, True])
def test_lists_of_examples_are_counted_by_the_loader_or_not_at_all(has_probe):
    class OnLists(Module):
        def training_step(self, batch, _):
            return sum(LOSS(self.net(x), y) for x, y in zip(*batch, strict=True)) / len(batch[0])

    data = [(X[i : i + 2], Y[i : i + 2]) for i in range(10)]
    loader = DataLoader(data, 4, collate_fn=lambda items: tuple(zip(*items, strict=True)))
    callback = LightningMonitor([loader.collate_fn(data[:5])] if has_probe else None, every=9)
    fit(OnLists(), callback, data=loader)
    assert callback.monitor.rows[0]["samples"] == approx(math.nan if has_probe else 10, nan_ok=True)
