"""The figures, tables and claims that there are: the papers', and those of a user's studies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.config import read_yaml
from effsharp.experiments.validation import Schema, validate
from effsharp.pipeline.plan import Plan

Kind = Literal["figures", "tables"]
REDUCED = "_reduced"
"""CIFAR-10 comes in two sizes. The names of the smaller one end in this."""
STUDIES = "studies"
_FOLDERS = {"figures": "figures", "tables": "paper_tables"}
_MAIN_SUFFIXES = {"figures": ".pdf", "tables": ".tex"}


class Section(Schema):
    title: str
    short_title: str
    by_default: bool = True
    figures: dict[str, list[str]] = Field(default_factory=dict)
    tables: dict[str, list[str]] = Field(default_factory=dict)
    claims: dict[str, list[str]] = Field(default_factory=dict)

    def reads(self) -> dict[str, list[str]]:
        return self.figures | self.tables | self.claims


class _File(Schema):
    sections: dict[str, Section]
    quick: list[str]
    from_config: list[str]


@dataclass(frozen=True)
class Artifact:
    kind: Kind
    name: str
    experiments: tuple[str, ...]
    section: str
    needs_runs: bool

    @property
    def is_reduced(self) -> bool:
        return self.section != STUDIES and self.name.endswith(REDUCED)

    @property
    def script(self) -> str:
        """One script makes both sizes of an artifact, and one makes every study's."""
        return "study" if self.section == STUDIES else self.name.removesuffix(REDUCED)

    @property
    def module(self) -> str:
        return f"scripts.{self.kind}.{self.script}"

    @property
    def stem(self) -> str:
        return f"{_FOLDERS[self.kind]}/{self.name}"

    @property
    def file(self) -> str:
        return self.stem + _MAIN_SUFFIXES[self.kind]

    @property
    def record(self) -> str:
        return record_file(self.kind, self.name)


def record_file(kind: str, name: str) -> str:
    return f"results/artifacts/{kind}/{name}.json"


class Catalogue:
    def __init__(self, root: Path, plan: Plan) -> None:
        path = root / "workflow" / "catalogue.yaml"
        listed = validate(_File, read_yaml(path), str(path))
        studies = {name: [name] for name in _studies(listed, plan)}
        own = Section(title="Own studies", short_title="Studies", figures=studies, tables=studies)
        self.sections = {STUDIES: own, **listed.sections}
        self.topics = {
            t: e for section in self.sections.values() for t, e in section.claims.items()
        }
        kinds: tuple[Kind, ...] = ("figures", "tables")
        self.artifacts = {
            (kind, name): Artifact(kind, name, tuple(reads), key, name not in listed.from_config)
            for key, section in self.sections.items()
            for kind in kinds
            for name, reads in getattr(section, kind).items()
        }
        self.targets = {key: set(section.reads()) for key, section in self.sections.items()}
        self.targets["quick"] = set(listed.quick)
        self.targets["all"] = set().union(
            *(section.reads() for section in self.sections.values() if section.by_default)
        )

    def names(self, kind: Kind) -> list[str]:
        return [name for own_kind, name in self.artifacts if own_kind == kind]

    def artifacts_of(self, target: str) -> list[Artifact]:
        return [a for a in self.artifacts.values() if a.name in self.targets[target]]

    def topics_of(self, target: str) -> list[str]:
        return [topic for topic in self.topics if topic in self.targets[target]]


def _studies(listed: _File, plan: Plan) -> list[str]:
    """The experiments that nothing listed reads, directly or through a selection."""
    reads = {n: e for section in listed.sections.values() for n, e in section.reads().items()}
    used = {name for experiments in reads.values() for name in experiments}
    runs = plan.runs(used & plan.experiments.keys())
    used |= {run.candidate.select.source for run in runs if run.candidate}
    studies = [name for name in plan.experiments if name not in used]
    for name in studies:
        if name in reads or name == "claims":
            raise InputError(f"experiments.{name}: one of the papers' outputs has this name.")
    return studies
