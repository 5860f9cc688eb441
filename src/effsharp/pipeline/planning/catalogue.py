"""The figures, tables and claims that there are: the papers', and those of a user's studies."""

from dataclasses import dataclass
from typing import Literal

from effsharp.errors import InputError
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.planning.listing import Section, paper_file
from effsharp.pipeline.planning.overlay import giving_way, listed_name
from effsharp.pipeline.planning.plan import Plan

Kind = Literal["figures", "tables"]
REDUCED = "_reduced"
"""CIFAR-10 comes in two sizes. The names of the smaller one end in this."""
STUDIES = "studies"
_KINDS: tuple[Kind, ...] = ("figures", "tables")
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
    may_be_partial: bool
    """Whether it can be made from some of its runs."""

    @property
    def is_reduced(self) -> bool:
        return self.section != STUDIES and listed_name(self.name).endswith(REDUCED)

    @property
    def script(self) -> str:
        """One script makes both sizes of an artifact, and one makes every study's."""
        return "study" if self.section == STUDIES else listed_name(self.name).removesuffix(REDUCED)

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
    """One file of a paper's claims."""

    name: str
    experiments: list[str]
    section: str
    module: str
    printed: str
    may_be_partial: bool

    @property
    def verdicts(self) -> str:
        return f"results/claims/{self.name}.csv"


def record_file(kind: str, name: str) -> str:
    return f"results/artifacts/{kind}/{name}.json"


class Catalogue:
    def __init__(self, plan: Plan) -> None:
        listed, taken = plan.listing, plan.studies
        self._config, self._quick, self._studies = plan.config, listed.quick, taken
        self.claims_table = f"{_FOLDERS['tables']}/{giving_way('claims', taken)}"
        titles = {"title": "Own studies", "short_title": "Studies", "scripts": STUDIES}
        self.sections = {STUDIES: Section.model_validate(titles), **listed.sections}
        self.topics: dict[str, Topic] = {}
        artifacts = [
            Artifact(k, n, [n], STUDIES, STUDIES, True, False) for k in _KINDS for n in taken
        ]

        def present(names: list[str]) -> list[str]:
            return [giving_way(name, taken) for name in names]

        for key, section in listed.sections.items():
            for name, reads in section.claims.items():
                module = f"scripts.{section.scripts}.claims.{name}"
                printed = paper_file(section.paper, "claims", f"{name}.yaml")
                topic = present(reads), key, module, printed, name in listed.partial
                self.topics[name] = Topic(name, *topic)
            for kind in _KINDS:
                for name, reads in getattr(section, kind).items():
                    named = kind, giving_way(name, taken), present(reads), key, section.scripts
                    needs_runs = name not in listed.from_config
                    artifacts.append(Artifact(*named, needs_runs, name in listed.partial))
        self.artifacts = {(a.kind, a.name): a for a in artifacts}
        self.targets = {*self.sections, "quick", "all"}

    def of_kind(self, kind: Kind) -> dict[str, Artifact]:
        return {a.name: a for a in self.artifacts.values() if a.kind == kind}

    def artifacts_of(self, target: str) -> list[Artifact]:
        return [a for a in self.artifacts.values() if self._is_in(a, target)]

    def topics_of(self, target: str) -> list[Topic]:
        return [topic for topic in self.topics.values() if self._is_in(topic, target)]

    def _is_in(self, reader: Artifact | Topic, target: str) -> bool:
        if target == "quick":
            return reader.section != STUDIES and listed_name(reader.name) in self._quick
        is_default = target == "all" and self.sections[reader.section].by_default
        return is_default or reader.section == target

    def experiments_of(self, name: str) -> list[str]:
        """Those whose runs a target needs, in the config's order; or the one of this name."""
        defined = self._config.experiments
        if name in self.targets and name not in self._studies:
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
