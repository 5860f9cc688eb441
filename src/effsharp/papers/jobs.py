"""What the papers' rules execute, and what they add to the report."""

from pathlib import Path
from typing import Any

from effsharp.pipeline.launcher import launch
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import STUDIES, Topic
from effsharp.pipeline.planning.listing import workflow_file


def check_claims(build: Build, topic: Topic, log: object) -> None:
    obstacle = build.obstacle(topic)
    manifest = build.locator.manifest([] if obstacle else topic.experiments)
    arguments = topic.printed, topic.module, manifest, obstacle.summary if obstacle else ""
    launch("effsharp.papers.claims.checking:check", log, *arguments, topic.verdicts)


def merge_claims(build: Build, log: object) -> None:
    topics = list(build.catalogue.topics.values())
    launch("effsharp.papers.claims.table:merge", log, topics, build.catalogue.claims_table)


def publish(build: Build, log: object) -> None:
    shown = [a for a in build.catalogue.artifacts.values() if a.section != STUDIES]
    texts = build.captions()
    captions = {a.name: texts[a.name] for a in shown if a.kind == "figures"}
    tables = [a.name for a in shown if a.kind == "tables"]
    templates = workflow_file("workflow", "report")
    launch("effsharp.papers.publish:publish", log, captions, tables, templates)


def claims_chapter(build: Build) -> dict[str, Any]:
    # Not at the top, as planning needs no pandas.
    from effsharp.papers.claims.table import causes_by_paper, read_verdicts
    from effsharp.papers.claims.verdicts import RULE
    from effsharp.papers.publish import AUTHORS_CODE

    texts = {"rule": RULE, "authors_code": AUTHORS_CODE}
    if not Path(table := f"{build.catalogue.claims_table}.csv").exists():
        return texts | {"rows": [], "causes": {}}
    claims = read_verdicts(table)
    return texts | {"rows": claims.to_dict("records"), "causes": causes_by_paper(claims)}
