"""The monitor as a callback of Hugging Face's `Trainer`. Needs the extra `transformers`."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import Number
from effsharp.curvature.products.batches import with_rows
from effsharp.curvature.products.borrowing.overrides import override, shadow
from effsharp.errors import needing
from effsharp.monitoring.assessment import BLANK_ROW
from effsharp.monitoring.callbacks.attachment import PREFIX, Attachment
from effsharp.monitoring.callbacks.backpropagation import backpropagated
from effsharp.monitoring.signs.history import Row

with needing("HuggingFaceMonitor", "pip install transformers accelerate"):
    from transformers import Trainer, TrainerCallback
    from transformers.trainer_pt_utils import LabelSmoother

_LAYERS, _STEP = f"{PREFIX}layers", f"{PREFIX}step"
_IGNORED = -100


class HuggingFaceMonitor(Attachment, TrainerCallback):
    """`Trainer(..., callbacks=[HuggingFaceMonitor()])` monitors the trainer's `training_step`."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        with self._setting_up():
            self._trainer = trainer = _calling_trainer()
            if trainer.is_deepspeed_enabled:
                raise ValueError("DeepSpeed is not supported. DDP and FSDP2 work.")
            trainer.model.train()  # as its first step is about to
            monitor = self._attach(
                trainer.model,
                trainer.optimizer,
                given["train_dataloader"],
                partial(step_loss, trainer),
                self._log,
                others=partial(touched_by_a_step, trainer),
                mean_over=partial(label_count, trainer),
                is_parallel=args.world_size > 1,
                steps=range(state.global_step, state.max_steps),
                accumulated=args.gradient_accumulation_steps,
                clip=args.max_grad_norm if (args.max_grad_norm or 0) > 0 else None,
            )
            monitor.load_state_dict(_saved(state))

    def on_pre_optimizer_step(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if self.monitor is not None:
            self._keep_up(self._trainer.optimizer, state.global_step)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._detach()

    def _log(self, step: int, metrics: Row) -> None:
        assert self.monitor is not None
        history = self._trainer.state.log_history
        count = len(history)
        # A subclass's `log` may add what it has gathered since the last entry, and then forget it.
        Trainer.log(self._trainer, metrics)
        # Loggers take no lists, but the history, which checkpoints hold, does.
        for entry in history[count:][-1:]:
            entry |= {_LAYERS: [*map(list, self.monitor.shares.items())], _STEP: step}


def _calling_trainer() -> Any:
    """Callbacks are not given their trainer, whose loss and logger a subclass may have changed."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("HuggingFaceMonitor must be called by a transformers.Trainer")
    return frame.f_locals["self"]


def step_loss(trainer: Any, batch: Any) -> Tensor:
    """What a step would differentiate if all its batches, on all ranks, were this one."""
    args, model = trainer.args, trainer.model_wrapped
    repeats = args.gradient_accumulation_steps

    def step() -> None:
        samples, items = trainer.get_batch_samples(iter([batch]), 1, args.device)
        trainer.current_gradient_accumulation_steps = repeats * len(samples)
        for inputs in samples:
            trainer.training_step(model, inputs, items if items is None else items * repeats)

    with ExitStack() as stack:
        shadow(stack, trainer, "log", lambda *_, **__: None)
        shadow(stack, model, "train", partial(_train, [(m, m.training) for m in model.modules()]))
        # This process and device stand for all.
        override(stack, args, "average_tokens_across_devices", False)
        override(stack, args, "_n_gpu", min(args.n_gpu, 1))
        if type(smoother := trainer.label_smoother) is LabelSmoother:
            shadow(stack, trainer, "label_smoother", partial(_smoothed, smoother))
        loss = backpropagated(step) * repeats
    scaler = trainer.accelerator.scaler
    return loss if scaler is None else loss / scaler.scale(torch.ones_like(loss))


def touched_by_a_step(trainer: Any) -> list[Any]:
    parts = [getattr(trainer, name) for name in ("state", "control", "lr_scheduler", "args")]
    parts += trainer.accelerator.scaler, getattr(trainer.model, "config", None)
    return [trainer, *parts, trainer.callback_handler]


def _train(modes: list[tuple[nn.Module, bool]], mode: bool = True) -> nn.Module:
    """For `model.train`, which would switch on the dropout that a held-out loss has set aside."""
    for module, was_training in modes:
        module.training = mode and was_training
    return modes[0][0]


def _smoothed(
    smoother: Any,
    output: Any,
    labels: Tensor,
    shift_labels: bool = False,
    num_items_in_batch: Any = None,
) -> Tensor:
    """The smoother's loss as a built-in one, which has a G."""
    logits = output["logits"] if isinstance(output, Mapping) else output[0]
    if shift_labels:
        logits, labels = logits[..., :-1, :], labels[..., 1:]
    total = torch.nn.functional.cross_entropy(
        logits.flatten(0, -2),
        labels.flatten(),
        reduction="sum",
        ignore_index=smoother.ignore_index,
        label_smoothing=smoother.epsilon,
    )
    return total / (
        labels.ne(smoother.ignore_index).sum() if num_items_in_batch is None else num_items_in_batch
    )


def label_count(trainer: Any, batch: Mapping[str, Any]) -> Number:
    """What the trainer's mean is over: the labels that count, or else the examples."""
    if not isinstance(labels := batch.get("shift_labels", batch.get("labels")), Tensor):
        return next(map(len, with_rows(batch)), 1)
    if "shift_labels" not in batch and getattr(trainer, "_loss_shifts_labels", False):
        labels = labels[..., 1:]
    return labels.ne(_IGNORED).sum()


def _saved(state: Any) -> dict[str, Any]:
    """The monitor's state, from the log that a resumed trainer has loaded."""
    entries = [entry for entry in state.log_history if _LAYERS in entry]
    rows, layers = [], list[tuple[Any, ...]]()
    for entry in entries:
        row = {"step": entry["step"]}
        row |= {k.removeprefix(PREFIX): v for k, v in entry.items() if k.startswith(PREFIX)}
        counts = (k for k, v in BLANK_ROW.items() if isinstance(v, int) and row.get(k, -1) >= 0)
        row |= {name: type(BLANK_ROW[name])(row[name]) for name in counts}
        layers += ((row["step"], *share) for share in row.pop("layers"))
        rows.append(row)
    return {"step": state.global_step, "rows": rows, "layers": layers}
