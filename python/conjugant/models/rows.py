"""Rows of data, checked and in the layout that the core reads."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from conjugant import _factors
from conjugant._arguments import (
    as_real,
    bad_entry_error,
    broadcast_batches,
    finite,
    positive,
    require,
)
from conjugant._memory import TooLargeError
from conjugant._typing import Array, ArrayLike, Shape


def as_data(value: Any, name: str) -> Array:
    """An array of real numbers. Unlike `as_real`, it leaves other dtypes for the core to read."""
    is_plain = type(value) is np.ndarray and value.dtype.kind in "fiub"
    return value if is_plain else as_real(value, name)


def _per_row(value: ArrayLike, name: str, n: int) -> Array:
    array = as_real(value, name)
    if array.ndim and array.shape[-1] != n:
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one value for each of {n} rows"
        )
    return np.broadcast_to(array, (*array.shape[:-1], n))


class Lines(NamedTuple):
    """Rows [1 X Y], or any linear combinations of them. The parts broadcast against each other."""

    one: Array | float  # (..., r)
    x: Array  # (..., r, q)
    y: Array  # (..., r, p)

    @classmethod
    def split(cls, z: Array, q: int) -> Lines:
        return cls(z[..., 0], z[..., 1 : 1 + q], z[..., 1 + q :])

    def joined(self) -> Array:
        parts = np.asarray(self.one, dtype=float)[..., None], self.x, self.y
        return _factors.side_by_side(*(part[..., None, :] for part in parts))[..., 0, :]


class Rows(NamedTuple):
    x: Array  # (..., n, q)
    y: Array  # (..., n, p)
    weights: Array | None = None  # (..., n)
    counts: Array | None = None
    response: str = "Y"  # what the user calls y

    @classmethod
    def of_responses(cls, y: Array, name: str = "Y") -> Rows:
        return cls(np.empty((y.shape[-2], 0)), y, response=name)

    @classmethod
    def concatenate(cls, parts: list[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        batch = np.broadcast_shapes(*(rows.batch_shape for rows in parts))
        whole = [
            rows.weighted(*(1.0 if a is None else a for a in rows[2:4])).select(..., batch)
            for rows in parts
        ]
        x, y, weights, counts = (
            np.concatenate(arrays, len(batch)) for arrays in list(zip(*whole, strict=True))[:4]
        )
        are_plain = all(rows.weights is None and rows.counts is None for rows in parts)
        rows = cls(x, y, response=parts[0].response)
        return rows if are_plain else rows._replace(weights=weights, counts=counts)

    def weighted(self, weights: ArrayLike | None, counts: ArrayLike | None) -> Rows:
        n = self.y.shape[-2]
        if weights is not None:
            weights = _per_row(weights, "weights", n)
            weights = positive(weights, "weights", 1) if n else weights
        if counts is not None:
            counts = _per_row(counts, "counts", n)
            require((counts >= 0) & (counts < np.inf), "counts", "finite and not negative", counts)
        return self._replace(weights=weights, counts=counts)

    def forgetting(self, forget: float) -> Rows:
        """Each row counted as much as is left of it after the last."""
        left = float(forget) ** np.arange(self.y.shape[-2])[::-1]
        return self._replace(counts=left if self.counts is None else self.counts * left)

    @property
    def batch_shape(self) -> Shape:
        shapes = {"X": self.x.shape[:-2], self.response: self.y.shape[:-2]}
        extras = {"weights": self.weights, "counts": self.counts}
        return broadcast_batches(
            **shapes, **{k: v.shape[:-1] for k, v in extras.items() if v is not None}
        )

    def each(self, change: Any) -> Rows:
        """Applies change to every array, each with its rows on axis -2."""
        extras = (None if a is None else change(a[..., None])[..., 0] for a in self[2:4])
        return Rows(change(self.x), change(self.y), *extras, self.response)  # type: ignore[arg-type, call-arg]

    def select(self, index: Any, batch: Shape) -> Rows:
        return self.each(lambda a: np.broadcast_to(a, batch + a.shape[-2:])[index])

    def joined(self) -> Array:
        """[X Y], as a new float64 array. It must be finite."""
        batch, parts = self.batch_shape, [self.x, self.y]
        if batch:
            parts = [np.broadcast_to(a, batch + a.shape[-2:]) for a in parts]
        z = np.concatenate(parts, axis=-1, dtype=float)
        if not np.isfinite(z).all():
            raise self.non_finite_error()
        return z

    def copied(self) -> Rows:
        """With x and y as new float64 arrays. They must be finite."""
        batch = self.batch_shape
        try:
            x, y = (
                np.broadcast_to(finite(a, "", 2) if a.size else a, batch + a.shape[-2:])
                for a in (self.x, self.y)
            )
        except ValueError as error:
            raise error if isinstance(error, TooLargeError) else self.non_finite_error() from None
        return self._replace(x=x, y=y)

    def non_finite_error(self) -> ValueError:
        for name, table, bad in [
            ("X", self.x, ~np.isfinite(self.x)),
            (self.response, self.y, np.isinf(self.y)),
        ]:
            if bad.any():
                return bad_entry_error(name, table, bad)
        if (missing := np.isnan(self.y)).any():
            need = "only `sample` takes missing responses, and imputes them"
            return bad_entry_error(self.response, self.y, missing, need=need)
        return ValueError("the data are so large that their sums overflow; rescale them")
