"""The figures, tables and claims that there are: the papers', and those of a user's studies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from effsharp.errors import InputError
from effsharp.experiments.validation import unknown
from effsharp.pipeline.listing import Section, read_listing
from effsharp.pipeline.plan import Plan

Kind = Literal["figures", "tables"]
REDUCED = "_reduced"
"""CIFAR-10 comes in two sizes. The names of the smaller one end in this."""
STUDIES = "studies"
_FOLDERS = {"figures": "figures", "tables": "paper_tables"}
_MAIN_SUFFIXES = {"figures": ".pdf", "tables": ".tex"}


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
        listed = read_listing(root)
        self.partial = set(listed.partial)
        """The artifacts and topics that can be made from some of their runs."""
        self._config = plan.config
        studies = {name: [name] for name in plan.studies}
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

    def experiments_of(self, name: str) -> list[str]:
        """Those whose runs a target needs, in the config's order; or the one of this name."""
        defined = self._config.experiments
        if name in self.targets:
            reads = [a.experiments for a in self.artifacts_of(name) if a.needs_runs]
            wanted = set[str]().union(*reads, *(self.topics[t] for t in self.topics_of(name)))
        elif name in defined:
            wanted = {name}
        else:
            fault = unknown("target or experiment", name, {*self.targets, *defined})
            raise InputError(f"{fault} A study in a file of its own needs `--configfile FILE`.")
        wanted = wanted.union(*(defined[e].selects_from() for e in wanted & defined.keys()))
        if not (found := [experiment for experiment in defined if experiment in wanted]):
            raise InputError(f"The config has no experiment of the target {name}.")
        return found
