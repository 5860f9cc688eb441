"""The figures, tables and claims that there are: the papers', and those of a user's studies."""

from dataclasses import dataclass
from typing import Literal

from effsharp.errors import InputError
from effsharp.experiments.specs.validation import unknown
from effsharp.planning.listing import Section, workflow_file
from effsharp.planning.plan import Plan

Kind = Literal["figures", "tables"]
REDUCED = "_reduced"
"""CIFAR-10 comes in two sizes. The names of the smaller one end in this."""
STUDIES = "studies"
CLAIMS_TABLE = "paper_tables/claims"
PAPERS = {"sharpness": "The effective-sharpness paper", "sgn": "The stochastic Gauss–Newton paper"}
_FOLDERS = {"figures": "figures", "tables": "paper_tables"}
_MAIN_SUFFIXES = {"figures": ".pdf", "tables": ".tex"}


@dataclass(frozen=True)
class Artifact:
    kind: Kind
    name: str
    experiments: list[str]
    section: str
    scripts: str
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
        return f"scripts.{self.scripts}.{self.kind}.{self.script}"

    @property
    def stem(self) -> str:
        return f"{_FOLDERS[self.kind]}/{self.name}"

    @property
    def file(self) -> str:
        return self.stem + _MAIN_SUFFIXES[self.kind]

    @property
    def record(self) -> str:
        return record_file(self.kind, self.name)


@dataclass(frozen=True)
class Topic:
    """The claims of one file of `workflow/claims/`."""

    name: str
    experiments: list[str]
    section: str
    module: str

    @property
    def printed(self) -> str:
        return workflow_file("workflow", "claims", f"{self.name}.yaml")

    @property
    def verdicts(self) -> str:
        return f"results/claims/{self.name}.csv"


def causes_file(paper: str) -> str:
    return workflow_file("workflow", "claims", "causes", f"{paper}.yaml")


def record_file(kind: str, name: str) -> str:
    return f"results/artifacts/{kind}/{name}.json"


class Catalogue:
    def __init__(self, plan: Plan) -> None:
        listed = plan.listing
        self.partial = set(listed.partial)
        """The artifacts and topics that can be made from some of their runs."""
        self._config = plan.config
        studies = {name: [name] for name in plan.studies}
        titles = {"title": "Own studies", "short_title": "Studies", "scripts": STUDIES}
        own = Section.model_validate(titles | {"figures": studies, "tables": studies})
        self.sections = {STUDIES: own, **listed.sections}
        self.topics = {
            name: Topic(name, reads, key, f"scripts.{section.scripts}.claims.{name}")
            for key, section in self.sections.items()
            for name, reads in section.claims.items()
        }
        kinds: tuple[Kind, ...] = ("figures", "tables")
        self.artifacts = {
            (kind, name): Artifact(
                kind, name, reads, key, section.scripts, name not in listed.from_config
            )
            for key, section in self.sections.items()
            for kind in kinds
            for name, reads in getattr(section, kind).items()
        }
        self.targets = {key: set(section.reads()) for key, section in self.sections.items()}
        self.targets["quick"] = set(listed.quick)
        self.targets["all"] = set().union(
            *(section.reads() for section in self.sections.values() if section.by_default)
        )

    def of_kind(self, kind: Kind) -> dict[str, Artifact]:
        return {a.name: a for a in self.artifacts.values() if a.kind == kind}

    def artifacts_of(self, target: str) -> list[Artifact]:
        return [a for a in self.artifacts.values() if a.name in self.targets[target]]

    def topics_of(self, target: str) -> list[Topic]:
        return [topic for name, topic in self.topics.items() if name in self.targets[target]]

    def experiments_of(self, name: str) -> list[str]:
        """Those whose runs a target needs, in the config's order; or the one of this name."""
        defined = self._config.experiments
        if name in self.targets:
            reads = [a.experiments for a in self.artifacts_of(name) if a.needs_runs]
            wanted = set[str]().union(*reads, *(t.experiments for t in self.topics_of(name)))
        elif name in defined:
            wanted = {name}
        else:
            fault = unknown("target or experiment", name, {*self.targets, *defined})
            raise InputError(f"{fault} A study in a file of its own needs `--configfile FILE`.")
        wanted = wanted.union(*(defined[e].selects_from() for e in wanted & defined.keys()))
        if not (found := [experiment for experiment in defined if experiment in wanted]):
            raise InputError(f"The config has no experiment of the target {name}.")
        return found
