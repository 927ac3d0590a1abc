"""Rows of data, checked and in the layout that the core reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conjugant._arguments import (
    as_real,
    bad_entry_error,
    broadcast_batches,
    finite,
    positive,
    require,
)
from conjugant._memory import TooLargeError
from conjugant._typing import Array, ArrayLike, BatchIndex, Foreign, Names, Positions, Shape

NO_WEIGHT = np.zeros(())


def as_data(value: Foreign, name: str) -> Array:
    """An array of real numbers. Unlike `as_real`, it leaves other dtypes for the core to read."""
    is_plain = type(value) is np.ndarray and value.dtype.kind in "fiub"
    return value if is_plain else as_real(value, name)


def with_constant(z: Array, constant: ArrayLike) -> Array:
    """[constant, z] along the last axis."""
    shape = broadcast_batches(rows=z.shape[:-1], constant=np.shape(constant))
    result = np.empty((*shape, 1 + z.shape[-1]))
    result[..., 0], result[..., 1:] = constant, z
    return result


def _per_row(value: ArrayLike, name: str, n: int, may_share: bool = False) -> Array:
    array = as_real(value, name)
    if array.ndim and array.shape[-1] not in (n, 1 if may_share else n):
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one value for each of {n} rows"
        )
    return array if array.ndim else np.broadcast_to(array, n)


class Wording(NamedTuple):
    """What error messages call the data."""

    response: str = "Y"  # the argument that holds the responses
    predictors: Names = None
    responses: Names = None
    hint: str = ""  # a likely cause of an improper posterior


class Rows(NamedTuple):
    x: Array  # (..., n, q)
    y: Array  # (..., n, p)
    weights: Array | None = None  # (..., n)
    counts: Array | None = None
    wording: Wording = Wording()

    @classmethod
    def of_responses(cls, y: Array, wording: Wording = Wording()) -> Rows:  # noqa: B008
        return cls(np.empty((y.shape[-2], 0)), y, None, None, wording)

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        batch = np.broadcast_shapes(*(rows.batch_shape for rows in parts))

        def joined(arrays: list[Array], ndim: int) -> Array:
            whole = [np.broadcast_to(a, batch + a.shape[-ndim:]) for a in arrays]
            return np.concatenate(whole, len(batch))

        def per_row(arrays: list[Array | None]) -> Array | None:
            if all(a is None for a in arrays):
                return None
            pairs = zip(arrays, parts, strict=True)
            return joined([np.ones(rows.length) if a is None else a for a, rows in pairs], 1)

        x, y, weights, counts, wordings = map(list, zip(*parts, strict=True))
        return cls(joined(x, 2), joined(y, 2), per_row(weights), per_row(counts), wordings[0])

    @property
    def length(self) -> int:
        return int(self.y.shape[-2])

    @property
    def size(self) -> int:
        """The number of values."""
        return self.x.size + self.y.size

    @property
    def batch_shape(self) -> Shape:
        shapes = {"X": self.x.shape[:-2], self.wording.response: self.y.shape[:-2]}
        for name, values in [("weights", self.weights), ("counts", self.counts)]:
            if values is not None:
                shapes[name] = values.shape[:-1]
        return broadcast_batches(**shapes)

    def weighted(self, weights: ArrayLike | None, counts: ArrayLike | None) -> Rows:
        n = self.length
        if weights is not None:
            weights = _per_row(weights, "weights", n)
            weights = positive(weights, "weights", 1) if n else weights
        if counts is not None:
            counts = _per_row(counts, "counts", n)
            require((counts >= 0) & (counts < np.inf), "counts", "finite and not negative", counts)
        return Rows(self.x, self.y, weights, counts, self.wording)

    def with_variances(self, variances: ArrayLike) -> Rows:
        """Of new rows, as multiples of Σ."""
        return self._replace(
            weights=1
            / _per_row(positive(variances, "row_variance"), "row_variance", self.length, True)
        )

    def counted(self, counts: Array) -> Rows:
        """With each row's count multiplied by these."""
        return self._replace(counts=counts if self.counts is None else self.counts * counts)

    def forgetting(self, forget: float) -> Rows:
        """Each row counted as much as is left of it after the last."""
        return self if forget == 1 else self.counted(float(forget) ** np.arange(self.length)[::-1])

    def each(self, change: Callable[[Array], Array]) -> Rows:
        """Applies change to every array, each with its rows on axis -2."""
        weights = None if self.weights is None else change(self.weights[..., None])[..., 0]
        counts = None if self.counts is None else change(self.counts[..., None])[..., 0]
        return Rows(change(self.x), change(self.y), weights, counts, self.wording)

    def taken(self, places: Positions | slice) -> Rows:
        """These rows. Several axes of places become batch axes."""
        return self.each(lambda a: a[..., places, :])

    def select(self, index: BatchIndex, batch: Shape) -> Rows:
        return self.each(lambda a: np.broadcast_to(a, batch + a.shape[-2:])[index])

    def lines(self) -> Array:
        """[1 X Y], as a new float64 array. It must be finite."""
        q = self.x.shape[-1]
        z = np.empty((*self.batch_shape, self.length, 1 + q + self.y.shape[-1]))
        z[..., 0], z[..., 1 : 1 + q], z[..., 1 + q :] = 1.0, self.x, self.y
        if not np.isfinite(z).all():
            raise self.non_finite_error()
        return z

    def scaled_lines(self) -> Array:
        """√weight · [1 X Y], whose rows all have the same variance."""
        z = self.lines()
        return z if self.weights is None else z * np.sqrt(self.weights)[..., None]

    def log_weight(self) -> Array:
        """Σ log weights."""
        return NO_WEIGHT if self.weights is None else np.asarray(np.log(self.weights).sum(-1))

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

    def counted_only(self, values: Array) -> Array:
        """x or y, with zeros in the rows whose count is 0."""
        if self.counts is None or self.counts.all():
            return values
        return np.where(self.counts[..., None] > 0, values, 0.0)

    def non_finite_error(self) -> ValueError:
        response, predictors, responses, _ = self.wording
        x, y = self.counted_only(self.x), self.counted_only(self.y)
        if (bad := ~np.isfinite(x)).any():
            return bad_entry_error("X", x, bad, predictors)
        if (bad := np.isinf(y)).any():
            return bad_entry_error(response, y, bad, responses)
        if (missing := np.isnan(y)).any():
            need = (
                "only `sample` takes missing responses, and imputes them; `filter` passes over"
                " rows that miss all of theirs"
            )
            return bad_entry_error(response, y, missing, responses, need)
        return ValueError("the data are so large that their sums overflow; rescale them")


class Data(NamedTuple):
    """All that is read from one call's arguments."""

    rows: Rows
    groups: Array | None = None  # (n,): within which the rows are correlated
    by: Array | None = None  # (n,): each of which gets its own fit
    index: Foreign = None  # of the rows, in pandas
    batch_index: object = None  # of the last batch axis

    @classmethod
    def concatenate(cls, parts: Sequence[Data]) -> Data:
        def labels(arrays: list[Array | None]) -> Array | None:
            given = [a for a in arrays if a is not None]
            return np.concatenate(given) if given else None

        rows, groups, by = list(map(list, zip(*parts, strict=True)))[:3]
        return cls(Rows.concatenate(rows), labels(groups), labels(by))
