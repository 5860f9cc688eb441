"""The schema of `config.yaml`, and reading it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    SkipValidation,
    model_validator,
)

from effsharp.errors import InputError
from effsharp.experiments.specs.components import IGNORED, LossName
from effsharp.experiments.specs.figure import FigureOptions, TableOptions
from effsharp.experiments.specs.spec import Device, Precision, Sampling, Seed
from effsharp.experiments.specs.validation import Schema, as_list, unknown, validate

# YAML 1.1 wants a dot and a signed exponent, so it reads `1e-3` and `1.5e3` as text.
_EXPONENT_FORM = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _labelled(probes: Any) -> Any:
    """A list of names stands for those probes with their defaults."""
    names = as_list(probes)
    return dict.fromkeys(names) if all(isinstance(name, str) for name in names) else probes


def _named(settings: Any) -> Any:
    return {"name": settings} if isinstance(settings, str) else settings


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise ValueError("a name is a letter from A to Z, then such letters, digits, _ and -")
    return name


Name = Annotated[str, AfterValidator(_plain_name)]
Part = Annotated[dict[str, Any] | None, BeforeValidator(_named)]
_SOME = (BeforeValidator(as_list), AfterValidator(_distinct), Field(min_length=1))
_OR_EMPTY = BeforeValidator(lambda section: {} if section is None else section)


class Problem(Schema):
    data: Any
    model: Any
    loss: LossName
    ignore_index: int = IGNORED
    precision: Precision = "float32"


class Experiment(Schema):
    problems: Annotated[list[str], *_SOME] = Field(default_factory=list)
    data: Any = None
    model: Any = None
    loss: LossName | None = None
    ignore_index: int | None = None
    precision: Precision | None = None
    """These five define a problem in place, instead of `problems`."""
    methods: dict[str, Part] = Field(min_length=1)
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: Annotated[list[PositiveInt | None], *_SOME] = Field(default=[None])
    sampling: Sampling = "epochs"
    device: Device = "cpu"
    tf32: bool = False
    threads: PositiveInt = 1
    resources: dict[str, Any] = Field(default_factory=dict)
    priority: NonNegativeInt | dict[str, NonNegativeInt] = 0
    """Runs with a higher one start first. One number, or one for each method that is not at 0."""
    seeds: Annotated[list[Seed], *_SOME]
    probes: Annotated[dict[Name, Part], BeforeValidator(_labelled)] = Field(default_factory=dict)
    keep_weights: bool = False
    figure: SkipValidation[FigureOptions | None] = None
    table: SkipValidation[TableOptions | None] = None

    def own_problem(self) -> dict[str, Any]:
        return self.model_dump(include=set(Problem.model_fields), exclude_none=True)

    def priority_of(self, method: str) -> int:
        return self.priority if isinstance(self.priority, int) else self.priority.get(method, 0)

    def selects_from(self) -> set[str]:
        rules = ((settings or {}).get("select") for settings in self.methods.values())
        return {str(rule.get("from")) for rule in rules if isinstance(rule, Mapping)}

    @model_validator(mode="after")
    def _priorities_name_methods(self) -> Self:
        for method in self.priority if isinstance(self.priority, dict) else ():
            if method not in self.methods:
                raise ValueError(f"priority: {unknown('method', method, self.methods)[:-1]}")
        return self

    @model_validator(mode="after")
    def _has_one_kind_of_problem(self) -> Self:
        if bool(self.problems) == bool(self.own_problem()):
            raise ValueError("give either problems, or data, model and loss")
        return self

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        return self


class Select(Schema):
    source: str = Field(alias="from")
    metric: str = Field(pattern=r"^\w+\.\w+$")
    """TABLE.COLUMN of the records, read at its last step and averaged over seeds."""
    over: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
    goal: Literal["min", "max"] = "min"
    method: str | None = None
    """The method of the other experiment; by default, the one of the same name."""


class Resources(Schema):
    """What a scheduler reserves for each run. No part of the spec."""

    mem_mb: PositiveInt = 2000
    runtime: PositiveInt = 5
    """In minutes."""


class Downloads(Schema):
    mirrors: dict[str, list[str]] = Field(default_factory=dict)
    attempts: PositiveInt = 3
    timeout: float = Field(default=30.0, gt=0)


class Config(Schema):
    """`parse_config` checks each entry of a section apart, so that an error suggests its keys."""

    problems: Annotated[dict[Name, SkipValidation[Problem]], _OR_EMPTY] = Field(default={})
    experiments: Annotated[dict[Name, SkipValidation[Experiment]], _OR_EMPTY] = Field(default={})
    downloads: SkipValidation[Downloads] = Field(default_factory=dict)  # type: ignore[assignment]
    cuda: bool = False
    """Whether CUDA jobs may be scheduled. The `gpu` and `slurm` profiles set it."""
    jobs_per_gpu: PositiveInt = 1
    archive: Literal["auto", "always", "never"] = "auto"
    """When an archived result stands in for its run. `auto`: unless `cuda` lets a GPU run it."""


def parse_config(raw: object) -> Config:
    """Check the sections of a config. The settings of its parts are checked as its grids expand."""
    config = validate(Config, _with_numbers(raw), "config")
    checked: dict[str, dict[str, Any]] = {
        section: {
            k: validate(kind, v, f"{section}.{k}") for k, v in getattr(config, section).items()
        }
        for section, kind in (("problems", Problem), ("experiments", Experiment))
    }
    for name, experiment in checked["experiments"].items():
        options = {
            key: validate(kind, given, f"experiments.{name}.{key}")
            for key, kind in (("figure", FigureOptions), ("table", TableOptions))
            if (given := getattr(experiment, key)) is not None
        }
        if options:
            checked["experiments"][name] = experiment.model_copy(update=options)
    downloads = validate(Downloads, config.downloads, "downloads")
    return config.model_copy(update={**checked, "downloads": downloads})


def _with_numbers(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _with_numbers(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_numbers(value) for value in node]
    return float(node) if isinstance(node, str) and _EXPONENT_FORM.fullmatch(node) else node


class _UniqueKeyLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Checked once per node, before `<<` merges in the keys that may be overridden.
        if not getattr(node, "checked", False):
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    raise yaml.YAMLError(
                        f"line {key.start_mark.line + 1} repeats the key {key.value!r}"
                    )
                seen.add(str(key.value))
            node.checked = True  # type: ignore[attr-defined]
        super().flatten_mapping(node)


def read_yaml(path: str | Path) -> Any:
    """Read a YAML file, refusing a repeated key: YAML readers keep the last and lose the rest."""
    try:
        with Path(path).open("rb") as stream:
            return yaml.load(stream, _UniqueKeyLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def read_config(path: str | Path, overlay: str | Path | None = None) -> Any:
    """The config with another file laid over it, as Snakemake's `--configfile` does."""
    return merged(read_yaml(path), read_yaml(overlay)) if overlay else read_yaml(path)


def merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: merged(base.get(key), value) for key, value in changes.items()}}
