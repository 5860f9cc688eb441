"""What one Snakemake command asks for, and the inputs of each rule."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from effsharp.experiments.config import read_yaml
from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.experiments.sources import portable, source_files
from effsharp.pipeline.catalogue import REDUCED, STUDIES, Artifact, Catalogue, Kind
from effsharp.pipeline.gpus import visible_gpus
from effsharp.pipeline.plan import Plan
from effsharp.pipeline.priorities import Priorities
from effsharp.pipeline.resolver import Obstacle, Resolver

CLAIMS_TABLE = "paper_tables/claims"
Manifest = dict[str, list[dict[str, Any]]]


def verdicts_file(topic: str) -> str:
    return f"results/claims/{topic}.csv"


def any_of(names: Iterable[str]) -> str:
    """A wildcard constraint."""
    return "|".join(map(re.escape, names))


class Build:
    """`asked` gives the command's targets, which Snakemake knows only after parsing."""

    def __init__(
        self, root: Path, plan: Plan, resolver: Resolver, asked: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self.root, self.plan, self.resolver = root, plan, resolver
        self.catalogue = Catalogue(root, plan)
        self.priorities = Priorities(plan)
        self._asked = asked
        self.left_out: dict[str, str] = {}
        """The artifacts found impossible so far, each with the reason."""

    def workflow_file(self, *parts: str) -> str:
        return portable(self.root.joinpath(*parts))

    def artifact(self, kind: Kind, name: str) -> Artifact:
        return self.catalogue.artifacts[kind, name]

    def artifacts_of(self, target: str) -> list[Artifact]:
        listed = self.catalogue.artifacts_of(target)
        return [a for a in listed if not (a.is_reduced and self.plan.config.cuda)]

    def target_inputs(self, target: str) -> list[Any]:
        """A function for each artifact, so that a checkpoint holds up no other."""
        artifacts = self.artifacts_of(target)
        experiments = {e: None for a in artifacts if a.needs_runs for e in a.experiments}
        functions: list[Callable[[], list[str]]] = [
            *(partial(self._file_if_possible, artifact) for artifact in artifacts),
            *(partial(self.resolver.files_beside_selection, name) for name in experiments),
        ]
        inputs = [partial(lambda function, wildcards: function(), f) for f in functions]
        return inputs if target == STUDIES else [*inputs, f"{CLAIMS_TABLE}.csv"]

    def is_possible(self, artifact: Artifact) -> bool:
        """Whether its results can be had here. If not, the run ends by saying why."""
        if artifact.needs_runs:
            obstacle = self._obstacle(artifact.name, artifact.experiments)
        else:
            obstacle = self.resolver.undefined(artifact.experiments)
        if obstacle:
            self.left_out[artifact.name] = obstacle.message
        return obstacle is None

    def artifact_inputs(self, kind: Kind, name: str) -> list[str]:
        artifact = self.artifact(kind, name)
        if not self.is_possible(artifact):
            # After a checkpoint, Snakemake would swallow an exception's message.
            raise SystemExit(1)
        results = self.resolver.result_files(artifact.experiments) if artifact.needs_runs else []
        return results + source_files([artifact.module, "effsharp.reporting.scripts"])

    def artifact_manifest(self, kind: Kind, name: str) -> Manifest:
        artifact = self.artifact(kind, name)
        if not artifact.needs_runs:
            return {e: [run.entry() for run in self.plan.runs([e])] for e in artifact.experiments}
        manifest = self.resolver.manifest(artifact.experiments)
        suffix = REDUCED * artifact.is_reduced
        return {experiment.removesuffix(suffix): runs for experiment, runs in manifest.items()}

    def captions(self) -> dict[str, str]:
        texts = read_yaml(self.root / "workflow" / "report" / "captions.yaml")
        names = self.catalogue.names("figures")
        return {name: texts[self.artifact("figures", name).script] for name in names}

    def claims_file(self, topic: str) -> str:
        return self.workflow_file("workflow", "claims", f"{topic}.yaml")

    def topic_obstacle(self, topic: str) -> str:
        obstacle = self._obstacle(topic, self.catalogue.topics[topic])
        return obstacle.summary if obstacle else ""

    def topic_inputs(self, topic: str) -> list[str]:
        results = self.resolver.result_files(self._checkable(topic))
        code = source_files([f"scripts.claims.{topic}", "effsharp.reporting.claims"])
        return [*results, self.claims_file(topic), *code]

    def topic_manifest(self, topic: str) -> Manifest:
        return self.resolver.manifest(self._checkable(topic))

    def requested_topics(self) -> list[str]:
        """The topics of the named targets. The default one has all that the archive decides."""
        asked = set(self._asked())
        named = asked & self.catalogue.targets.keys()
        if not asked or any(Path(name).stem in ("default", "publish", "claims") for name in asked):
            named.add("all")
        wanted = {topic for target in named for topic in self.catalogue.topics_of(target)}
        return [
            topic
            for topic, experiments in self.catalogue.topics.items()
            if topic in wanted or ("all" in named and self.resolver.is_archived(experiments))
        ]

    def claims_inputs(self) -> list[str]:
        return [
            *map(verdicts_file, self.requested_topics()),
            *map(self.claims_file, self.catalogue.topics),
            *source_files(["effsharp.reporting.claims_table"]),
        ]

    def other_verdicts(self) -> dict[str, int]:
        """Verdicts that earlier commands left. As inputs, they would pull in their topics' runs."""
        requested = self.requested_topics()
        paths = [Path(verdicts_file(t)) for t in self.catalogue.topics if t not in requested]
        return {str(path): path.stat().st_mtime_ns for path in paths if path.exists()}

    def remarks(self) -> list[str]:
        """What was left out and why, a paragraph for each reason."""
        remarks = []
        names = {a.name: None for a in self.catalogue.artifacts.values()}
        for reason in dict.fromkeys(self.left_out.values()):
            affected = ", ".join(name for name in names if self.left_out.get(name) == reason)
            remarks.append(f"Left out: {affected}.\n{reason}")
        if count := len(self.resolver.archived):
            remarks.append(
                f"{count} of the results came from {ARCHIVE_FOLDER}/. `--report` names their data "
                "and device, and `--config archive=never` leaves the archive out."
            )
        if STUDIES in self._asked() and not self.catalogue.targets[STUDIES]:
            remarks.append("The config has no experiment of your own. Is `--configfile` missing?")
        if not self.plan.config.cuda and "cifar" in self.requested_topics() and visible_gpus():
            remarks.append(
                "This machine has a GPU. `snakemake cifar --workflow-profile gpu` runs CIFAR-10 "
                "at the paper's size."
            )
        return remarks

    def _obstacle(self, name: str, experiments: Sequence[str]) -> Obstacle | None:
        return self.resolver.obstacle(experiments, in_part=name in self.catalogue.partial)

    def _file_if_possible(self, artifact: Artifact) -> list[str]:
        return [artifact.file] if self.is_possible(artifact) else []

    def _checkable(self, topic: str) -> list[str]:
        return [] if self.topic_obstacle(topic) else self.catalogue.topics[topic]
