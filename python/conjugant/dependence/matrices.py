"""Independent matrices Xᵢ ~ MatrixNormal(M, Φ, Σ): blocks of n rows that share their means.

Where Φ is known, this is a regression of the whitened rows on their place in the block. Where only
Σ is known, the matrices are transposed first.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import Factor
from conjugant._typing import Array, BatchChange, Shape, State
from conjugant.data.rows import Data, with_constant
from conjugant.dependence.base import Dependence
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

    def of_summary(self, count: Array | float, average: Array, deviations: Array) -> Moments:
        """From the user's average and any matrices (..., r, n, p) with the deviations' scatter."""
        average, deviations, factor = self.oriented(average), self.oriented(deviations), self.factor
        (n, p), count = average.shape[-2:], np.asarray(count)
        if self.mean is None:
            between = _factors.side_by_side(_factors.whitener(factor), factor.whiten(average))
        else:
            between = factor.whiten(average - self.mean)
        white = _factors.map_batch(factor, _factors.with_axis).whiten(deviations)
        within = np.zeros((*white.shape[:-3], between.shape[-1], p))
        if deviations.shape[-3]:
            white = white.reshape(*white.shape[:-3], deviations.shape[-3] * n, p)
            within[..., -p:, :] = _core.lower_root(white.mT)
        z = _factors.side_by_side(np.sqrt(count)[..., None, None] * between.mT, within)
        z = with_constant(z.mT, 0.0).mT
        return Moments.of_pseudo_rows(z, 0.0, count * n, count * factor.log_det)

    def summarise(self, data: Data) -> Independent:
        x = data.rows.y
        require_finite_matrices(x, may_miss=False)
        average = x.sum(-3) / max(x.shape[-3], 1)
        return Independent(
            self.of_summary(x.shape[-3], average, x - average[..., None, :, :]).packed
        )

    def of_no_rows(self, q: int, p: int) -> Independent:
        return Independent(Moments.empty(1 + q + p).packed)

    def _state(self) -> State:
        return {name: getattr(self, name) for name in self.__slots__}
