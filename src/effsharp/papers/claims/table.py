"""Merging the verdicts of all topics into the claims table."""

from collections.abc import Sequence

import pandas as pd
from filelock import FileLock

from effsharp.papers.claims.causes import Group, groups, read_causes
from effsharp.papers.claims.checking import PAPER, unchecked
from effsharp.papers.claims.verdicts import RULE
from effsharp.pipeline.planning.catalogue import Topic
from effsharp.pipeline.planning.listing import paper_file, read_listing
from effsharp.pipeline.reporting.tables import Table, escape


def read_verdicts(path: str) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def causes_by_paper(claims: pd.DataFrame) -> dict[str, list[Group]]:
    """Of the papers' own claims."""
    stated = claims[claims["stated_by"] == PAPER]
    return {
        paper: groups(
            stated[stated["paper"] == paper], read_causes(paper_file(paper, "causes.yaml"))
        )
        for paper in read_listing().papers
    }


def merge(topics: Sequence[Topic], stem: str) -> None:
    """Write the table from the verdicts that are here. Other topics' claims are `not_run`."""
    with FileLock(".snakemake/claims.lock"):
        claims = pd.concat(map(_rows, topics), ignore_index=True)
        columns = ["id", "location", "claim", "printed", "measured", "verdict", "evidence"]
        shown = {name.capitalize(): claims[name] for name in columns}
        is_stated = claims["stated_by"] == PAPER
        shown["Verdict"] = claims["verdict"].where(is_stated, claims["verdict"] + " (own check)")
        table = Table(_title(claims.loc[is_stated, "verdict"], len(claims)), RULE, claims, shown)
        table.save(stem, preface=_preface(claims))


def _rows(topic: Topic) -> pd.DataFrame:
    try:
        return read_verdicts(topic.verdicts)
    except FileNotFoundError:
        return pd.DataFrame(unchecked(topic.printed, f"`snakemake {topic.section}` checks it"))


def _title(verdicts: pd.Series, rows: int) -> str:
    counts = ", ".join(f"{n} {name}" for name, n in verdicts.value_counts().items())
    title = f"The {len(verdicts)} claims: {counts}"
    own = rows - len(verdicts)
    return f"{title}. Not counted: this project's own checks ({own})" if own else title


def _preface(claims: pd.DataFrame) -> str:
    parts = []
    for paper, found in causes_by_paper(claims).items():
        if found:
            parts += [
                f"## {read_listing().papers[paper]}: why claims differ",
                *map(_paragraph, found),
            ]
    return "\n\n".join([*parts, "## Every row", ""]) if parts else ""


def _paragraph(group: Group) -> str:
    rows = ", ".join(f"`{key}`" for key in group.ids)
    opening = f"- **{escape(group.title)}.** {escape(group.explanation)}".rstrip()
    return f"{opening}\n\n  Rows ({len(group.ids)}): {rows}."
