"""Merging the verdicts of all topics into the claims table."""

from collections.abc import Mapping

import pandas as pd

from effsharp.reporting.claims import unchecked
from effsharp.reporting.tables import Table
from effsharp.reporting.verdicts import RULE


def read_verdicts(path: str) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def merge(verdict_files: Mapping[str, str], unbuilt: Mapping[str, str], stem: str) -> None:
    """Both mappings are by claims file: where its verdicts lie, and why it has none yet."""
    claims = pd.concat(
        pd.DataFrame(unchecked(source, unbuilt[source]))
        if source in unbuilt
        else read_verdicts(path)
        for source, path in verdict_files.items()
    )
    counts = ", ".join(f"{n} {verdict}" for verdict, n in claims["verdict"].value_counts().items())
    columns = ["location", "claim", "printed", "measured", "verdict", "evidence"]
    shown = {name.capitalize(): claims[name] for name in columns}
    Table(f"The {len(claims)} claims: {counts}", RULE, claims, shown).save(stem)
