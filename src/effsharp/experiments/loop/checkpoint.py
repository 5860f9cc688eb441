"""Saving a run at the end of an epoch or of its training, and taking it up again."""

import io
import json
import logging
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from effsharp.errors import InputError
from effsharp.experiments.loop import streams
from effsharp.experiments.loop.state import Run
from effsharp.files import atomic_writer

FORMAT_VERSION = 1
_UNREADABLE = RuntimeError, EOFError, OSError, pickle.UnpicklingError, LookupError, ValueError
_log = logging.getLogger("effsharp")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str
    """Of the spec and the code. A checkpoint with another belongs to another run."""

    def save(self, run: Run) -> None:
        on_cuda = run.spec.device == "cuda"
        state = {
            "format_version": FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "step": run.step,
            "learner": run.learner.state_dict(),
            "cpu_generator": torch.get_rng_state(),
            "cuda_generator": torch.cuda.get_rng_state() if on_cuda else None,
            "other_generators": streams.saved(run.learner.model),
            "probe_state": run.probe_state,
            "records": json.dumps([run.records, run.cpu_seconds, run.wall_seconds]),
        }
        # Through a buffer: torch.save reports a full disk as an opaque RuntimeError.
        torch.save(state, buffer := io.BytesIO())
        with atomic_writer(self.path) as stream:
            stream.write(buffer.getbuffer())

    def restore(self, run: Run) -> None:
        """Bring a freshly prepared run to the saved step, if there is a checkpoint of it."""
        if not self.path.exists():
            return
        try:
            with safe_globals(_classes_in_state(run.learner.optimizer)):
                if foreign := get_unsafe_globals_in_checkpoint(self.path):
                    raise InputError(
                        f"Cannot resume from {self.path}: it holds {', '.join(sorted(foreign))}, "
                        "and a state may hold only tensors and plain values. Delete it to start "
                        "this run again."
                    )
                state = torch.load(self.path, weights_only=True)
            version = state["format_version"]
        except InputError:
            raise
        except _UNREADABLE as error:
            raise InputError(
                f"The checkpoint {self.path} is corrupt. Delete it to start this run again."
            ) from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {version}, and this effsharp reads up to "
                f"{FORMAT_VERSION}. Upgrade effsharp."
            )
        if state["fingerprint"] != self.fingerprint:
            _log.info("%s: the code or spec has changed, so it starts again", run.spec.name)
            return
        run.step = state["step"]
        run.learner.load_state_dict(state["learner"])
        torch.set_rng_state(state["cpu_generator"])
        if state["cuda_generator"] is not None:
            torch.cuda.set_rng_state(state["cuda_generator"])
        if others := state.get("other_generators"):  # the first checkpoints lack them
            streams.restore(run.learner.model, others)
        run.probe_state.update({k: v.to(run.spec.device) for k, v in state["probe_state"].items()})
        records, cpu_seconds, wall_seconds = json.loads(state["records"])
        run.records.update(records)
        run.cpu_seconds.update(cpu_seconds)
        run.wall_seconds.update(wall_seconds)
        if run.step < run.spec.steps:
            _log.info("%s: resumed at step %d of %d", run.spec.name, run.step, run.spec.steps)


def _classes_in_state(optimizer: torch.optim.Optimizer) -> list[Any]:
    """pytorch-optimizer's Shampoo keeps objects in its state, which hold only tensors and sizes."""
    if not type(optimizer).__module__.startswith("pytorch_optimizer."):
        return []
    from pytorch_optimizer.optimizer.utils import graft, partition, preconditioner

    return [
        member
        for module in (graft, partition, preconditioner)
        for member in vars(module).values()
        if isinstance(member, type) and member.__module__ == module.__name__
    ]
