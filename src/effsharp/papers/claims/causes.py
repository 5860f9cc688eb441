"""Why claims differ: each paper's causes, and the rows that share them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.validation import Schema, validate


class Cause(Schema):
    title: str
    """One line, which fills the column `cause`."""
    explanation: str
    """The measurement or derivation that shows it."""


class _File(Schema):
    causes: dict[str, Any]


UNKNOWN = Cause(title="No cause is known", explanation="Nothing measured here explains these.")
ROUNDING = Cause(
    title="Rounding decides the value",
    explanation="Reruns from weights perturbed at the level of rounding disagree. "
    "These rows are chaotic, and are not counted as differing.",
)


@dataclass(frozen=True)
class Group:
    """The claims of one paper that share a cause."""

    title: str
    explanation: str
    ids: list[str]


def read_causes(path: str | Path) -> dict[str, Cause]:
    found = validate(_File, read_yaml(path), str(path)).causes
    return {key: validate(Cause, cause, f"{path}: {key}") for key, cause in found.items()}


def shown_cause(verdict: str, declared: Cause | None = None) -> str:
    """A declared cause explains a measured difference, so a claim that was not run has none."""
    return {"differs": (declared or UNKNOWN).title, "chaotic": ROUNDING.title}.get(verdict, "")


def groups(claims: pd.DataFrame, causes: Mapping[str, Cause]) -> list[Group]:
    """The largest first; then the rows that have no known cause, and the chaotic ones."""
    explanations = {c.title: c.explanation for c in (*causes.values(), UNKNOWN, ROUNDING)}
    if within := int((claims["within_reruns"] != "").sum()):
        inside = (claims["within_reruns"] == "yes").sum()
        explanations[ROUNDING.title] += (
            f" The printed value lies within the reruns' range in {inside} of the {within}."
        )
    found = [
        Group(str(title), explanations.get(str(title), ""), rows["id"].tolist())
        for title, rows in claims[claims["cause"] != ""].groupby("cause", sort=False)
    ]
    last = {UNKNOWN.title: 1, ROUNDING.title: 2}
    return sorted(found, key=lambda group: (last.get(group.title, 0), -len(group.ids)))
