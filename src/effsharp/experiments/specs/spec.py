"""The spec of a run: everything that decides its numbers, and the name that follows from it."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from effsharp.errors import InputError
from effsharp.experiments.specs.components import (
    IGNORED,
    Component,
    CurvatureProbe,
    Data,
    LossName,
    Model,
    Optimizer,
    PeriodicProbe,
    Probe,
)
from effsharp.experiments.specs.registry import parse
from effsharp.experiments.specs.validation import Schema, unknown, validate

LOOP_REVISION = 1
TRAINING = "training"
"""The table of records that the loop itself writes."""

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Precision = Literal["float32", "float64"]
Sampling = Literal["epochs", "independent"]
Device = Literal["cpu", "cuda"]
_PARTS: dict[str, type[Component]] = {"data": Data, "model": Model, "optimizer": Optimizer}


def epoch_length(data: Data, batch_size: int | None) -> int:
    size = data.training_size()
    return math.ceil(size / batch_size) if size and batch_size else 1


def is_of_final_state(probe: Probe, steps: int) -> bool:
    if not isinstance(probe, PeriodicProbe) or probe.follows_update or probe.every:
        return False
    return probe.at == () or (probe.at == (steps,) and probe.unit == "step")


class RunSpec(Schema):
    data: Data
    model: Model
    loss: LossName
    ignore_index: int = IGNORED
    optimizer: Optimizer
    steps: PositiveInt
    seed: Seed
    precision: Precision = "float32"
    batch_size: PositiveInt | None = None
    """By default, every step uses all the training data."""
    sampling: Sampling = "epochs"
    """`epochs` goes through a fresh shuffle; `independent` draws distinct examples at each step."""
    device: Device = "cpu"
    tf32: bool = False
    """On CUDA, train with TF32 convolutions and products. Curvature stays in full float32."""
    threads: PositiveInt = 1
    probes: dict[str, Probe] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.loss not in self.data.losses:
            allowed = " or ".join(map(repr, self.data.losses))
            raise ValueError(f"{self.data.name} needs the loss {allowed}, not {self.loss!r}")
        if self.model.takes_images and self.data.is_images is False and not self.data.image_shape:
            raise ValueError(
                f"the model {self.model.name} does not fit {self.data.name}, which has no images"
            )
        if self.ignore_index != IGNORED and self.loss != "cross_entropy":
            raise ValueError("ignore_index needs `loss: cross_entropy`")
        if misfit := self.optimizer.misfit(self):
            raise ValueError(misfit)
        size = self.data.training_size()
        if self.has_epochs and size is None:
            raise ValueError(
                "epochs need the size of the data: give its `samples`, or use "
                "`sampling: independent`"
            )
        if size and (self.batch_size or 0) > size:
            raise ValueError(f"batch_size is {self.batch_size}, with {size} training examples")
        return self

    @model_validator(mode="after")
    def _probes_fit(self) -> Self:
        size = self.data.training_size()
        for label, probe in self.probes.items():
            if size and isinstance(probe, CurvatureProbe) and (probe.samples or 0) > size:
                raise ValueError(f"probes.{label}.samples is {probe.samples}, of {size} examples")
            if misfit := probe.misfit(self):
                raise ValueError(f"probes.{label}: {misfit}")
            if label == TRAINING:
                raise ValueError(f"a probe cannot be called {TRAINING!r}")
            others = self.probes.keys() - {label}
            for needed in sorted(set(probe.needs()) - others):
                raise ValueError(f"probes.{label}: {unknown('probe', needed, others)[:-1]}")
            if isinstance(probe, PeriodicProbe) and probe.at:
                index, length = max(probe.at, key=abs), self.steps // probe.stride(self)
                if abs(index) > length:
                    raise ValueError(f"probes.{label}.at asks for {probe.unit} {index} of {length}")
        return self

    @property
    def has_epochs(self) -> bool:
        return self.batch_size is not None and self.sampling == "epochs"

    @property
    def steps_per_epoch(self) -> int:
        return epoch_length(self.data, self.batch_size)

    @cached_property
    def training(self) -> RunSpec:
        """Without the probes that need only the final state."""
        kept = {
            label: p for label, p in self.probes.items() if not is_of_final_state(p, self.steps)
        }
        return self.with_probes(kept)

    def with_probes(self, probes: dict[str, Probe]) -> RunSpec:
        """`model_copy` would keep the cached name."""
        fields = {name: getattr(self, name) for name in RunSpec.model_fields}
        return RunSpec.model_validate(fields | {"probes": probes})

    @classmethod
    def from_dict(cls, settings: object, where: str = "spec") -> RunSpec:
        if not isinstance(settings, Mapping):
            raise InputError(f"{where}: expected `key: value` pairs, got {settings!r}.")
        parts = {k: parse(kind, settings.get(k), f"{where}.{k}") for k, kind in _PARTS.items()}
        probes = {
            label: parse(Probe, probe, f"{where}.probes.{label}", label)
            for label, probe in settings.get("probes", {}).items()
        }
        return validate(cls, {**settings, **parts, "probes": probes}, where)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{key: getattr(self, key).describe() for key in _PARTS},
            **self.model_dump(mode="json", exclude={*_PARTS, "probes"}),
            "probes": {label: probe.describe() for label, probe in self.probes.items()},
        }

    def parts(self) -> list[Component]:
        return [self.data, self.model, self.optimizer, *self.probes.values()]

    @cached_property
    def digest(self) -> str:
        identity = {
            "revision": LOOP_REVISION,
            **{key: getattr(self, key).identity() for key in _PARTS},
            **self.model_dump(mode="json", exclude={*_PARTS, "probes"}, exclude_defaults=True),
            "probes": {label: p.identity_in(self) for label, p in self.probes.items()},
        }
        if self.loss == "half_squares" and any(p.uses_empirical_fisher for p in self.parts()):
            identity["fisher"] = "summed"  # stored runs without this took the loss for a mean
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]

    @cached_property
    def name(self) -> str:
        """A readable, unique name, such as `mnist/spgd_lr0.01_damping0.001_3f2a9c01de_seed0`."""
        values = {key: getattr(self.optimizer, key, None) for key in ("lr", "damping")}
        settings = [f"{k}{v:.3g}" for k, v in values.items() if isinstance(v, int | float)]
        stem = "_".join([self.optimizer.name, *settings, self.digest, f"seed{self.seed}"])
        return f"{self.data.name}/{'cuda_' * (self.device == 'cuda')}{stem}"
