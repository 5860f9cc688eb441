"""Errors that name their cause, and need no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A config, data file or result file cannot be used. The message names the cause."""


@contextmanager
def needing(what: str, remedy: str) -> Iterator[None]:
    """Around imports that the distribution `effsharp-library` does not bring."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{what} needs the module {error.name}: {remedy}"
        raise ModuleNotFoundError(message, name=error.name) from error
