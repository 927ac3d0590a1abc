"""Independent rows."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant._typing import Array, BatchChange, Positions
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import (
    CONSTANT_WEIGHT,
    Dependence,
    Precision,
    Rho,
    Statistics,
    Steps,
)
from conjugant.engine.moments import Moments


class Independent(Statistics):
    """Of independent rows, or of independent blocks that a known matrix has whitened."""

    __slots__ = ("has_scatter", "packed")
    _shared = ("has_scatter",)

    def __init__(self, packed: Array, has_scatter: bool = True) -> None:
        """It holds the moments' own array, which spares a stream one object for each row."""
        self.packed, self.has_scatter = packed, has_scatter

    @property
    def moments(self) -> Moments:
        return Moments(self.packed)

    @classmethod
    def of_groups(cls, rows: Rows, members: Positions, count: int, forget: float) -> Self:
        """A batch whose last axis is the group. Each group forgets by its own rows.

        Groups of like size are one batch, filled up with rows whose count is 0.
        """
        sizes, order = np.bincount(members, minlength=count), np.argsort(members, kind="stable")
        empty = Moments.empty(1 + rows.x.shape[-1] + rows.y.shape[-1]).packed
        packed = np.empty((*rows.batch_shape, count, *empty.shape))
        starts, classes = np.cumsum(sizes) - sizes, np.ceil(2 * np.log2(sizes))
        for each in np.unique(classes):
            chosen = np.flatnonzero(classes == each)
            to_come = sizes[chosen, None] - 1 - np.arange(sizes[chosen].max())
            places = order[(starts + sizes - 1)[chosen, None] - np.maximum(to_come, 0)]
            part = rows.taken(places)
            if forget != 1 or to_come.min() < 0:
                part = part.counted((to_come >= 0) * float(forget) ** abs(to_come))
            try:
                packed[..., chosen, :, :] = Moments.of(part).packed
            except ValueError:
                raise rows.non_finite_error() from None  # with the user's own row numbers
        return cls(packed)

    def spread(self, places: Positions, count: int) -> Self:
        """With the last batch axis at these places of a longer one, whose other items are empty."""
        own = self.packed
        packed = np.zeros((*own.shape[:-3], count, *own.shape[-2:]))
        packed[..., places, :, :] = own
        return type(self)(packed, self.has_scatter)

    @property
    def count(self) -> Array:
        return self.moments.count

    def pieces(self) -> tuple[list[Moments], Array]:
        return [self.moments], CONSTANT_WEIGHT

    def moments_at(self, rho: Rho) -> Moments:
        return self.moments

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        moments = self.moments.followed_by(other.moments, discount)
        return type(self)(moments.packed, self.has_scatter and other.has_scatter)

    def extended(self, dependence: Dependence, data: Data) -> Statistics:
        if dependence.is_independent:
            return Independent(self.moments.with_rows(data.rows).packed, self.has_scatter)
        return super().extended(dependence, data)

    def without(self, other: Self) -> Self:
        return type(self)((self.moments - other.moments).packed, self.has_scatter)


class IndependentRows(Dependence):
    __slots__ = ()
    is_independent = True

    def summarise(self, data: Data) -> Independent:
        return Independent(Moments.of(data.rows).packed)

    def precision(self, count: int, groups: Array | None) -> Precision:
        from scipy import sparse

        return Precision([(0, 1.0, sparse.eye_array(count, format="csc"))], CONSTANT_WEIGHT)

    def steps(self, data: Data) -> Steps:
        return Steps(data.rows)

    def after_steps(self, data: Data, moments: Moments, change: BatchChange) -> Independent:
        return Independent(change(moments.packed, 2))
