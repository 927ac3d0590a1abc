"""Warnings that point at the user's own line."""

from __future__ import annotations

import inspect
import warnings


class ConvergenceWarning(UserWarning):
    """A sampler or an optimiser may not have reached its answer."""


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warns at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("conjugant."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
