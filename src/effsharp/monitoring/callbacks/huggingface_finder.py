"""`find_lr` for Hugging Face's `Trainer`. Needs the extra `transformers`."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data import IterableDataset

from effsharp.curvature.devices import own_draws
from effsharp.curvature.errors import warn
from effsharp.curvature.preconditioners.of_optimizers import as_optimizers
from effsharp.curvature.products.batches import Data
from effsharp.curvature.products.borrowing.holdings import contents, restore
from effsharp.curvature.products.losses import Loss
from effsharp.curvature.ranks import Ranks
from effsharp.errors import needing
from effsharp.monitoring.callbacks.huggingface import label_count, step_loss, touched_by_a_step
from effsharp.monitoring.rates.advice import RateAdvice
from effsharp.monitoring.rates.finder import advise
from effsharp.monitoring.step import PlainStep, as_input, given_loss
from effsharp.monitoring.trials.loan import training_mode
from effsharp.monitoring.trials.loop import Loop
from effsharp.monitoring.trials.schedules import followed

with needing("find_huggingface_lr", "pip install transformers accelerate"):
    from transformers import Trainer

_PRECISIONS = {"fp16": torch.float16, "bf16": torch.bfloat16}


def find_huggingface_lr(
    trainer: Trainer, *, validation: Data | None = None, budget: int | None = None, seed: int = 0
) -> RateAdvice:
    """`effsharp.find_lr` for the run that `trainer.train()` would make. Nothing is left changed.

    Call it on every rank. `validation` takes batches as the training loader gives them.
    """
    if not isinstance(trainer, Trainer):
        raise TypeError(f"trainer must be a transformers.Trainer, got {type(trainer).__name__}")
    if trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled:
        raise ValueError("find_huggingface_lr does not support DeepSpeed or FSDP. DDP works.")
    if trainer.optimizer is not None:
        warn(
            "The trainer already has an optimizer, which ignores args.learning_rate. To use the "
            "advice, build the optimizer or the trainer anew."
        )
    return _advise(trainer, validation, budget, seed)


def _advise(trainer: Any, validation: Data | None, budget: int | None, seed: int) -> RateAdvice:
    args, holders = trainer.args, [vars(trainer), vars(trainer.accelerator)]
    ranks = Ranks(dist.group.WORLD if args.world_size > 1 else None)
    with ranks.together(), ExitStack() as stack:
        stack.callback(restore, contents(holders))
        stack.callback(restore, contents(vars(trainer.accelerator).values()))
        stack.enter_context(own_draws(args.device))
        stack.enter_context(training_mode(trainer.model))
        _checkpoint_activations(trainer, stack)
        loader = trainer.get_train_dataloader()
        *_, steps = trainer.set_initial_training_values(args, loader)
        if isinstance(loader.dataset, IterableDataset):  # which would wait for the other ranks
            loader = loader.base_dataloader
        if trainer._created_lr_scheduler:  # by an earlier run, after which it has ended
            trainer.lr_scheduler = None
        trainer.create_optimizer()
        (optimizer,) = as_optimizers(trainer.optimizer)
        stack.callback(restore, contents([vars(optimizer), *optimizer.param_groups]))
        trainer.create_scheduler(steps)
        loop = Loop(
            PlainStep(
                trainer.model,
                partial(step_loss, trainer),
                touched_by_a_step(trainer),
            ),
            Loss(given_loss, partial(label_count, trainer)),
            [optimizer],
            args.gradient_accumulation_steps,
            args.max_grad_norm if (args.max_grad_norm or 0) > 0 else None,
            _PRECISIONS.get(trainer.accelerator.mixed_precision),
            ranks=ranks,
        )
        schedule = followed(optimizer, [(trainer.lr_scheduler, 1)], steps)
        return advise(loop, loader, None, steps, schedule, validation, budget, seed, as_input)


def _checkpoint_activations(trainer: Any, stack: ExitStack) -> None:
    """The trainer would switch it on as it begins, and a step may not fit in memory without it."""
    model, args = trainer.model, trainer.args
    if args.activation_checkpointing and not model.is_activation_checkpointing:
        for module in model.modules():
            holders = vars(module), module._forward_hooks
            stack.callback(restore, [(holder, dict(holder)) for holder in holders])
        options = dict(args.activation_checkpointing_kwargs or {})
        own = {name: options.pop(name) for name in ("every_n_layers", "offload") if name in options}
        model.activation_checkpointing_enable(options or None, **own)
