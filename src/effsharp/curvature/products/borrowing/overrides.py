"""Changing one object for a while."""

from contextlib import ExitStack

_ABSENT = object()


def override(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """Set an attribute until `stack` closes."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def shadow(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """Likewise, for a method that `owner` has from a class."""
    if (own := vars(owner).get(name, _ABSENT)) is _ABSENT:
        stack.callback(vars(owner).pop, name)
    else:
        stack.callback(vars(owner).__setitem__, name, own)
    vars(owner)[name] = value
