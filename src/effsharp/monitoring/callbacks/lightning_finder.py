"""`find_lr` for Lightning's `Trainer`. Needs the extra `lightning`.

Only a fit sets up the data, the processes and the optimizer, so one is begun that takes no step.
"""

import math
import pickle
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from effsharp.curvature.devices import CPU, own_draws
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.borrowing.holdings import contents, generators_rewound, restore
from effsharp.curvature.products.borrowing.overrides import override, shadow
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.ranks import Ranks
from effsharp.errors import needing
from effsharp.monitoring.callbacks.lightning import (
    step_loss,
    steps_itself,
    touched_by_a_step,
    transferred,
)
from effsharp.monitoring.rates.advice import RateAdvice
from effsharp.monitoring.rates.finder import advise
from effsharp.monitoring.step import PlainStep, as_input, given_loss
from effsharp.monitoring.trials.loop import Loop
from effsharp.monitoring.trials.schedules import followed

with needing("find_lightning_lr", "pip install lightning"):
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers.logger import DummyLogger

_PRECISIONS = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}
_SHARDING = {"DeepSpeedStrategy", "FSDPStrategy", "ModelParallelStrategy"}
_CHANGING_THE_RUN = {"BaseFinetuning", "GradientAccumulationScheduler"}
_SILENCED = ("configure_callbacks", "on_train_start", "on_train_end", "on_fit_end")


def find_lightning_lr(
    trainer: Any,
    module: Any,
    train_dataloaders: Any = None,
    *,
    datamodule: Any = None,
    validation: Data | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> RateAdvice:
    """`effsharp.find_lr` for the run that `trainer.fit` would make with the same arguments.

    The trainer's callbacks and loggers see nothing of it. `validation` takes batches as the
    training loader gives them.
    """
    _require_support(trainer, module)
    with ExitStack() as stack:
        # A strategy may spawn processes, from which only files come back.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        override(stack, trainer, "callbacks", [_Finder(folder, validation, budget, seed)])
        override(stack, trainer, "loggers", [DummyLogger()] if trainer.loggers else [])
        if hasattr(launcher := trainer.strategy.launcher, "_already_fit"):  # which spawns once
            override(stack, launcher, "_already_fit", False)
        override(stack, trainer, "num_sanity_val_steps", 0)
        override(stack, trainer.fit_loop, "max_epochs", trainer.max_epochs)
        for hook in _SILENCED:
            shadow(stack, module, hook, _nothing)
        _keep(stack, module)
        # A process that has started CUDA cannot fork the others.
        stack.enter_context(own_draws(CPU if launcher else trainer.strategy.root_device))
        stack.enter_context(generators_rewound([train_dataloaders, datamodule, module]))
        try:
            trainer.fit(module, train_dataloaders, datamodule=datamodule)
        except SystemExit:  # Lightning's answer to Ctrl-C
            if trainer.interrupted:
                raise KeyboardInterrupt from None
            raise
        for path in folder.iterdir():
            advice: RateAdvice = pickle.loads(path.read_bytes())
            return advice
    raise ValueError("the trainer has no step left to take: make a new one")


@dataclass(eq=False)
class _Finder(Callback):
    folder: Path
    validation: Data | None
    budget: int | None
    seed: int

    def on_train_start(self, trainer: Any, module: Any) -> None:
        with (ranks := Ranks(dist.group.WORLD if trainer.world_size > 1 else None)).together():
            with ExitStack() as stack:  # the step may need what these hooks prepare
                for name in ("log", "log_dict"):
                    shadow(stack, module, name, _nothing)
                type(module).on_train_start(module)
                module.on_train_epoch_start()
            advice = self._advise(trainer, module, ranks)
        (self.folder / str(trainer.global_rank)).write_bytes(pickle.dumps(advice))
        trainer.fit_loop.max_epochs = 0

    def _advise(self, trainer: Any, module: Any, ranks: Ranks) -> RateAdvice:
        if not 0 < (steps := trainer.estimated_stepping_batches - trainer.global_step) < math.inf:
            raise ValueError("the run's length is not known: give the trainer max_steps")
        if isinstance(loader := trainer.train_dataloader, Mapping | list | tuple):
            raise ValueError("find_lightning_lr takes one training loader")
        if len(trainer.optimizers) != 1 or not trainer.optimizers[0].param_groups:
            raise ValueError("find_lightning_lr needs configure_optimizers to give one optimizer")
        (optimizer,), accumulate = trainer.optimizers, trainer.accumulate_grad_batches
        epoch = math.ceil(min(trainer.num_training_batches / accumulate, steps))
        schedulers = [
            (each.scheduler, each.frequency * (epoch if each.interval == "epoch" else 1))
            for each in trainer.lr_scheduler_configs
        ]
        schedule = followed(
            optimizer, schedulers, steps, lambda s: module.lr_scheduler_step(s, None)
        )

        def clip(_: list[Tensor]) -> None:
            how = trainer.gradient_clip_val, trainer.gradient_clip_algorithm
            module.configure_gradient_clipping(optimizer, *how)

        model = PlainStep(
            module, partial(step_loss, trainer), [*touched_by_a_step(trainer), optimizer]
        )
        loss, autocast = Loss(given_loss, lambda _: 1), _PRECISIONS.get(trainer.precision)
        loop = Loop(model, loss, [optimizer], accumulate, clip, autocast, ranks=ranks)
        options = self.validation, self.budget, self.seed, partial(_read, trainer)
        return advise(loop, loader, None, steps, schedule, *options)


def _require_support(trainer: Any, module: Any) -> None:
    kinds = {
        kind.__name__ for x in (trainer.strategy, *trainer.callbacks) for kind in type(x).__mro__
    }
    for name in _SHARDING & kinds:
        raise ValueError(f"find_lightning_lr does not support {name}. DDP works.")
    for name in _CHANGING_THE_RUN & kinds:
        raise ValueError(
            f"find_lightning_lr cannot repeat what a {name} does to the run. Use a trainer without "
            "it, and set up the stage whose rate you want."
        )
    is_lightnings = module.optimizer_step.__module__.startswith("lightning.")
    if steps_itself(module) or not is_lightnings:
        raise ValueError(
            "find_lightning_lr cannot repeat a module that steps its optimizers or draws its "
            "batches itself. Use effsharp.find_lr, with its loss_fn and schedule."
        )


def _keep(stack: ExitStack, module: nn.Module) -> None:
    """A fit moves and converts the module, and its hooks may set attributes or freeze weights."""
    holders = (h for part in module.modules() for h in (vars(part), part._buffers))
    stack.callback(restore, contents(holders))
    for p in module.parameters():
        if not nn.parameter.is_lazy(p):
            override(stack, p, "requires_grad", p.requires_grad)
            override(stack, p, "data", p.data)


def _read(trainer: Any, batch: Any) -> Any:
    return as_input(transferred(trainer, batch))


def _nothing(*_: Any, **__: Any) -> None:
    pass
