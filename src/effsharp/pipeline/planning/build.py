"""What each target, figure, table and topic of claims needs on this machine."""

from effsharp.experiments.result_file import ARCHIVE_FOLDER
from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.figure import FigureOptions, TableOptions
from effsharp.pipeline.planning.catalogue import REDUCED, STUDIES, Artifact, Catalogue, Topic
from effsharp.pipeline.planning.listing import workflow_file
from effsharp.pipeline.planning.locator import Locator, Manifest, Obstacle
from effsharp.pipeline.planning.overlay import listed_name
from effsharp.pipeline.planning.plan import Plan, digest
from effsharp.pipeline.planning.priorities import Priorities


class Build:
    def __init__(self, plan: Plan, locator: Locator) -> None:
        self.plan, self.locator = plan, locator
        self.catalogue, self.priorities = Catalogue(plan), Priorities(plan)
        self.left_out: dict[str, str] = {}
        """The artifacts found impossible so far, each with the reason."""

    def artifacts_of(self, target: str) -> list[Artifact]:
        listed = self.catalogue.artifacts_of(target)
        return [a for a in listed if not (a.is_reduced and self.plan.config.cuda)]

    def topics_of(self, target: str) -> list[Topic]:
        """The default target also has those that the archive decides, as they cost nothing."""
        own = self.catalogue.topics_of(target)
        return [
            topic
            for topic in self.catalogue.topics.values()
            if topic in own or (target == "all" and self.locator.is_archived(topic.experiments))
        ]

    def obstacle(self, reader: Artifact | Topic) -> Obstacle | None:
        if isinstance(reader, Artifact) and not reader.needs_runs:
            return None
        return self.locator.obstacle(reader.experiments, reader.may_be_partial)

    def is_possible(self, artifact: Artifact) -> bool:
        """Whether its results can be had here. If not, the run ends by saying why."""
        if obstacle := self.obstacle(artifact):
            self.left_out[artifact.name] = obstacle.message
        return obstacle is None

    def result_files(self, reader: Artifact | Topic) -> list[str]:
        """A topic that cannot be checked has none, and its claims are `not_run`."""
        if isinstance(reader, Topic):
            return [] if self.obstacle(reader) else self.locator.result_files(reader.experiments)
        if not self.is_possible(reader):
            # After a checkpoint, Snakemake would swallow an exception's message.
            raise SystemExit(1)
        return self.locator.result_files(reader.experiments) if reader.needs_runs else []

    def labels(self, reader: Artifact | Topic) -> str:
        """Changes with all that a script is told beside its files, such as a method's name."""
        if obstacle := self.obstacle(reader):
            return obstacle.summary
        runs = ((name, run) for name in reader.experiments for run in self.plan.runs([name]))
        told: list[object] = [(name, run.problem, run.method, run.spec.name) for name, run in runs]
        if isinstance(reader, Artifact) and (options := self.options(reader)):
            is_figure = isinstance(options, FigureOptions)
            told.append(self.plan.figure_marks.get(reader.name) if is_figure else options)
            # A run's name holds the content of its files, and the outputs show their names.
            parts = (
                part for run in self.plan.runs(reader.experiments) for part in run.spec.parts()
            )
            told += (getattr(part, "function", None) or getattr(part, "path", 0) for part in parts)
        return digest(told)

    def options(self, artifact: Artifact) -> FigureOptions | TableOptions | None:
        """Those of a study's figure or table. The papers' have none."""
        if artifact.section != STUDIES:
            return None
        own = self.plan.config.experiments[artifact.name]
        is_figure = artifact.kind == "figures"
        return own.figure or FigureOptions() if is_figure else own.table or TableOptions()

    def manifest(self, artifact: Artifact) -> Manifest:
        if not artifact.needs_runs:
            planned = {listed_name(name): self.plan.runs([name]) for name in artifact.experiments}
            return {name: [run.entry() for run in runs] for name, runs in planned.items()}
        manifest = self.locator.manifest(artifact.experiments)
        suffix = REDUCED * artifact.is_reduced
        return {experiment.removesuffix(suffix): runs for experiment, runs in manifest.items()}

    def captions(self) -> dict[str, str]:
        texts = read_yaml(workflow_file("workflow", "report", "captions.yaml"))
        return {name: texts[a.script] for name, a in self.catalogue.of_kind("figures").items()}

    def remarks(self) -> list[str]:
        """What was left out and why, a paragraph for each reason."""
        told = (run.spec.data.remarks() for run in self.plan.runs(self.plan.studies))
        remarks = list(dict.fromkeys(remark for own in told for remark in own))
        names = {a.name: None for a in self.catalogue.artifacts.values()}
        for reason in dict.fromkeys(self.left_out.values()):
            affected = ", ".join(name for name in names if self.left_out.get(name) == reason)
            remarks.append(f"Left out: {affected}.\n{reason}")
        if count := len(self.locator.archived):
            remarks.append(
                f"{count} of the results came from {ARCHIVE_FOLDER}/. The report names their data "
                "and device, and `--config archive=never` leaves the archive out."
            )
        return remarks
