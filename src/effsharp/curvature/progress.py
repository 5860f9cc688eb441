"""A progress line for long solves that costs short ones nothing."""

import time
from typing import Any, Self

QUIET_SECONDS = 10.0


class Progress:
    """Counts work on stderr once it has lasted `QUIET_SECONDS`. TQDM_DISABLE=1 silences it."""

    def __init__(self, label: str, unit: str, total: int | None = None) -> None:
        self._options = {"desc": label, "unit": f" {unit}", "total": total}
        self._started = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int = 1, **status: float) -> None:
        if self._bar is None and time.monotonic() - self._started >= QUIET_SECONDS:
            from tqdm.auto import tqdm

            self._bar = tqdm(initial=self._done, mininterval=2, leave=False, **self._options)
        self._done += count
        if self._bar is not None:
            self._bar.set_postfix(status, refresh=False)
            self._bar.update(count)
