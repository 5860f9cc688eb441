"""The inputs of the named targets, and what is said when a command ends."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from effsharp.pipeline.gpus import visible_gpus
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import STUDIES, Artifact

InputFunction = Callable[[Any], list[str]]
ENTERED = "results/claims/{topic}.entered"
REFILLED = "results/claims/{topic}.refilled"


class Targets:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._reached: set[str] = set()
        self.claims_files = [f"{build.catalogue.claims_table}.{s}" for s in ("csv", "tex", "md")]
        is_whole = all(Path(file).exists() for file in self.claims_files)
        # Their marks are there, but the table that they were entered in has been deleted.
        self._lost = {
            topic
            for topic in build.catalogue.topics
            if not is_whole and Path(ENTERED.format(topic=topic)).exists()
        }

    def artifacts(self, target: str) -> list[InputFunction]:
        """Those that can be built here. A function for each, so that none waits for another."""
        artifacts = self._build.artifacts_of(target)
        experiments = dict.fromkeys(e for a in artifacts if a.needs_runs for e in a.experiments)
        return [
            *(partial(self._file_if_possible, artifact) for artifact in artifacts),
            *(partial(self._runs_beside_selection, name) for name in experiments),
        ]

    def verdicts(self, target: str) -> InputFunction:
        """The target's verdicts, and the marks that they are in the claims table."""

        def marks(wildcards: Any) -> list[str]:
            topics = self._build.topics_of(target)
            if topics and not self._reached & self._build.catalogue.topics.keys():
                table = self.claims_files[0]
                logger.info(f"The verdicts go into {table}.", extra={"claims_table": table})
            self._reached |= {target, *(topic.name for topic in topics)}
            files = [file for t in topics for file in (t.verdicts, ENTERED.format(topic=t.name))]
            return files + [REFILLED.format(topic=t.name) for t in topics if t.name in self._lost]

        return marks

    def print_remarks(self) -> None:
        remarks = self._build.remarks()
        if STUDIES in self._reached and not self._build.plan.studies:
            remarks.append("The config has no experiment of your own. Is `--configfile` missing?")
        if "cifar" in self._reached and not self._build.plan.config.cuda and visible_gpus():
            remarks.append(
                "This machine has a GPU. `snakemake cifar --workflow-profile gpu` runs CIFAR-10 "
                "at the paper's size."
            )
        for remark in remarks:
            print(f"\n{remark}", file=sys.stderr)

    def _file_if_possible(self, artifact: Artifact, wildcards: Any) -> list[str]:
        return [artifact.file] if self._build.is_possible(artifact) else []

    def _runs_beside_selection(self, experiment: str, wildcards: Any) -> list[str]:
        return self._build.locator.files_beside_selection(experiment)
