"""The sufficient statistics of a Normal model."""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import finite, require
from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, BatchChange, Positions, Shape, State
from conjugant.data.rows import Rows, with_constant

SHIFT, TOTALS = _core.MomentsRow.shift.value, _core.MomentsRow.totals.value
ROUNDING = 2.0**-45  # of a computed value, relative to its size, as in the core's test of rank
CANCELLED = _core.MomentsRow.cancelled.value


class Moments(Stored):
    """The triangular factor L of the m = 1 + q + p variables [1, X - shift, Y - shift], or a batch.

    The columns of L are called pseudo-rows: they have the same cross-products as the data's rows.
    `+` joins two data sets, and `-` takes one out of another.
    """

    __slots__ = ("packed",)

    def __init__(self, packed: Array) -> None:
        """In the layout of cpp/conjugant/engine/moments.hpp, which no other module reads."""
        self.packed = packed

    @classmethod
    def empty(cls, width: int) -> Moments:
        return cls(np.zeros((width - SHIFT, width)))

    @classmethod
    def of(cls, rows: Rows, constant: float = 1.0, pairing: float = 0.0) -> Moments:
        """Of [constant X Y]. With a pairing of ±1, the rows are (the next ± this)/2."""
        if (packed := _core.absorb(None, rows, constant, pairing)) is None:
            raise rows.non_finite_error()
        return cls(packed)

    @classmethod
    def of_lines(cls, z: Array) -> Moments:
        """Of any linear combinations (..., r, m) of rows [1 X Y]."""
        ones = z[..., :1]
        if (first := ones.item(0) if ones.size else 1.0) in (0, 1) and not np.count_nonzero(
            ones - first
        ):
            return cls.of(Rows.of_responses(z[..., 1:]), first)
        centred, origin = about_centre(z)
        return cls.of(Rows.of_responses(centred), constant=0.0).of_first_variable(origin)

    @classmethod
    def of_pseudo_rows(
        cls, z: Array, origin: ArrayLike, count: ArrayLike, log_det: ArrayLike
    ) -> Moments:
        """Of the columns of z, (..., m, r), which are [1, X, Y] less `origin`."""
        return cls._of_factor(_core.lower_root(z), origin, count, log_det)

    @classmethod
    def _of_factor(
        cls, lower: Array, shift: ArrayLike, count: ArrayLike, log_det: ArrayLike
    ) -> Moments:
        width, batch = lower.shape[-1], np.broadcast(lower[..., 0, 0], count, log_det).shape
        if np.ndim(shift) > 1:
            batch = np.broadcast_shapes(batch, np.shape(shift)[:-1])
        packed = np.zeros((*batch, width - SHIFT, width))
        packed[..., :SHIFT, :], packed[..., SHIFT, :] = lower.mT, shift
        packed[..., TOTALS, 0], packed[..., TOTALS, 1] = count, log_det
        return cls(packed)

    @classmethod
    def of_summary(cls, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike | None) -> Moments:
        """From the count, the mean and the positive-semidefinite Σ (z - mean)(z - mean)', or 0."""
        n, mean = finite(n, "n"), finite(mean, "mean", 1)
        size = mean.shape[-1]
        scatter = np.zeros((size, size)) if scatter is None else finite(scatter, "scatter", 2)
        require(n >= 0, "n", "at least 0", n)
        if scatter.shape[-2:] != (size, size):
            raise ValueError(f"scatter has shape {scatter.shape}, but mean has {size} entries")
        variances = np.diagonal(scatter, 0, -2, -1)
        require(variances.min(-1) >= 0, "the diagonal of scatter", "at least 0", variances.min(-1))
        require((n > 1) | (variances.max(-1) == 0), "n", "above 1 where there is scatter", n)
        spread = np.sqrt(variances)[..., None]
        unit = np.where(spread > 0, spread, 1)
        correlation = scatter / unit / unit.mT
        asymmetry = abs(correlation - correlation.mT).max((-2, -1))
        require(asymmetry <= 1e-5, "the relative asymmetry of scatter", "0", asymmetry)
        values, vectors = np.linalg.eigh(correlation)
        least = values[..., 0]
        require(least > -1e-8, "the smallest eigenvalue of scatter", "at least 0", least)
        values = np.where(values > 8 * size * np.finfo(float).eps, values, 0)  # not mere rounding
        z = np.zeros((*np.broadcast_shapes(n.shape, scatter.shape[:-2]), size + 1, size + 1))
        z[..., 0, 0], z[..., 1:, 1:] = np.sqrt(n), spread * vectors * np.sqrt(values)[..., None, :]
        return cls.of_pseudo_rows(z, with_constant(mean, 0.0), n, 0.0)

    @classmethod
    def after_each(
        cls, rows: Rows, forget: float, constant: float = 1.0, earlier: Moments | None = None
    ) -> Moments:
        """A batch whose last axis is the row. Before each row, the earlier ones are discounted."""
        earlier = earlier or cls.empty(1 + rows.x.shape[-1] + rows.y.shape[-1])
        return cls(_core.scan(earlier.packed, rows, constant, forget))

    @property
    def width(self) -> int:
        return int(self.packed.shape[-1])

    @property
    def batch_shape(self) -> Shape:
        return self.packed.shape[:-2]

    @property
    def lower(self) -> Array:
        return self.packed[..., :SHIFT, :].mT

    @property
    def shift(self) -> Array:
        """(..., m), with 0 for the constant."""
        return self.packed[..., SHIFT, :]

    @property
    def count(self) -> Array:
        return self.packed[..., TOTALS, 0]

    @property
    def log_det(self) -> Array:
        """log|Φ| of the rows."""
        return self.packed[..., TOTALS, 1]

    @property
    def cancelled(self) -> Array:
        """(..., m): removals have left an error of about ε times this in each Lⱼⱼ²."""
        return self.packed[..., CANCELLED, :]

    def pseudo_rows(self, origin: ArrayLike = 0.0) -> Array:
        """(..., m, m): the factor of [1, X, Y] less `origin`, in place of the own shift."""
        root = self.lower
        return np.asarray(root + (self.shift - origin)[..., None] * root[..., :1, :])

    def with_rows(self, rows: Rows) -> Moments:
        if (packed := _core.absorb(self.packed, rows, 1.0, 0.0)) is None:
            raise rows.non_finite_error()
        return Moments(packed)

    def followed_by(self, other: Moments, discount: ArrayLike = 1.0) -> Moments:
        """discount · self + other."""
        return Moments(_core.merge(self.packed, discount, other.packed))

    def __add__(self, other: Moments) -> Moments:
        return Moments(_core.merge(self.packed, 1.0, other.packed))

    def __sub__(self, other: Moments) -> Moments:
        try:
            return Moments(_core.remove(self.packed, other.packed))
        except ValueError:
            if (rest := self._less_by_products(other)) is None:
                raise
            return rest

    def _less_by_products(self, other: Moments) -> Moments | None:
        """Where the rest ties in a variable, which stops rotations. None if these lack its rows.

        It keeps what the whole's cross-products hold above their rounding, and records that loss.
        """
        eps, count = np.finfo(float).eps, self.count - other.count
        whole, part = self.lower, other.pseudo_rows(self.shift)
        norms = np.hypot.reduce(whole, axis=-1)
        rounding = abs(self.shift) * whole[..., :1, 0]  # of the rows themselves, over ε
        cancelled = np.hypot(self.cancelled, 4 * norms * (norms + rounding)) + 0 * count[..., None]
        unit = np.sqrt(np.maximum(cancelled, 1e-300))[..., None]
        whole, part = whole / unit, part / unit
        values, vectors = np.linalg.eigh(whole @ whole.mT - part @ part.mT)
        rank = (values > 1e3 * eps).sum(-1)
        if (values < -1e3 * eps).any() or (rank > np.ceil(count - 1e-12 * self.count)).any():
            return None
        root = unit * vectors * np.sqrt(np.where(values > eps, values, 0))[..., None, :]
        rest = self.of_pseudo_rows(root, self.shift, count.clip(0), self.log_det - other.log_det)
        rest.packed[..., CANCELLED, :] = cancelled
        return rest

    def discounted(self, factor: ArrayLike) -> Moments:
        return self.followed_by(Moments.empty(self.width), factor)

    def with_totals(self, count: ArrayLike, log_det: ArrayLike) -> Moments:
        packed = np.empty(np.broadcast(self.count, count, log_det).shape + self.packed.shape[-2:])
        packed[...] = self.packed
        packed[..., TOTALS, 0], packed[..., TOTALS, 1] = count, log_det
        return Moments(packed)

    def map_batch(self, change: BatchChange) -> Moments:
        return Moments(change(self.packed, 2))

    def restricted(self, columns: Positions) -> Moments:
        """Of some variables, the constant first."""
        z, shift = self.lower[..., columns, :], self.shift[..., columns]
        return self.of_pseudo_rows(z, shift, self.count, self.log_det)

    def of_first_variable(self, origin: Array) -> Moments:
        """For the moments of [0, lines less `origin`]: those of the lines."""
        return self._of_factor(self.lower[..., 1:, 1:], origin, self.count, self.log_det)

    def agrees_with(self, other: Moments) -> bool:
        """Whether they are those of the same data, to the accuracy that `-` keeps."""
        if np.array_equal(self.packed, other.packed):
            return True
        one, two = self.lower, other.pseudo_rows(self.shift)
        sizes = (abs(one).sum(-1) + 1e-7 * abs(self.shift) * one[..., :1, 0] + 1e-300)[..., None]
        close = abs(_core.expand_factor(one / sizes) - _core.expand_factor(two / sizes)) <= 1e-7
        return bool(close.all()) and bool(np.allclose(self.count, other.count))

    def _state(self) -> State:
        return {"packed": self.packed}


def about_centre(z: Array) -> tuple[Array, Array]:
    """Lines (..., r, m) less their regression on the first column, so that no large sums cancel.

    It also gives that regression's slopes, (..., m), which are the mean if that column is 1.
    """
    ones = z[..., :1]
    origin = (ones.mT @ z) / np.maximum(ones.mT @ ones, 1e-300)
    origin[..., 0] = 0
    return z - ones * origin, origin[..., 0, :]
