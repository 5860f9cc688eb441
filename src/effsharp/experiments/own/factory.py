"""What the parts that call a user's function share."""

import hashlib
import inspect
from collections.abc import Callable, Container, Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field, JsonValue

from effsharp.errors import InputError
from effsharp.experiments.own import functions
from effsharp.experiments.own.paths import existing_file, file_checksum, require_unchanged
from effsharp.experiments.specs.components import Component, Names


class Factory(Component):
    """Every setting that is not a field goes to the function as a keyword.

    It must be the last base class, or the other's `model_config` would forbid those settings.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    function: str
    """FILE.py:FUNCTION"""
    depends_on: Names = ()
    """Other files that the function reads. Editing one reruns its runs."""
    checksum: str | None = None
    """Of the code and of those files. Planning fills it in."""

    def pinned(self) -> Self:
        return self.model_copy(update={"checksum": self._checksum()})

    def identity(self) -> dict[str, Any]:
        # Files enter by content, so moving them reruns nothing.
        identity = super().identity() | {"function": self.function.rpartition(":")[2]}
        return {key: value for key, value in identity.items() if key != "depends_on"}

    @property
    def keywords(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def loaded(self) -> Callable[..., Any]:
        require_unchanged(
            " or ".join([self.function, *self.depends_on]), self.checksum, self._checksum()
        )
        return functions.load(self.function, self.depends_on)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        sizes: Mapping[str, Any] = {},
        withheld: Container[str] = (),
    ) -> Any:
        keywords = {k: v for k, v in self.keywords.items() if k not in withheld} | dict(sizes)
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"Cannot call {self.function}{signature}: {error}.") from None
        return function(*arguments, **keywords)

    def _checksum(self) -> str:
        files = (file_checksum(existing_file(name)) for name in self.depends_on)
        joined = " ".join([functions.code_checksum(self.function), *files])
        return hashlib.sha256(joined.encode()).hexdigest()
