"""Results that are indexed by parameter name, and the simplest of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Foreign, State
from conjugant.data.index import Index
from conjugant.results.summary import Axes, Summary

DERIVED = ("sd", "corr", "partial_corr")  # from a covariance


def frozen(values: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Read-only views."""
    return {name: np.broadcast_to(value, np.shape(value)) for name, value in values.items()}


def _correlations(cov: Array, sign: int = 1) -> Array:
    sd = np.sqrt(cov.diagonal(0, -2, -1))
    return np.where(
        np.eye(sd.shape[-1], dtype=bool), 1.0, sign * cov / sd[..., None] / sd[..., None, :]
    )


def derived(name: str, values: Mapping[str, Array]) -> Array | None:
    """One of `DERIVED`, if these values have what it comes from."""
    if name == "sd" and "variance" in values:
        return np.sqrt(values["variance"])
    if name not in DERIVED or "cov" not in values:
        return None
    if name == "sd":
        return np.sqrt(values["cov"].diagonal(0, -2, -1))
    correlations = _correlations(values["cov"])
    if name == "corr":
        return correlations
    precision = np.linalg.inv(correlations)
    return _correlations((precision + precision.mT) / 2, -1)


class Result(Stored):
    __slots__ = ()
    _axes: Axes
    _index: Index | None = None

    @property
    def axes(self) -> Axes:
        """For each parameter, the name and the labels (or None) of each of its event axes."""
        return dict(self._axes)

    @property
    def index(self) -> Foreign:
        """The labels of the last batch axis, or None: the groups of `by`, or a filter's index."""
        return self._index and self._index.labels

    def keys(self) -> tuple[str, ...]:
        """The names of the parameters."""
        raise NotImplementedError

    def _get(self, name: str) -> object:
        """None if there is no such parameter."""
        raise NotImplementedError

    def __getitem__(self, name: str) -> Foreign:
        if (found := self._get(name)) is None:
            raise KeyError(f"there is no parameter {name!r}; there are {', '.join(map(str, self))}")
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def items(self) -> Iterator[tuple[str, Foreign]]:
        return ((name, self[name]) for name in self)


class Estimate(Result):
    """A joint posterior mode. "sd", "corr" and "partial_corr" are those of its "cov".

    `trace` holds the log posterior, less a constant, after each of the first steps of the search
    along its last axis. It is empty where the mode has a closed form.
    """

    __slots__ = ("_axes", "_index", "_values", "method", "trace")

    def __init__(
        self,
        values: Mapping[str, Array],
        axes: Axes,
        method: str,
        trace: Array | None = None,
        index: Index | None = None,
    ) -> None:
        self._values, self._axes, self._index, self.method = frozen(values), axes, index, method
        self.trace = np.empty(0) if trace is None else trace

    def keys(self) -> tuple[str, ...]:
        return tuple(self._values)

    def _get(self, name: str) -> Array | None:
        found = self._values[name] if name in self._values else derived(name, self._values)
        return None if found is None else found[()]

    def summary(self) -> Summary:
        figures = {name: {"mode": value} for name, value in self._values.items()}
        return Summary.of(
            f"Joint posterior mode, {self.method}", figures, self._axes, index=self._index
        )

    def _state(self) -> State:
        state = {
            "values": self._values,
            "axes": self._axes,
            "method": self.method,
            "trace": self.trace,
        }
        return state | {"index": self._index} if self._index else state

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(self)}, {self.method}>"
