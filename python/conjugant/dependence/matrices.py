"""Independent matrices Xᵢ ~ MatrixNormal(M, Φ, Σ): blocks of n rows that share their means.

Where Φ is known, this is a regression of the whitened rows on their place in the block. Where only
Σ is known, the matrices are transposed first.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import Factor
from conjugant._typing import Array, BatchChange, Shape, State
from conjugant.data.rows import Data, with_constant
from conjugant.dependence.base import Dependence, Rho, Statistics
from conjugant.dependence.independent import Independent
from conjugant.engine.beliefs import CovBelief, KnownCov
from conjugant.engine.moments import Moments


def require_finite_matrices(x: Array, may_miss: bool) -> None:
    if (bad := np.isinf(x) if may_miss else ~np.isfinite(x)).any():
        *item, matrix, row, column = place = np.argwhere(bad)[0]
        need = "only `sample` takes missing values" if np.isnan(x[*place]) else "it must be finite"
        raise ValueError(
            f"X{at_batch_index(item)} holds {x[*place]} in matrix {matrix}, row {row},"
            f" column {column}; {need}"
        )


def _scatter_of(white: Array) -> Moments:
    """Of the rows [0, white]."""
    if not white.shape[-2]:
        return Moments.empty(1 + white.shape[-1])
    return Moments.of_pseudo_rows(with_constant(white, 0.0).mT, 0.0, 0.0, 0.0)


class Averages(Statistics):
    """Of N matrices whose mean is unknown: O(np) numbers, where their regression has O(n²)."""

    __slots__ = ("average", "matrices", "rows", "within")
    _shared = ("rows",)

    def __init__(self, rows: KnownCov, matrices: Array, average: Array, within: Moments) -> None:
        """N is (..., 1, 1). `within` holds Σ D'Φ⁻¹D over the deviations D, and no totals."""
        self.rows, self.matrices, self.average, self.within = rows, matrices, average, within

    @classmethod
    def of_moments(cls, rows: KnownCov, moments: Moments) -> Self:
        """The inverse of `moments_at`."""
        n, lower = _factors.size(rows.factor), moments.lower[..., 1:, 1:]
        matrices = moments.count[..., None, None] / n
        design = np.where(matrices > 0, lower[..., :n, :n], np.eye(n))
        average = np.linalg.solve(design.mT, lower[..., n:, :n].mT)
        within = _scatter_of(lower[..., n:, n:].mT)
        within.cancelled[..., 1:] = moments.cancelled[..., 1 + n :]
        return cls(rows, matrices, average, within)

    @property
    def count(self) -> Array:
        return np.asarray(self.matrices[..., 0, 0] * self.average.shape[-2])

    def moments_at(self, rho: Rho) -> Moments:
        """Of the regression, which only a normal prior on the mean needs."""
        factor, within = self.rows.factor, self.within.lower[..., 1:, 1:]
        between = _factors.side_by_side(_factors.whitener(factor), factor.whiten(self.average))
        no_design = np.zeros((within.shape[-1], self.average.shape[-2]))
        z = _factors.side_by_side(
            np.sqrt(self.matrices) * between.mT, _factors.side_by_side(no_design, within.mT).mT
        )
        log_det = self.matrices[..., 0, 0] * factor.log_det
        moments = Moments.of_pseudo_rows(with_constant(z.mT, 0.0).mT, 0.0, self.count, log_det)
        moments.cancelled[..., -within.shape[-1] :] = self.within.cancelled[..., 1:]
        return moments

    def _pooled(self, other: Self, sign: int) -> tuple[Array, Array]:
        """The number of matrices and their average, with or without the others."""
        matrices = self.matrices + sign * other.matrices
        share = sign * other.matrices / np.where(matrices > 0, matrices, np.inf)
        return matrices, (self.average + share * (other.average - self.average)) * (matrices > 0)

    def added_by(self, other: Self) -> Moments:
        """To the scatter: its own, and N₁N₂/(N₁ + N₂) times the squared gap."""
        total = self.matrices + other.matrices
        scale = np.sqrt(self.matrices * other.matrices / np.where(total > 0, total, 1))
        gap = self.rows.factor.whiten(self.average - other.average)
        return other.within + _scatter_of(scale * gap)

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        return type(self)(self.rows, *self._pooled(other, 1), self.within + self.added_by(other))

    def without(self, other: Self) -> Self:
        matrices, average = self._pooled(other, -1)
        if (matrices < 0).any():
            raise ValueError("the fit has fewer matrices than are to be removed")
        rest = type(self)(self.rows, matrices, average, self.within)
        # `-` reads the difference of the counts as the largest rank that can remain.
        rank = np.ceil(np.maximum(matrices[..., 0, 0] - 1, 0)) * average.shape[-2]
        within = self.within.with_totals(rank, 0.0) - rest.added_by(other)
        return type(self)(self.rows, matrices, average, within.with_totals(0.0, 0.0))

    def agrees_with(self, other: Self) -> bool:
        """Whether they are of the same data, as `Moments.agrees_with` judges it."""
        gap = self.rows.factor.whiten(self.average - other.average)
        size = (
            abs(self.rows.factor.whiten(self.average)).max(-2)
            + abs(self.within.lower).sum(-1)[..., 1:]
        )
        return (
            bool(np.allclose(self.matrices, other.matrices))
            and bool(np.all(abs(gap).max(-2) <= 1e-7 * size))
            and self.within.agrees_with(other.within)
        )

    def map_batch(self, change: BatchChange) -> Self:
        changed = super().map_batch(change)
        if self.rows.batch_shape:
            changed.rows = self.rows.map_batch(change)
        return changed


