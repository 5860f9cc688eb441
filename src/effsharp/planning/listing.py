"""Where the workflow's own files lie, and the content of its `catalogue.yaml`."""

from pathlib import Path

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.sources import portable
from effsharp.experiments.specs.config import Config, read_yaml
from effsharp.experiments.specs.validation import Schema, validate


class Section(Schema):
    title: str
    short_title: str
    scripts: str
    by_default: bool = True
    figures: dict[str, list[str]] = Field(default_factory=dict)
    tables: dict[str, list[str]] = Field(default_factory=dict)
    claims: dict[str, list[str]] = Field(default_factory=dict)

    def reads(self) -> dict[str, list[str]]:
        return self.figures | self.tables | self.claims


class Listing(Schema):
    sections: dict[str, Section]
    quick: list[str]
    from_config: list[str]
    partial: list[str] = Field(default_factory=list)
    optional: list[str] = Field(default_factory=list)

    def within(self, config: Config) -> "Listing":
        """Without the optional experiments that this config lacks."""
        absent = set(self.optional) - config.experiments.keys()
        listing = self.model_copy(deep=True)
        for section in listing.sections.values():
            for reads in (
                *section.figures.values(),
                *section.tables.values(),
                *section.claims.values(),
            ):
                reads[:] = [name for name in reads if name not in absent]
        return listing

    def studies(self, config: Config) -> list[str]:
        """The experiments that nothing listed reads, directly or through a selection."""
        reads = {n: e for section in self.sections.values() for n, e in section.reads().items()}
        used = {name for names in reads.values() for name in names} & config.experiments.keys()
        used = used.union(*(config.experiments[name].selects_from() for name in used))
        studies = [name for name in config.experiments if name not in used]
        for name in studies:
            if name in reads or name == "claims":
                raise InputError(f"experiments.{name}: one of the papers' outputs has this name.")
        return studies


def workflow_root() -> Path:
    """The folder with the Snakefile: inside the package in a wheel, or else the checkout."""
    package = Path(__file__).parents[1]
    return package / "_workflow" if (package / "_workflow").is_dir() else package.parents[1]


def workflow_file(*parts: str) -> str:
    return portable(workflow_root().joinpath(*parts))


def read_listing() -> Listing:
    path = workflow_file("workflow", "catalogue.yaml")
    return validate(Listing, read_yaml(path), path)
