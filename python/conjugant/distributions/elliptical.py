"""What the normal and t families of vectors and of matrices share.

Each is X = loc + L Z R', where Z is standard and L and R are the factors of the row and column
scales. A vector is one column, without an R.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real, axes_of, broadcast_batches, finite, positive, probability
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Foreign, Names, Positions, Selection, Shape
from conjugant.data.names import picked, positions_of
from conjugant.data.parameters import aligned, matched_parameters, may_have_labels
from conjugant.distributions.base import Distribution, filled, quiet
from conjugant.distributions.scalar import ScalarDistribution, restored
from conjugant.distributions.special import special
from conjugant.distributions.stretched import StretchedKernel


def selected(selection: Selection, length: int, labels: Names, name: str) -> Positions:
    positions = positions_of(selection, length, labels, name)
    if positions.size == 0:
        raise ValueError(f"{name} selects nothing; a marginal needs at least one position")
    return positions


def _map(matrix: object, name: str, axes: str, labels: Names) -> tuple[Foreign, Names]:
    """A linear map with its axis "i" in the order of these labels, and the labels of its "o"."""
    if not may_have_labels(matrix):
        return matrix, None
    axes = axes if axes_of(matrix, name) > 1 else "i"
    [matrix], names, _ = matched_parameters({"i": labels}, **{name: (matrix, axes)})
    return matrix, names.get("o")


class Elliptical(Distribution):
    __slots__ = ("_loc", "_rows")
    _loc: Array
    _rows: Factor

    @property
    def location(self) -> Array:
        """The centre, read-only and without being broadcast to the batch."""
        return self._loc

    @property
    def row_factor(self) -> Factor:
        """The scale of a vector, or of a matrix's rows, as the core holds it."""
        return self._rows

    def elementwise(self) -> ScalarDistribution:
        """The marginals of the single entries, as a batch of shape (*batch_shape, *event_shape)."""
        raise NotImplementedError

    @quiet
    def interval(self, prob: ArrayLike) -> tuple[Array, Array]:
        """The equal-tailed (low, high) of each entry. prob broadcasts against the batch axes."""
        tail = np.asarray((1 - probability(prob, "prob")) / 2)
        shape = broadcast_batches(prob=tail.shape, distribution=self.batch_shape) + self.event_shape
        z, scale = (
            self._for_entries(self._standard_quantile(tail)),
            np.multiply(*self._entry_scales()),
        )
        if np.isfinite(reach := z * scale).all():
            return filled(self._loc + reach, shape), filled(self._loc - reach, shape)
        if not np.isfinite(scale).all():
            self.elementwise()  # which names the scale that has overflowed
        low, high = restored(z, self._loc, scale), restored(-z, self._loc, scale)
        return filled(low, shape), filled(high, shape)

    def _for_entries(self, value: ArrayLike) -> Array:
        """A batch of scalars, with an axis of length 1 for each event axis."""
        return np.asarray(value)[..., *[None] * len(self.event_shape)]

    def _entry_scales(self) -> tuple[Array, Array]:
        """Two factors that broadcast to the ratio of each entry of X - loc to one of Z."""
        raise NotImplementedError

    def _standard_quantile(self, tail: Array) -> Array:
        """Of an entry of Z, for a probability of at most ½."""
        return special("ndtri")(tail)

    def covariance(self) -> Array:
        """The covariance matrix; for a matrix, that of its entries in row-major order."""
        size = int(np.prod(self.event_shape))
        require_memory(2.0 * size**2 * np.prod(self.batch_shape))
        scale, ratio = self._dense_scale(), quiet(self._variance_ratio)()[..., None, None]
        # Where the variances are infinite, the covariances do not exist.
        ratio = np.where(np.isfinite(ratio) | np.eye(size, dtype=bool), ratio, np.nan)
        return filled(ratio * scale, (*self.batch_shape, size, size))

    def _dense_scale(self) -> Array:
        raise NotImplementedError

    def _variance_ratio(self) -> Array:
        """Var Z."""
        return np.ones(())

    def _mean(self) -> ArrayLike:
        return self._loc

    def _mode(self) -> ArrayLike:
        return self._loc

    def _std(self) -> ArrayLike:
        ratio = self._for_entries(np.sqrt(self._variance_ratio()))
        return np.asarray(ratio * np.multiply(*self._entry_scales()))

    def _checked(self, value: ArrayLike, name: str, event: Shape) -> Array:
        """An argument that ends in `event`, where -1 stands for any length."""
        array = finite(value, name, len(event))
        found = array.shape[array.ndim - len(event) :]
        if any(want not in (-1, length) for want, length in zip(event, found, strict=True)):
            wanted = ", ".join("any" if want < 0 else str(want) for want in event)
            raise ValueError(f"{name} has shape {array.shape}, but must end in ({wanted})")
        batch = array.shape[: array.ndim - len(event)]
        broadcast_batches(**{name: batch, "distribution": self.batch_shape})
        return array

    def _shifted(self, loc: Array, shift: ArrayLike | None, *labels: Names) -> Array:
        if shift is None:
            return loc
        offset = finite(aligned(shift, labels, "shift"), "shift")
        event, moved = loc.shape[-len(self.event_shape) :], offset.shape[-len(self.event_shape) :]
        if any(m not in (1, e) for m, e in zip(moved[::-1], event[::-1], strict=False)):
            raise ValueError(f"shift has shape {offset.shape}, but the result has shape {event}")
        broadcast_batches(shift=offset.shape, result=loc.shape)
        return np.asarray(loc + offset)

    @staticmethod
    def _given(
        selection: Selection, length: int, labels: Names, name: str
    ) -> tuple[Positions, Positions]:
        """The positions to condition on, and the others."""
        given = positions_of(selection, length, labels, name)
        if not 0 < len(given) < length:
            raise ValueError(f"{name} must select some of the {length} positions, but not all")
        return given, np.flatnonzero(~_factors.mask_of(given, length))


