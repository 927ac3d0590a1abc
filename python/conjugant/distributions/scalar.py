"""What the families of single numbers add."""

from __future__ import annotations

import numpy as np

from conjugant._arguments import as_real, broadcast_batches, probability, whole_number
from conjugant._typing import Array, ArrayLike
from conjugant.distributions.base import Distribution, filled, quiet


class ScalarDistribution(Distribution):
    """A distribution of one real number."""

    __slots__ = ()

    @quiet
    def cdf(self, x: ArrayLike) -> Array:
        """P(X <= x). It keeps its relative accuracy far into the lower tail."""
        points = as_real(x, "x")
        shape = broadcast_batches(x=points.shape, distribution=self.batch_shape)
        return filled(self._cdf(points), shape)

    def icdf(self, prob: ArrayLike) -> Array:
        """The quantile: the x at which `cdf` equals prob."""
        lower = probability(prob, "prob")
        return self._quantiles(lower, 1 - lower)

    def median(self) -> Array:
        return self.icdf(0.5)

    def interval(self, prob: ArrayLike) -> tuple[Array, Array]:
        """(low, high), with probability prob between them and equal tails outside."""
        tail = (1 - probability(prob, "prob")) / 2
        return self._quantiles(tail, 1 - tail), self._quantiles(1 - tail, tail)

    @quiet
    def moment(self, k: int) -> Array:
        """The raw moment E[X^k]: inf or NaN where it does not exist."""
        return self._entrywise(self._moment(whole_number(k, "k")))

    @quiet
    def _quantiles(self, lower: Array, upper: Array) -> Array:
        shape = broadcast_batches(prob=lower.shape, distribution=self.batch_shape)
        x, is_nan = self._quantile(lower, upper), np.isnan(lower)
        return filled(np.where(is_nan, np.nan, x) if is_nan.any() else x, shape)

    def _cdf(self, x: Array) -> ArrayLike:
        raise NotImplementedError

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        """The point with these two tail probabilities, of which the smaller is exact."""
        raise NotImplementedError

    def _moment(self, k: int) -> ArrayLike:
        raise NotImplementedError
