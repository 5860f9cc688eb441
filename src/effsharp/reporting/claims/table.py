"""Merging the verdicts of all topics into the claims table."""

from collections.abc import Sequence

import pandas as pd
from filelock import FileLock

from effsharp.planning.catalogue import Topic
from effsharp.reporting.claims.checking import unchecked
from effsharp.reporting.claims.verdicts import RULE
from effsharp.reporting.tables import Table


def read_verdicts(path: str) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def merge(topics: Sequence[Topic], stem: str) -> None:
    """Write the table from the verdicts that are here. Other topics' claims are `not_run`."""
    with FileLock(".snakemake/claims.lock"):
        claims = pd.concat(map(_rows, topics))
        counts = ", ".join(f"{n} {name}" for name, n in claims["verdict"].value_counts().items())
        columns = ["location", "claim", "printed", "measured", "verdict", "evidence"]
        shown = {name.capitalize(): claims[name] for name in columns}
        Table(f"The {len(claims)} claims: {counts}", RULE, claims, shown).save(stem)


def _rows(topic: Topic) -> pd.DataFrame:
    try:
        return read_verdicts(topic.verdicts)
    except FileNotFoundError:
        return pd.DataFrame(unchecked(topic.printed, f"`snakemake {topic.section}` checks it"))
