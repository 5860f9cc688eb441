"""Where the workflow's own files lie, and the content of its `catalogue.yaml`."""

from pathlib import Path

from pydantic import Field

from effsharp.experiments.sources import portable
from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.validation import Schema, validate


class Section(Schema):
    title: str
    short_title: str
    paper: str = ""
    scripts: str
    by_default: bool = True
    figures: dict[str, list[str]] = Field(default_factory=dict)
    tables: dict[str, list[str]] = Field(default_factory=dict)
    claims: dict[str, list[str]] = Field(default_factory=dict)


class Listing(Schema):
    papers: dict[str, str]
    """Their titles."""
    sections: dict[str, Section]
    quick: list[str]
    from_config: list[str]
    partial: list[str] = Field(default_factory=list)


def workflow_root() -> Path:
    """The folder with the Snakefile: inside the package in a wheel, or else the checkout."""
    package = Path(__file__).parents[2]
    return package / "_workflow" if (package / "_workflow").is_dir() else package.parents[1]


def workflow_file(*parts: str) -> str:
    return portable(workflow_root().joinpath(*parts))


def paper_file(paper: str, *parts: str) -> str:
    return workflow_file("workflow", "papers", paper, *parts)


def read_listing() -> Listing:
    path = workflow_file("workflow", "catalogue.yaml")
    return validate(Listing, read_yaml(path), path)
