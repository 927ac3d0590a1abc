from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core
from conjugant._arguments import finite
from conjugant._typing import Array, ArrayLike
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.parameters import may_have_labels, read_labels
from conjugant.distributions.base import LOG_TWO_PI, Parameter
from conjugant.distributions.elliptical import MatrixElliptical
from conjugant.distributions.normal import Normal


class MatrixNormal(MatrixElliptical):
    """The normal distribution of a matrix whose `X.ravel()` has covariance kron(row_cov, col_cov).

    Parameters
    ----------
    mean : array_like, (..., n, p)
    row_cov : array_like, (..., n, n), or Covariance, Markov or Intraclass
    col_cov : array_like, (..., p, p), or likewise

    >>> MatrixNormal([[0, 0]], [[4]], [[1, 0], [0, 9]]).variance()
    array([[ 4., 36.]])
    """

    __slots__ = ()
    row_cov = Parameter()
    col_cov = Parameter()

    def __init__(self, mean: ArrayLike, row_cov: MatrixLike, col_cov: MatrixLike) -> None:
        self._labels = None
        if may_have_labels(mean, row_cov, col_cov):
            (mean, row_cov, col_cov), self._labels = read_labels(
                "rc", mean=(mean, "rc"), row_cov=(row_cov, "rr"), col_cov=(col_cov, "cc")
            )
        self._loc = loc = finite(mean, "mean", 2)
        row_cov, self._rows = positive_definite(row_cov, "row_cov", loc.shape[-2])
        col_cov, self._cols = positive_definite(col_cov, "col_cov", loc.shape[-1])
        self._parameters = {"mean": loc, "row_cov": row_cov, "col_cov": col_cov}
        self._kernel = _core.matrix_normal(loc, self._rows, self._cols)

    def elementwise(self) -> Normal:
        return self._of_entries(Normal(self._loc, sd=np.multiply(*self._entry_scales())))

    def _like(self, loc: Array, rows: _core.Factor, cols: _core.Factor) -> Self:
        return type(self)(loc, wrap(rows), wrap(cols))

    def _entropy(self) -> ArrayLike:
        n, p = self.event_shape
        return n * p * (1 + LOG_TWO_PI) / 2 + self._log_volume()