class VectorElliptical(Elliptical):
    __slots__ = ()
    _axes = "r"

    @classmethod
    def stretched(cls, df: tuple[Array, ...], loc: Array, scale: Factor, multiplier: Array) -> Self:
        """With the scale matrices multiplier · scale, formed only if needed. It takes over loc."""
        stretch, self = np.sqrt(multiplier)[..., None], object.__new__(cls)
        if not np.isfinite(stretch).all():
            raise ValueError("the predictive variance lies beyond the range of float64; rescale X")
        self._loc = loc if np.isfinite(loc).all() else finite(loc, "the predictive mean", 1)
        self._loc.flags.writeable, self._labels = False, None
        self._kernel = StretchedKernel(cls, df, self._loc, scale, stretch)  # type: ignore[assignment]
        if df:
            self._df = positive(df[0], "df")  # type: ignore[attr-defined]
        return self

    def __getattr__(self, name: str) -> object:
        """What `stretched` has left out."""
        kernel: object = name in ("_parameters", "_rows") and self._kernel
        if not isinstance(kernel, StretchedKernel):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        require_memory(2.0 * np.prod(kernel.shape, dtype=float) * self._loc.shape[-1])
        whole = self._like(
            self._loc, _factors.scaled(kernel.scale, np.square(kernel.stretch[..., 0]))
        )
        self._rows, self._parameters = whole.row_factor, dict(whole.arguments)
        return getattr(self, name)

    def _entry_variances(self) -> Array:
        """The diagonal of the scale matrix."""
        if isinstance(kernel := self._kernel, StretchedKernel):
            return np.asarray(_factors.variances(kernel.scale) * np.square(kernel.stretch))
        return _factors.variances(self._rows)

    def _entry_scales(self) -> tuple[Array, Array]:
        if isinstance(kernel := self._kernel, StretchedKernel):
            return _factors.deviations(kernel.scale), kernel.stretch
        return _factors.deviations(self._rows), np.ones(())

    def _like(self, loc: Array, scale: Factor) -> Self:
        """The same family with another location and scale."""
        raise NotImplementedError

    def _having_seen(self, white: Array, loc: Array, scale: Factor) -> Self:
        """The conditional distribution, given entries with these whitened residuals."""
        return self._like(loc, scale)

    def _variance(self) -> ArrayLike:
        return np.asarray(self._variance_ratio()[..., None] * self._entry_variances())

    def _dense_scale(self) -> Array:
        return _factors.matrix(self._rows)

    def marginal(self, indices: Selection) -> Self:
        """The distribution of x[indices], by names or positions. One gives a vector of length 1."""
        [names] = self.labels
        keep = selected(indices, self._loc.shape[-1], names, "indices")
        result = self._like(self._loc[..., keep], _factors.marginal(self._rows, keep))
        return self._passed_on(result, picked(names, keep))

    def condition(self, indices: Selection, values: ArrayLike) -> Self:
        """The distribution of the other entries, in their order, given x[indices] = values."""
        [names] = self.labels
        given, free = self._given(indices, self._loc.shape[-1], names, "indices")
        values = as_real(aligned(values, (picked(names, given),), "values"), "values")
        seen = self._checked(np.atleast_1d(values), "values", (len(given),))
        residual = (seen - self._loc[..., given])[..., None]
        scale, shift, white = _factors.conditional(self._rows, given, residual)
        result = self._having_seen(white, self._loc[..., free] + shift[..., 0], scale)
        return self._passed_on(result, picked(names, free))

    def affine(
        self,
        left: ArrayLike | None = None,
        right: ArrayLike | None = None,
        shift: ArrayLike | None = None,
    ) -> Self:
        """The distribution of left @ x + shift, or of x @ right + shift, of full rank."""
        if left is not None and right is not None:
            raise TypeError("a vector takes left or right, not both")
        loc, scale, p, [names] = self._loc, self._rows, self._loc.shape[-1], self.labels
        if left is not None:
            left, names = _map(left, name := "left", "oi", names)
            matrix = self._checked(np.atleast_2d(as_real(left, name)), name, (-1, p))
        elif right is not None:
            right, names = _map(right, name := "right", "io", names)
            column = as_real(right, name)
            matrix = self._checked(
                column[:, None] if column.ndim == 1 else column, name, (p, -1)
            ).mT
        else:
            return self._passed_on(self._like(self._shifted(loc, shift, names), scale), names)
        loc = self._shifted((matrix @ loc[..., None])[..., 0], shift, names)
        return self._passed_on(self._like(loc, _factors.transformed(scale, matrix, name)), names)


