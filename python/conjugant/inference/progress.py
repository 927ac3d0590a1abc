"""The progress bar of long runs."""

from __future__ import annotations

import sys
import time
from functools import cache, partial
from typing import Self

from conjugant._typing import Foreign

PATIENCE = 2.0  # seconds before a bar appears on its own


@cache
def _bar_class() -> Foreign:
    """A tqdm that leaves the process as it was.

    The usual one starts a thread, and makes a multiprocessing lock, which fixes the start method.
    """
    from tqdm import std

    bar: Foreign = type("Bar", (std.tqdm,), {"monitor_interval": 0})
    bar.set_lock(std.TqdmDefaultWriteLock.th_lock)  # type: ignore[attr-defined]
    return partial(bar, miniters=0)  # without that thread, each report must look at the clock


class Progress:
    """With `wanted` None, the bar appears if the run proves long.

    As a context, it closes the bar.
    """

    def __init__(self, total: int, unit: str, wanted: bool | None) -> None:
        self.total, self._unit, self.wanted, self._start = total, unit, wanted, time.monotonic()
        self._bar: Foreign = None

    def report(self, done: int) -> None:
        is_long = self.wanted is None and time.monotonic() - self._start > PATIENCE
        if self._bar is None and (self.wanted or is_long):
            # Unasked, it shows only where someone watches: in a terminal or a notebook.
            watched = self.wanted or "ipykernel" in sys.modules
            self._bar = _bar_class()(
                total=self.total, initial=done, unit=self._unit, disable=False if watched else None
            )
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        self.report(0)
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if self._bar is not None:
            if error_type is None:
                self.report(self.total)
            self._bar.close()
            self._bar = None
