"""Ctrl-C during work in NumPy, which does not look for it."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def interruptible(work: Callable[[], T], is_long: bool) -> T:
    """work(), which must change nothing that others see.

    Long work runs on a thread while this one waits. After Ctrl-C it finishes there, unused.
    """
    if not is_long:
        return work()
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["value"] = work()
        except Exception as error:
            outcome["error"] = error

    # The context carries `np.errstate`.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.05)
    if "error" in outcome:
        raise outcome.pop("error")
    value: T = outcome["value"]
    return value
