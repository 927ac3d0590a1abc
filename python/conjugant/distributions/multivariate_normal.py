from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core
from conjugant._arguments import finite
from conjugant._typing import Array, ArrayLike
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.parameters import may_have_labels, read_labels
from conjugant.distributions.base import LOG_TWO_PI, Parameter
from conjugant.distributions.elliptical import VectorElliptical
from conjugant.distributions.normal import Normal


class MultivariateNormal(VectorElliptical):
    """The normal distribution of a vector.

    Parameters
    ----------
    mean : array_like, (..., p)
    cov : array_like, (..., p, p), or Covariance, Markov or Intraclass

    >>> MultivariateNormal([0, 0], [[4, 1], [1, 1]]).condition([0], [2.0]).mean()
    array([0.5])
    """

    __slots__ = ()
    cov = Parameter()

    def __init__(self, mean: ArrayLike, cov: MatrixLike) -> None:
        self._labels = None
        if may_have_labels(mean, cov):
            (mean, cov), self._labels = read_labels("r", mean=(mean, "r"), cov=(cov, "rr"))
        self._loc = loc = finite(mean, "mean", 1)
        cov, self._rows = positive_definite(cov, "cov", loc.shape[-1])
        self._parameters = {"mean": loc, "cov": cov}
        self._kernel = _core.multivariate_normal(loc, self._rows)

    def elementwise(self) -> Normal:
        return self._of_entries(Normal(self._loc, sd=np.multiply(*self._entry_scales())))

    def _like(self, loc: Array, scale: _core.Factor) -> Self:
        return type(self)(loc, wrap(scale))

    def _entropy(self) -> ArrayLike:
        return (self.event_shape[0] * (1 + LOG_TWO_PI) + self._rows.log_det) / 2
