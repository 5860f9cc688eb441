"""Writes api.md from the signatures and docstrings of the public names: python docs/api.py"""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import effsharp

OPENING = """\
# API reference

This page lists the library's functions and classes. `python docs/api.py` writes it from their
docstrings, which `help()` shows too. For examples, see [measuring](measuring.md), [the
monitor](monitoring.md), [`find_lr`](learning-rate.md) and [the optimizers](optimizers.md).

Every public name is an attribute of `effsharp`, `effsharp.optim` or `effsharp.callbacks`. The
modules below those are internal. Bad input raises `ValueError` or `TypeError`. What would not fit
in memory raises `MemoryError` beforehand, with its size and a remedy.
"""
_RESULTS = {"Bounds", "Density", "Eigenvalues", "Estimate", "Landscape", "LayerShares"}
_RESULTS |= {"Fit", "RateAdvice", "Report", "SpectralBounds"}


def signature(name: str, call: Any) -> str:
    own = inspect.signature(call).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in own if p.name != "self"]
    return name + re.sub(r"<function .*?>+( at \w+>)?", "…", str(inspect.Signature(bare)))


def prose(thing: Any) -> str:
    """Its docstring, with the entries of each section as a list."""
    text = re.sub(r"\n {8}|(?<=\S)\n(?=\S)", " ", inspect.cleandoc(thing.__doc__ or ""))
    text = re.sub(r"^ {4}([\w, ]+): ", lambda m: f"- `{m[1]}`: ", text, flags=re.MULTILINE)
    return re.sub(r"^(\w+):$", r"\1:\n", text.replace("Args:", "Arguments:"), flags=re.MULTILINE)


def members(kind: type) -> list[str]:
    lines = []
    for name, member in vars(kind).items():
        if not name.startswith("_") and member.__doc__:
            if inspect.isfunction(member):
                lines.append(f"- **`.{signature(name, member)}`**: {prose(member)}")
            elif isinstance(member, property):
                lines.append(f"- **`.{name}`**: {prose(member)}")
    return ["\n".join(textwrap.indent(line, "  ").lstrip() for line in lines)] if lines else []


def entry(package: Any, name: str) -> str:
    thing = getattr(package, name)
    parts = [f"### {name}"]
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    if not is_error and name not in _RESULTS:
        call = textwrap.fill(signature(name, thing), 110, subsequent_indent="    ")
        parts.append(f"```text\n{call}\n```")
    parts.append(prose(thing))
    if inspect.isclass(thing) and not name.endswith(("FaceMonitor", "LightningMonitor")):
        parts += members(thing)
    elif inspect.isclass(thing):
        parts.append("The arguments are those [below](#the-callbacks-arguments).")
    return "\n\n".join(parts)


def page() -> str:
    parts = [OPENING.strip()]
    for package, title in (
        (effsharp, "effsharp"),
        (effsharp.optim, "effsharp.optim"),
        (effsharp.callbacks, "effsharp.callbacks"),
    ):
        names = sorted(
            set(package.__all__) - {"optim", "callbacks"}, key=lambda name: (name.casefold(), name)
        )
        parts += [f"## {title}", *(entry(package, name) for name in names)]
    shared = effsharp.callbacks.LightningMonitor.__bases__[0]
    return "\n\n".join([*parts, "### The callbacks' arguments", prose(shared)]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
