"""The monitor as a callback of Hugging Face's `Trainer`. Needs the extra `transformers`."""

import inspect
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from effsharp.curvature.errors import warn
from effsharp.curvature.products.borrowing.kernels import shadow
from effsharp.errors import needing
from effsharp.monitoring.assessment import BLANK_ROW
from effsharp.monitoring.callbacks.attachment import PREFIX, Attachment
from effsharp.monitoring.signs.history import Row

with needing("HuggingFaceMonitor", "pip install transformers accelerate"):
    from transformers import Trainer, TrainerCallback
    from transformers.trainer_pt_utils import LabelSmoother

_LAYERS = f"{PREFIX}layers"
_IGNORED = -100


class HuggingFaceMonitor(Attachment, TrainerCallback):
    """`Trainer(..., callbacks=[HuggingFaceMonitor()])` monitors the trainer's `compute_loss`."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        trainer = _calling_trainer()
        if trainer.is_deepspeed_enabled:
            raise ValueError("HuggingFaceMonitor does not support DeepSpeed. DDP and FSDP2 work.")
        if self._loss_fn is None and type(trainer).training_step is not Trainer.training_step:
            warn(
                f"HuggingFaceMonitor measures compute_loss, and {type(trainer).__name__} has a "
                "training_step of its own. If that trains on another loss, pass it as loss_fn=."
            )
        trainer.model.train()  # as its first step is about to
        monitor = self._attach(
            trainer.model,
            trainer.optimizer,
            given["train_dataloader"],
            partial(step_loss, trainer),
            lambda _, metrics: self._log(trainer, metrics),
            others=[trainer, trainer.state, trainer.control],
            is_parallel=args.world_size > 1,
            steps=range(state.global_step, state.max_steps),
            accumulated=args.gradient_accumulation_steps,
            clip=args.max_grad_norm if args.max_grad_norm > 0 else None,
            reduction=partial(label_count, trainer),
        )
        monitor.load_state_dict(_saved(state))

    def on_step_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        assert self.monitor is not None
        self.monitor.step = state.global_step  # which also counts the steps that are skipped

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._detach()

    def _log(self, trainer: Any, metrics: Row) -> None:
        assert self.monitor is not None
        trainer.log(metrics)
        # Loggers take no lists, but the history, which checkpoints hold, does.
        trainer.state.log_history[-1][_LAYERS] = [*map(list, self.monitor.shares.items())]


def _calling_trainer() -> Any:
    """Callbacks are not given their trainer, whose loss and logger a subclass may have changed."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("HuggingFaceMonitor must be called by a transformers.Trainer")
    return frame.f_locals["self"]


def step_loss(trainer: Any, batch: Mapping[str, Any]) -> Tensor:
    """What a step would differentiate if all its batches, on all ranks, were this one."""
    args, has_function = trainer.args, trainer.compute_loss_func is not None
    repeats, items = args.gradient_accumulation_steps, None
    if "labels" in batch and (has_function or trainer.model_accepts_loss_kwargs):
        devices = args.world_size * max(args.n_gpu, 1) if args.average_tokens_across_devices else 1
        items = torch.tensor(label_count(trainer, batch) * repeats * devices, device=args.device)
    if (is_added := getattr(trainer, "loss_is_scaled_for_ga", None)) is None:
        is_added = has_function or items is not None
    with ExitStack() as stack:
        shadow(stack, trainer, "log", lambda *_, **__: None)
        if type(smoother := trainer.label_smoother) is LabelSmoother:
            shadow(stack, trainer, "label_smoother", partial(_smoothed, smoother))
        loss = trainer.compute_loss(trainer.model, dict(batch), num_items_in_batch=items)
    return loss * repeats if is_added else loss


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
    return total / (num_items_in_batch or labels.ne(smoother.ignore_index).sum())


def label_count(trainer: Any, batch: Mapping[str, Any]) -> int:
    """What the trainer's mean is over: the labels that count, or else the examples."""
    if not isinstance(labels := batch.get("shift_labels", batch.get("labels")), Tensor):
        return next(len(part) for part in batch.values() if isinstance(part, Tensor))
    if "shift_labels" not in batch and getattr(trainer, "_loss_shifts_labels", False):
        labels = labels[..., 1:]
    return int(labels.ne(_IGNORED).sum())


def _saved(state: Any) -> dict[str, Any]:
    """The monitor's state, from the log that a resumed trainer has loaded."""
    entries = [entry for entry in state.log_history if _LAYERS in entry]
    rows = []
    for entry in entries:
        row = {k.removeprefix(PREFIX): v for k, v in entry.items() if k.startswith(PREFIX)}
        counts = {k: type(v)(row.get(k, v)) for k, v in BLANK_ROW.items() if isinstance(v, int)}
        del row["layers"]
        rows.append(row | counts | {"step": entry["step"]})
    layers = [(entry["step"], *share) for entry in entries for share in entry[_LAYERS]]
    return {"step": state.global_step, "rows": rows, "layers": layers}