class MatrixElliptical(Elliptical):
    __slots__ = ("_cols",)
    _axes = "rc"
    _cols: Factor

    @property
    def col_factor(self) -> Factor:
        """The scale of the columns, as the core holds it."""
        return self._cols

    def _like(self, loc: Array, rows: Factor, cols: Factor) -> Self:
        """The same family with another location and scales."""
        raise NotImplementedError

    def _having_seen(self, white: Array, loc: Array, rows: Factor) -> Self:
        """The conditional distribution, given rows with these whitened residuals."""
        return self._like(loc, rows, self._cols)

    def _dense_scale(self) -> Array:
        return _factors.kronecker(_factors.matrix(self._rows), _factors.matrix(self._cols))

    def _entry_scales(self) -> tuple[Array, Array]:
        rows, cols = map(_factors.deviations, (self._rows, self._cols))
        return rows[..., :, None], cols[..., None, :]

    def _variance(self) -> ArrayLike:
        first, second = self._entry_scales()
        return np.asarray(self._for_entries(self._variance_ratio()) * np.square(first * second))

    def _log_volume(self) -> Array:
        """log |∂X/∂Z|."""
        n, p = self.event_shape
        return np.asarray((p * self._rows.log_det + n * self._cols.log_det) / 2)

    def transpose(self) -> Self:
        """The distribution of X'."""
        return self._passed_on(self._like(self._loc.mT, self._cols, self._rows), *self.labels[::-1])

    def marginal(self, rows: Selection | None = None, cols: Selection | None = None) -> Self:
        """The distribution of a block, by names or positions. An axis left out is kept whole."""
        loc, row_scale, col_scale, labels = self._loc, self._rows, self._cols, list(self.labels)
        if rows is not None:
            keep = selected(rows, loc.shape[-2], labels[0], "rows")
            loc, row_scale = loc[..., keep, :], _factors.marginal(row_scale, keep)
            labels[0] = picked(labels[0], keep)
        if cols is not None:
            keep = selected(cols, loc.shape[-1], labels[1], "cols")
            loc, col_scale = loc[..., keep], _factors.marginal(col_scale, keep)
            labels[1] = picked(labels[1], keep)
        return self._passed_on(self._like(loc, row_scale, col_scale), *labels)

    def condition(
        self,
        indices: Selection | None = None,
        values: ArrayLike | None = None,
        *,
        rows: Selection | None = None,
        cols: Selection | None = None,
    ) -> Self:
        """The distribution of the rest, given X[rows] = values or X[:, cols] = values.

        `indices` selects rows.
        """
        options = {"indices": indices, "rows": rows, "cols": cols}
        chosen = [(name, value) for name, value in options.items() if value is not None]
        if len(chosen) != 1 or values is None:
            raise TypeError("give values, and exactly one of indices, rows and cols")
        (name, selection), (n, p), (row_names, col_names) = chosen[0], self.event_shape, self.labels
        if name == "cols":
            given = self._given(selection, p, col_names, name)[0]
            values = aligned(values, (row_names, picked(col_names, given)), "values")
            seen = self._checked(values, "values", (n, len(given)))
            return self.transpose().condition(given, seen.mT).transpose()
        given, free = self._given(selection, n, row_names, name)
        values = as_real(aligned(values, (picked(row_names, given), col_names), "values"), "values")
        seen = self._checked(np.atleast_2d(values), "values", (len(given), p))
        scale, shift, white = _factors.conditional(
            self._rows, given, seen - self._loc[..., given, :]
        )
        result = self._having_seen(white, self._loc[..., free, :] + shift, scale)
        return self._passed_on(result, picked(row_names, free), col_names)

    def affine(
        self,
        left: ArrayLike | None = None,
        right: ArrayLike | None = None,
        shift: ArrayLike | None = None,
    ) -> Self:
        """The distribution of left @ X @ right + shift. Each map needs full rank."""
        loc, rows, cols, (row_names, col_names) = self._loc, self._rows, self._cols, self.labels
        if left is not None:
            left, row_names = _map(left, "left", "oi", row_names)
            matrix = self._checked(left, "left", (-1, loc.shape[-2]))
            loc, rows = _factors.product(matrix, loc), _factors.transformed(rows, matrix, "left")
        if right is not None:
            right, col_names = _map(right, "right", "io", col_names)
            matrix = self._checked(right, "right", (loc.shape[-1], -1))
            broadcast_batches(left=loc.shape[:-2], right=matrix.shape[:-2])
            loc, cols = (
                _factors.product(loc, matrix),
                _factors.transformed(cols, matrix.mT, "right"),
            )
        result = self._like(self._shifted(loc, shift, row_names, col_names), rows, cols)
        return self._passed_on(result, row_names, col_names)