class MatrixRows(Dependence):
    """`rows` and `mean` are for the matrices as they are after any transposing."""

    __slots__ = ("is_transposed", "mean", "rows")

    def __init__(self, rows: CovBelief, mean: Array | None, is_transposed: bool) -> None:
        """A known mean is subtracted here, which spares the regression its n × n design."""
        self.rows, self.mean, self.is_transposed = rows, mean, is_transposed

    @property
    def batch_shape(self) -> Shape:
        mean = () if self.mean is None else self.mean.shape[:-2]
        return broadcast_batches(mean=mean, covariance=self.rows.batch_shape)

    @property
    def factor(self) -> Factor:
        assert isinstance(self.rows, KnownCov)
        return self.rows.factor

    def map_batch(self, change: BatchChange) -> Self:
        mean = None if self.mean is None else change(self.mean, 2)
        return type(self)(self.rows.map_batch(change), mean, self.is_transposed)

    def require_independent(self, what: str) -> None:
        raise ValueError(f"{what} are for models of rows, not of matrices")

    def oriented(self, x: Array) -> Array:
        return x.mT if self.is_transposed else x

    def of_summary(self, count: Array | float, average: Array, deviations: Array) -> Statistics:
        """From the user's average and any matrices (..., r, n, p) with the deviations' scatter."""
        assert isinstance(self.rows, KnownCov)
        average, deviations, factor = self.oriented(average), self.oriented(deviations), self.factor
        (r, n, p), count = deviations.shape[-3:], np.asarray(count, dtype=float)
        white = _factors.map_batch(factor, _factors.with_axis).whiten(deviations)
        white = white.reshape(*white.shape[:-3], r * n, p)
        if self.mean is None:
            return Averages(self.rows, count[..., None, None], average, _scatter_of(white))
        between = np.sqrt(count)[..., None, None] * factor.whiten(average - self.mean)
        total = _scatter_of(white) + _scatter_of(between)
        return Independent(total.with_totals(count * n, count * factor.log_det).packed)

    def summarise(self, data: Data) -> Statistics:
        x = data.rows.y
        require_finite_matrices(x, may_miss=False)
        if not (count := x.shape[-3]):
            return self.of_summary(0.0, x.sum(-3), x)
        deviations = x - x[..., :1, :, :]  # so that those of a constant are exactly 0
        deviations -= (offset := deviations.sum(-3, keepdims=True) / count)
        return self.of_summary(count, (x[..., :1, :, :] + offset)[..., 0, :, :], deviations)

    def of_no_rows(self, q: int, p: int) -> Statistics:
        none = self.oriented(np.zeros((0, _factors.size(self.factor), p)))
        return self.of_summary(0.0, none.sum(0), none)

    def _state(self) -> State:
        return {name: getattr(self, name) for name in self.__slots__}
