"""Checking the claims of one of a paper's files against the results."""

import importlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from effsharp.errors import InputError
from effsharp.experiments.specs.axes import axis
from effsharp.experiments.specs.config import read_yaml
from effsharp.experiments.specs.validation import Schema, unknown, validate
from effsharp.files import write_text
from effsharp.papers.claims.causes import Cause, read_causes, shown_cause
from effsharp.papers.claims.verdicts import RELATIVE_TOLERANCE, Term, fill, judge, terms
from effsharp.pipeline.reporting.results import (
    Manifest,
    MissingRunsError,
    Results,
    has_settings,
    settings_of,
)
from effsharp.pipeline.reporting.tables import text

Row = dict[str, str]
RERUN_COUNT = 10
COLUMNS = [
    *("id", "paper", "location", "claim", "printed", "measured", "verdict", "evidence", "cause"),
    *("stated_by", "within_reruns"),
]
PAPER, PROJECT = "paper", "effsharp"
"""The values of `stated_by`. Only the rows that a paper states are counted as claims."""
_OWN = "This project's own check, not a claim of the paper."


class Claim(Schema):
    location: str
    claim: str
    printed: str
    measure: str | None = None
    """The function of the topic's script that gives the measured numbers, from `arguments`."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    quantity: str = ""
    """What is measured, in words."""
    expect: str | None = None
    """The test, where `printed` is not numbers."""
    tolerance: float = RELATIVE_TOLERANCE
    reruns: bool = False
    not_run: str | None = None
    """Why no measurement here can decide the claim."""
    needs_papers_data: bool = False
    """On another copy of the data than the topic's `data`, it is measured but not decided."""
    note: str = ""
    cause: str | None = None
    """Why it differs, if it does: a key of the paper's `causes.yaml`."""
    own: bool = False
    """This project's correction, control or question, which the paper does not state."""


class Topic(Schema):
    paper: Literal["sharpness", "sgn"]
    settings: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)
    """For each experiment, the grids that the paper's values belong to."""
    data: str | None = None
    """The paper's source of the data. A claim that was measured on another says so."""
    claims: dict[str, Any]


def check(claims_file: str, module: str, manifest: Manifest, obstacle: str, output: str) -> None:
    """Write one row per claim. `obstacle` says why these experiments could not run, if so."""
    rows = unchecked(claims_file, obstacle) if obstacle else _checked(claims_file, module, manifest)
    write_text(output, pd.DataFrame(rows).to_csv(index=False))


def unchecked(claims_file: str, reason: str) -> list[Row]:
    topic, claims = _read(claims_file)
    return [_row(topic, key, c, _not_run(c.not_run or reason)) for key, c in claims.items()]


def _checked(claims_file: str, module: str, manifest: Manifest) -> list[Row]:
    topic, claims = _read(claims_file)
    causes = _causes(claims_file, claims)
    script = importlib.import_module(module)
    results = _paper_runs(manifest, topic.settings)
    rows = []
    for key, claim in claims.items():
        results.unconverged.clear()
        try:
            if claim.measure is None:
                raise MissingRunsError(claim.not_run)
            outcome = _outcome(claim, getattr(script, claim.measure), results, topic.data)
        except MissingRunsError as error:
            outcome = _not_run(claim.not_run or str(error))
        rows.append(_row(topic, key, claim, outcome, causes.get(key)))
    return rows


def _read(claims_file: str) -> tuple[Topic, dict[str, Claim]]:
    topic = validate(Topic, read_yaml(claims_file), claims_file)
    claims = {key: validate(Claim, c, f"{claims_file}: {key}") for key, c in topic.claims.items()}
    return topic, claims


def _causes(claims_file: str, claims: Mapping[str, Claim]) -> dict[str, Cause]:
    """By the id of each claim that names one."""
    named = {key: claim.cause for key, claim in claims.items() if claim.cause}
    path = Path(claims_file).parents[1] / "causes.yaml"
    known = read_causes(path) if named else {}
    for key, name in named.items():
        if name not in known:
            raise InputError(f"{claims_file}: {key}: {unknown('cause', name, known)} See {path}.")
    return {key: known[name] for key, name in named.items()}


