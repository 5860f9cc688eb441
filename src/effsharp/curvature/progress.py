"""A progress line for long solves that costs short ones nothing."""

import time
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 10.0
_WHOLE: ContextVar["Progress | None"] = ContextVar("whole", default=None)


class Progress:
    """Counts work on stderr once it has lasted `QUIET_SECONDS`. TQDM_DISABLE=1 silences it.

    Work inside one that `is_whole` counts there, so that many short parts show as one long one.
    """

    def __init__(
        self, label: str, unit: str, total: int | None = None, is_whole: bool = False
    ) -> None:
        self._is_whole = is_whole
        self._options = {"desc": label, "unit": f" {unit}", "total": total}
        self._started = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        outer = _WHOLE.get()
        self._token = _WHOLE.set(outer or (self if self._is_whole else None))
        return outer or self

    def __exit__(self, *exception: object) -> None:
        _WHOLE.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def describe(self, label: str) -> None:
        self._options["desc"] = label
        if self._bar is not None:
            self._bar.set_description_str(label)

    def advance(self, count: int = 1, **status: float) -> None:
        if self._bar is None and time.monotonic() - self._started >= QUIET_SECONDS:
            from tqdm.auto import tqdm

            self._bar = tqdm(initial=self._done, mininterval=2, leave=False, **self._options)
        self._done += count
        if self._bar is not None:
            self._bar.set_postfix(status, refresh=False)
            self._bar.update(count)
