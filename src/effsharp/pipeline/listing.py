"""The content of `workflow/catalogue.yaml`."""

from pathlib import Path

from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.config import Config, read_yaml
from effsharp.experiments.validation import Schema, validate


class Section(Schema):
    title: str
    short_title: str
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


def read_listing(root: Path) -> Listing:
    path = root / "workflow" / "catalogue.yaml"
    return validate(Listing, read_yaml(path), str(path))
