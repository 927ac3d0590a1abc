"""Warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_checks_convergence = ContextVar("checks_convergence", default=True)


class ConvergenceWarning(UserWarning):
    """A sampler or an optimiser may not have reached its answer."""


@contextmanager
def without_convergence_warnings() -> Iterator[None]:
    """In this thread alone, where `warnings.catch_warnings` would act on the whole process."""
    token = _checks_convergence.set(False)
    try:
        yield
    finally:
        _checks_convergence.reset(token)


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warns at the first line outside this package."""
    if category is ConvergenceWarning and not _checks_convergence.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("conjugant."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