def _paper_runs(manifest: Manifest, settings: Mapping[str, list[dict[str, Any]]]) -> Results:
    """Only the runs at the paper's settings: other seeds or sizes must not decide its claims."""
    kept, withheld = {}, {}
    for experiment, grids in settings.items():
        entries = manifest.get(experiment, ())
        rows = [settings_of(entry) for entry in entries]
        chosen: set[int] = set()
        for point in itertools.chain.from_iterable(map(_points, grids)):
            matches = {i for i, row in enumerate(rows) if has_settings(row, point)}
            if not matches:
                wanted = ", ".join(f"{key} = {value}" for key, value in point.items())
                withheld[experiment] = f"{experiment!r} lacks the paper's run with {wanted}"
                break
            chosen |= matches
        kept[experiment] = [entries[index] for index in sorted(chosen)]
    return Results(kept, withheld=withheld)


def _points(grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*(axis(value, key) for key, value in grid.items())):
        yield dict(zip(grid, values, strict=True))


def _outcome(claim: Claim, function: Callable[..., Any], results: Results, data: str | None) -> Row:
    def measure(source: Results) -> list[float]:
        return np.asarray(function(source, **claim.arguments), dtype=float).ravel().tolist()

    expectation = claim.expect or claim.printed
    measured = measure(results)
    reruns = [measure(results.perturbed(k)) for k in range(RERUN_COUNT if claim.reruns else 0)]
    expected = terms(expectation, claim.tolerance)
    evidence = [f"Measured: {claim.quantity}." if claim.quantity else ""]
    if claim.expect:
        evidence.append(f"Test: {claim.expect}.")
    if claim.tolerance != RELATIVE_TOLERANCE:
        evidence.append(f"Relative tolerance: {claim.tolerance:.0%}.")
    samples = list(zip(measured, *reruns, strict=True))
    if reruns:
        spans = (dict.fromkeys(text(f(v), 3) for f in (min, max)) for v in samples)
        ranges = "; ".join(" to ".join(span) for span in spans)
        evidence.append(f"The run and {len(reruns)} perturbed reruns: {ranges}.")
    undecided = claim.not_run
    sources = {file.provenance["data_source"] for file in results.files.values()}
    if data and sources - {data}:
        evidence.append(f"Data: {' and '.join(sorted(sources))}.")
        if claim.needs_papers_data:
            undecided = f"only the {data} can decide it"
    if undecided:
        evidence.insert(0, _not_run(undecided)["evidence"])
    verdict = "not_run" if undecided else judge(expected, measured, reruns)
    within = ""
    if verdict == "chaotic":
        within, sentence = _placing(expected, samples)
        evidence.append(sentence)
    elif verdict == "differs" and reruns:
        evidence.append("The reruns do not account for the difference.")
    return {
        "measured": fill(expectation, measured),
        "verdict": verdict,
        "within_reruns": within,
        "evidence": " ".join(filter(None, [*evidence, results.caveat(), claim.note])),
    }


def _placing(expected: Sequence[Term], samples: Sequence[Sequence[float]]) -> tuple[str, str]:
    """Whether the printed values lie within the reruns' range: for counting, and in words."""
    pairs = zip(expected, samples, strict=True)
    if outside := [str(term) for term, values in pairs if not term.lies_within(values)]:
        return "no", f"Printed outside that range, but near it: {', '.join(outside)}."
    return "yes", "What is printed lies within that range."


def _not_run(reason: str) -> Row:
    return {"measured": "", "verdict": "not_run", "evidence": f"Not run: {reason}."}


def _row(topic: Topic, key: str, claim: Claim, outcome: Row, cause: Cause | None = None) -> Row:
    stated = {"location": claim.location, "claim": claim.claim, "printed": claim.printed}
    row = {"id": key, "paper": topic.paper, **stated, **outcome}
    row["cause"] = shown_cause(row["verdict"], cause)
    row["stated_by"] = PROJECT if claim.own else PAPER
    if claim.own:
        row["evidence"] = f"{_OWN} {row['evidence']}".strip()
    return {name: row.get(name, "") for name in COLUMNS}
