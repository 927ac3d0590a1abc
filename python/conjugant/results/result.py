"""Results that are indexed by parameter name, and the simplest of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from conjugant._storage import Stored
from conjugant._typing import Array
from conjugant.results.summary import Axes, Summary


def frozen(values: Mapping[str, Any]) -> dict[str, Array]:
    """Read-only views."""
    return {name: np.broadcast_to(value, np.shape(value)) for name, value in values.items()}


class Result(Stored):
    __slots__ = ()
    _axes: Axes

    @property
    def axes(self) -> Axes:
        """For each parameter, the name and the labels (or None) of each of its event axes."""
        return dict(self._axes)

    def keys(self) -> tuple[str, ...]:
        """The names of the parameters."""
        raise NotImplementedError

    def _get(self, name: str) -> Any:
        raise NotImplementedError

    def __getitem__(self, name: str) -> Any:
        if name not in self.keys():
            raise KeyError(f"there is no parameter {name!r}; there are {', '.join(map(str, self))}")
        return self._get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def items(self) -> Iterator[tuple[str, Any]]:
        return ((name, self[name]) for name in self)


class Estimate(Result):
    """A joint posterior mode.

    `trace` holds the log posterior, less a constant, after each of the first steps of the search
    along its last axis. It is empty where the mode has a closed form.
    """

    __slots__ = ("_axes", "_values", "method", "trace")

    def __init__(
        self, values: Mapping[str, Array], axes: Axes, method: str, trace: Array | None = None
    ) -> None:
        self._values, self._axes, self.method = frozen(values), axes, method
        self.trace = np.empty(0) if trace is None else trace

    def keys(self) -> tuple[str, ...]:
        return tuple(self._values)

    def _get(self, name: str) -> Any:
        return self._values[name][()]

    def summary(self) -> Summary:
        figures = {name: {"mode": value} for name, value in self._values.items()}
        return Summary.of(f"Joint posterior mode, {self.method}", figures, self._axes)

    def _state(self) -> dict[str, Any]:
        return {
            "values": self._values,
            "axes": self._axes,
            "method": self.method,
            "trace": self.trace,
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self)}, {self.method}>"
