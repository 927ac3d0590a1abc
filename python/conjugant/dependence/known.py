"""Rows with a known covariance matrix. Each update is an independent block of them."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _factors
from conjugant._typing import Array, BatchChange, Shape, State
from conjugant.covariance import Covariance
from conjugant.data.names import as_names
from conjugant.data.rows import Data
from conjugant.dependence.base import (
    CONSTANT_WEIGHT,
    Dependence,
    Link,
    Precision,
    Rho,
    Statistics,
)
from conjugant.dependence.independent import Independent
from conjugant.engine.moments import Moments, about_centre


class KnownRows(Dependence):
    __slots__ = ("row_cov",)
    joins_rows = False

    def __init__(self, row_cov: Covariance) -> None:
        self.row_cov = row_cov

    @property
    def batch_shape(self) -> Shape:
        return self.row_cov.shape[:-2]

    def map_batch(self, change: BatchChange) -> Self:
        factor = _factors.map_batch(self.row_cov.factor(), change)
        return type(self)(Covariance.of_factor(factor, self.row_cov.labels))

    def _groups_of(self, data: Data, earlier: Statistics | None) -> None:
        super()._groups_of(data, earlier)
        if (own := self.row_cov.labels) and data.index is not None:
            theirs = as_names(data.index)
            if own != theirs and set(own) == set(theirs):
                raise ValueError(
                    "row_cov and the data have the same index in different orders;"
                    " align them with .loc"
                )

    def summarise(self, data: Data) -> Independent:
        rows, factor = data.rows, self.row_cov.factor()
        if rows.length != (size := _factors.size(factor)):
            raise ValueError(f"row_cov is {size} × {size}, but the data has {rows.length} rows")
        z, origin = about_centre(rows.scaled_lines())
        log_det = factor.log_det - rows.log_weight()
        return Independent(
            Moments.of_pseudo_rows(factor.whiten(z).mT, origin, size, log_det).packed
        )

    def common_variance(self) -> Array:
        """(..., 1): that of every row so far, and so of new ones."""
        variances = _factors.variances(self.row_cov.factor())
        if not np.allclose(variances, variances[..., :1], rtol=1e-6, atol=0):
            raise TypeError(
                "the diagonal of row_cov varies, so give the new rows' own entries as row_variance="
            )
        return np.asarray(variances.mean(-1, keepdims=True))

    def of_no_rows(self, q: int, p: int) -> Independent:
        return Independent(Moments.empty(1 + q + p).packed)

    def link_alone(self, rho: Rho, count: int, groups: Array | None) -> Link:
        if (size := self.row_cov.shape[-1]) != count:
            raise ValueError(f"row_cov is for {size} rows, but {count} are asked for")
        return Link(self.row_cov.factor(), np.arange(count))

    def precision(self, count: int, groups: Array | None) -> Precision:
        from scipy import sparse

        if (factor := self.row_cov.factor()).form == _factors.DIAGONAL:
            root = sparse.diags_array(1 / factor.values, format="csc")
        else:
            root = sparse.csc_array(_factors.whitener(factor))
        return Precision([(0, 1.0, root)], CONSTANT_WEIGHT)

    def precision_diagonal(self, count: int, groups: Array | None) -> Array:
        return _factors.precisions(self.row_cov.factor())

    def _state(self) -> State:
        return {"row_cov": self.row_cov}
