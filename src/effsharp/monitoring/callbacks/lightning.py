"""The monitor as a callback of Lightning's `Trainer`. Needs the extra `lightning`."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from effsharp.curvature.products.borrowing.holdings import (
    Holdings,
    contents,
    generators_among,
    restore,
    rewound,
)
from effsharp.curvature.products.borrowing.overrides import shadow
from effsharp.curvature.products.trees import tensors_in
from effsharp.errors import needing
from effsharp.monitoring.callbacks.attachment import PREFIX, Attachment
from effsharp.monitoring.callbacks.backpropagation import backpropagated
from effsharp.monitoring.signs.history import Row

with needing("LightningMonitor", "pip install lightning"):
    from lightning.pytorch import Callback, LightningDataModule

_TAKE_TEXT = ("CSVLogger", "WandbLogger")
_UNKNOWN_LENGTH = 200
_HALVES = {torch.float16, torch.bfloat16}


class LightningMonitor(Attachment, Callback):
    """`Trainer(callbacks=[LightningMonitor()])` monitors the module's `training_step`."""

    _loaded: Mapping[str, Any] | None = None
    _printed: str | None = None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        earlier, is_stepped = self.state_dict(), self._loss_fn is None
        by_norm = trainer.gradient_clip_algorithm in (None, "norm")
        with self._setting_up():
            self._require_support(trainer, module)
            monitor = self._attach(
                module,
                trainer.optimizers,
                trainer.train_dataloader,
                partial(step_loss, trainer),
                partial(self._log, trainer),
                prepare=partial(_without_trace, transferred if is_stepped else _prepared, trainer),
                others=partial(touched_by_a_step, trainer),
                is_parallel=trainer.world_size > 1,
                steps=range(trainer.global_step, trainer.global_step + _steps_left(trainer)),
                accumulated=trainer.accumulate_grad_batches,
                clip=(by_norm and trainer.gradient_clip_val) or None,
            )
            if earlier and trainer.global_step:
                monitor.load_state_dict(earlier)
            self._loaded = None

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        self._keep_up(trainer.optimizers, trainer.global_step)

    def on_train_end(self, *_: Any) -> None:
        self._detach()

    def on_exception(self, *_: Any) -> None:
        self._detach()

    def state_dict(self) -> dict[str, Any]:
        return dict(self._loaded or (self.monitor.state_dict() if self.monitor else {}))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict

    def _log(self, trainer: Any, step: int, metrics: Row) -> None:
        numbers = {name: value for name, value in metrics.items() if not isinstance(value, str)}
        for logger in trainer.loggers:
            logger.log_metrics(metrics if type(logger).__name__ in _TAKE_TEXT else numbers, step)
        words = f"{metrics.get(PREFIX + 'state')}, suspect {metrics.get(PREFIX + 'suspect')}"
        if words != self._printed and trainer.is_global_zero:
            margin, self._printed = metrics[PREFIX + "margin"], words
            trainer.lightning_module.print(f"effsharp, step {step}: {words}, margin {margin:.2f}")

    def _require_support(self, trainer: Any, module: Any) -> None:
        strategies = {kind.__name__ for kind in type(trainer.strategy).__mro__}
        for name in strategies & {"DeepSpeedStrategy", "FSDPStrategy"}:
            raise ValueError(
                f"{name} is not supported. DDP works, and FSDP2 through ModelParallelStrategy."
            )
        if self._loss_fn is None and steps_itself(module):
            raise ValueError(
                "LightningMonitor cannot repeat a training_step that steps its optimizers or "
                "draws its batches itself. Pass loss_fn=, for loss_fn(module(x), y)."
            )


def step_loss(trainer: Any, batch: Any) -> Tensor:
    """What the module backpropagates for a batch that has been `transferred`."""
    module = trainer.lightning_module
    takes_index = len(inspect.signature(module.training_step).parameters) > 1

    def step() -> None:
        own = _batch_hook(trainer, "on_after_batch_transfer")(batch, 0)
        # Batch 0 comes last, as steps like to save pictures on it. A step may skip a batch.
        for index in (1, 2, 0):
            module.on_train_batch_start(own, index)
            with _precision(trainer):
                output = module.training_step(own, *[index] * takes_index)
            if output is not None:
                module.on_before_backward(
                    loss := output["loss"] if isinstance(output, Mapping) else output
                )
                module.backward(loss)
                break

    with ExitStack() as stack:
        for name in ("log", "log_dict"):
            shadow(stack, module, name, lambda *_, **__: None)
        for logger in trainer.loggers:
            shadow(stack, logger, "log_metrics", lambda *_, **__: None)
        return backpropagated(step)


def _precision(trainer: Any) -> AbstractContextManager[None]:
    """The trainer's, unless that is for half-precision weights, and they have been widened."""
    dtypes = {p.dtype for p in trainer.lightning_module.parameters()}
    is_widened = trainer.precision.endswith("16-true") and not dtypes & _HALVES
    return nullcontext() if is_widened else trainer.precision_plugin.train_step_context()


def transferred(trainer: Any, batch: Any) -> Any:
    """From the loader to the device."""
    batch = trainer.precision_plugin.convert_input(batch)
    batch = _batch_hook(trainer, "on_before_batch_transfer")(batch, 0)
    return _batch_hook(trainer, "transfer_batch_to_device")(batch, trainer.strategy.root_device, 0)


def _without_trace(prepare: Callable[[Any, Any], Any], trainer: Any, batch: Any) -> Any:
    """The probe is prepared once, apart from the step, so hooks may hand nothing on to that."""
    holdings = Holdings([module := trainer.lightning_module, trainer.datamodule])
    state, own = contents([vars(module), *holdings.containers]), dict(vars(module))
    try:
        with rewound(generators_among(holdings.others)):
            batch = prepare(trainer, batch)
        kept = [k for k, v in vars(module).items() if v is not own.get(k) and tensors_in(v)]
    finally:
        restore(state)
    if kept and prepare is transferred:
        raise ValueError(
            f"a hook keeps a part of each batch in self.{kept[0]}, before the batch is on the "
            "device. Do that in on_after_batch_transfer, which is repeated with the step."
        )
    return batch


def _prepared(trainer: Any, batch: Any) -> Any:
    return _batch_hook(trainer, "on_after_batch_transfer")(transferred(trainer, batch), 0)


def _batch_hook(trainer: Any, name: str) -> Callable[..., Any]:
    """A data module's own comes before the module's."""
    hook = getattr(trainer.datamodule, name, None)
    is_own = hook and getattr(hook, "__func__", None) is not getattr(LightningDataModule, name)
    return getattr(trainer.datamodule if is_own else trainer.lightning_module, name)


def touched_by_a_step(trainer: Any) -> list[Any]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    return [trainer, trainer.datamodule, *schedulers]


def steps_itself(module: Any) -> bool:
    """Whether its step draws its batches or steps its optimizers."""
    draws_batches = "dataloader_iter" in inspect.signature(module.training_step).parameters
    return draws_batches or not module.automatic_optimization


def _steps_left(trainer: Any) -> int:
    total = trainer.estimated_stepping_batches
    return total - trainer.global_step if 0 < total < math.inf else _UNKNOWN_LENGTH
