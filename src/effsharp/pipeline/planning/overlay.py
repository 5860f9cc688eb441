"""Laying a user's config over the papers' grids.

An entry that has the name of a paper's, and gives only some keys, changes that one. A complete
experiment is a study of the user's own. It keeps its name, and so do its problems: the paper's
give way.
"""

from collections.abc import Collection, Mapping
from typing import Any

from effsharp.experiments.specs.config import Config, Experiment, merged, parse_config, read_yaml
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
    own = _own_entries(given, grids)
    changes = {
        s: {k: v for k, v in getattr(given, s).items() if k not in own[s]} for s in _SECTIONS
    }
    if _is_copy(given, grids):
        changes = _migrated(changes)
    theirs = parse_config(merged(grids, changes))
    mine = parse_config(dict(given) | own)
    taken = {s: getattr(mine, s).keys() & grids[s].keys() for s in _SECTIONS}
    problems = {giving_way(name, taken["problems"]): p for name, p in theirs.problems.items()}
    experiments = {
        giving_way(name, taken["experiments"]): _referring(experiment, **taken)
        for name, experiment in theirs.experiments.items()
    }
    sections = {"problems": problems | mine.problems, "experiments": experiments | mine.experiments}
    return mine.model_copy(update=sections), list(mine.experiments)


def _own_entries(given: Config, grids: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    may_shadow = not _is_copy(given, grids)
    studies = {
        name: entry
        for name, entry in given.experiments.items()
        if name not in grids["experiments"] or (may_shadow and _is_complete(entry))
    }
    entries: Any = (entry for entry in studies.values() if isinstance(entry, Mapping))
    used = [name for entry in entries for name in as_list(entry.get("problems", []))]
    problems = {
        name: entry
        for name, entry in given.problems.items()
        if name not in grids["problems"]
        or (may_shadow and name in used and _keys(entry) >= _PROBLEM)
    }
    return {"problems": problems, "experiments": studies}


def _keys(entry: object) -> set[str]:
    return set(entry) if isinstance(entry, Mapping) else set()


def _is_complete(entry: object) -> bool:
    return bool(_keys(entry) & _PROBLEM) or _keys(entry) >= {"problems", "methods", "seeds"}


def _is_copy(given: Config, grids: Mapping[str, Any]) -> bool:
    """Whether the config spells out most of the papers' experiments, to edit them in place."""
    repeated = [name for name in grids["experiments"] if _is_complete(given.experiments.get(name))]
    return 2 * len(repeated) > len(grids["experiments"])


def _migrated(node: Any) -> Any:
    """Without the spellings of the copy that `effsharp init` stored in version 0.1.0."""
    if not isinstance(node, Mapping):
        return node
    gone = {"name", "algorithm"} if node.get("algorithm") in ("shampoo", "soap") else {"with_s_eff"}
    return {key: _migrated(value) for key, value in node.items() if key not in gone}


def _referring(
    experiment: Experiment, problems: Collection[str], experiments: Collection[str]
) -> Experiment:
    """With the present names of its problems, and of the experiments that it selects from."""
    methods = dict(experiment.methods)
    for label, settings in methods.items():
        if settings and isinstance(select := settings.get("select"), Mapping) and "from" in select:
            source = giving_way(str(select["from"]), experiments)
            methods[label] = merged(settings, {"select": {"from": source}})
    named = [giving_way(name, problems) for name in experiment.problems]
    return experiment.model_copy(update={"problems": named, "methods": methods})
