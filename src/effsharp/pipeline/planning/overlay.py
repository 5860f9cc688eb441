"""Laying a user's config over the papers' grids.

An entry that has the name of a paper's, and gives only some keys, changes that one. A complete
entry is the user's own, and keeps its name: the paper's gives way. But in an edited copy of the
grids, it replaces the paper's.
"""

from collections.abc import Collection, Mapping
from typing import Any

from effsharp.experiments.specs.config import Config, merged, parse_config, read_yaml
from effsharp.experiments.specs.validation import as_list, validate
from effsharp.pipeline.planning.listing import Listing, paper_file

_SECTIONS = ("problems", "experiments")
_PROBLEM = {"data", "model", "loss"}


def giving_way(name: str, taken: Collection[str]) -> str:
    """The name of something of a paper's. No name in a config has a dot."""
    return f"{name}.paper" if name in taken else name


def listed_name(name: str) -> str:
    """What the papers' grids and scripts call it."""
    return name.removesuffix(".paper")


def overlay(listing: Listing, raw: object) -> tuple[Config, list[str]]:
    """The whole config, and the names of the user's studies."""
    grids: Any = {section: {} for section in _SECTIONS}
    for paper in listing.papers:
        grids = merged(grids, read_yaml(paper_file(paper, "grids.yaml")))
    given = validate(Config, raw, "config")
    is_copy = _is_copy(given, grids)
    own: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    changes: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for section in _SECTIONS:
        for name, entry in getattr(given, section).items():
            if name in grids[section] and not _is_complete(section, entry):
                changes[section][name] = entry
            elif name in grids[section] and is_copy:
                grids[section][name] = _migrated(entry)
            else:
                own[section][name] = entry
    taken = {section: own[section].keys() & grids[section].keys() for section in _SECTIONS}
    grids["experiments"] = {k: _referring(e, **taken) for k, e in grids["experiments"].items()}
    theirs, mine = parse_config(merged(grids, changes)), parse_config(dict(given) | own)
    sections = {
        section: {giving_way(k, taken[section]): v for k, v in getattr(theirs, section).items()}
        | getattr(mine, section)
        for section in _SECTIONS
    }
    return mine.model_copy(update=sections), list(mine.experiments)


def _is_complete(section: str, entry: object) -> bool:
    keys = set(entry) if isinstance(entry, Mapping) else set()
    if section == "problems":
        return keys >= _PROBLEM
    return bool(keys & _PROBLEM) or keys >= {"problems", "methods", "seeds"}


def _is_copy(given: Config, grids: Mapping[str, Any]) -> bool:
    """Whether the config began as a copy of the grids, as one from version 0.1.0 did.

    One entry or two may have been borrowed for a study.
    """
    entries = ((grids[s].get(k), v) for s in _SECTIONS for k, v in getattr(given, s).items())
    return sum(theirs == own for theirs, own in entries if theirs) > 2


def _migrated(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of a stored copy, with the meaning that version 0.1.0 gave it."""

    def spelt_anew(label: str, settings: Any) -> Any:
        if not isinstance(settings, Mapping):
            return settings
        rest = {k: v for k, v in settings.items() if k not in ("algorithm", "with_s_eff")}
        if settings.get("name", label) == "kfac":
            return {"bounded": False} | rest
        if (name := settings.get("algorithm")) in ("shampoo", "soap"):
            return {"weight_decay": 0.01 * (name == "soap")} | rest | {"name": name}
        return rest | {"name": "noise"} if "with_s_eff" in settings else settings

    parts = (key for key in ("methods", "probes") if isinstance(entry.get(key), Mapping))
    return {**entry, **{p: {k: spelt_anew(k, v) for k, v in entry[p].items()} for p in parts}}


def _referring(entry: Any, problems: Collection[str], experiments: Collection[str]) -> Any:
    """With the present names of its problems, and of the experiments that it selects from."""
    if not (problems or experiments):
        return entry
    sources = {
        label: {"select": {"from": giving_way(settings["select"]["from"], experiments)}}
        for label, settings in entry["methods"].items()
        if "select" in settings
    }
    named = [giving_way(name, problems) for name in as_list(entry["problems"])]
    return merged(entry, {"problems": named, "methods": sources})
