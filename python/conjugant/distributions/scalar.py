"""What the families of single numbers add."""

from __future__ import annotations

import numpy as np

from conjugant._arguments import as_real, broadcast_batches, everywhere, probability, whole_number
from conjugant._typing import Array, ArrayLike
from conjugant.distributions.base import Distribution, filled, quiet


def standardized(x: Array, loc: Array, scale: Array) -> Array:
    """(x - loc) / scale, by halves where the difference overflows."""
    z: Array = (x - loc) / scale
    if everywhere(is_finite := np.isfinite(z)):
        return z
    return np.where(is_finite, z, (x / 2 - loc / 2) / scale * 2)


def restored(z: Array, loc: Array, scale: Array) -> Array:
    """loc + scale · z, by halves where the product overflows."""
    x: Array = loc + scale * z
    if everywhere(is_finite := np.isfinite(x)):
        return x
    return np.where(is_finite, x, (loc / 2 + scale * (z / 2)) * 2)


class ScalarDistribution(Distribution):
    """A distribution of one real number."""

    __slots__ = ()

    @quiet
    def cdf(self, x: ArrayLike) -> Array:
        """P(X <= x). It keeps its relative accuracy far into the lower tail."""
        points = as_real(x if self._labels is None else self._points(x), "x")
        shape = broadcast_batches(x=points.shape, distribution=self.batch_shape)
        return filled(self._cdf(points), shape)

    @quiet
    def sf(self, x: ArrayLike) -> Array:
        """P(X > x). It keeps its relative accuracy far into the upper tail."""
        points = as_real(self._points(x), "x")
        shape = broadcast_batches(x=points.shape, distribution=self.batch_shape)
        return filled(self._sf(points), shape)

    def icdf(self, prob: ArrayLike) -> Array:
        """The quantile: the x at which `cdf` equals prob."""
        lower = probability(prob if self._labels is None else self._points(prob, "prob"), "prob")
        return self._quantiles(lower, 1 - lower)

    def median(self) -> Array:
        return self.icdf(0.5)

    def interval(self, prob: ArrayLike) -> tuple[Array, Array]:
        """(low, high), with probability prob between them and equal tails outside."""
        tail = (
            1 - probability(prob if self._labels is None else self._points(prob, "prob"), "prob")
        ) / 2
        return self._quantiles(tail, 1 - tail), self._quantiles(1 - tail, tail)

    @quiet
    def hdi(self, prob: ArrayLike) -> tuple[Array, Array]:
        """(low, high) of the shortest interval with probability prob.

        Under one peak, that is where the density is highest.
        """
        outside = np.asarray(
            1 - probability(prob if self._labels is None else self._points(prob, "prob"), "prob")
        )

        def ends(logit: ArrayLike) -> tuple[Array, Array]:
            below, above = outside / (1 + np.exp(np.negative(logit))), outside / (1 + np.exp(logit))
            return self._quantiles(below, 1 - below), self._quantiles(1 - above, above)

        # Bisection on the logit of the lower tail's share, until both ends are equally high.
        place = np.zeros(())
        for halvings in range(1, 52):
            first, second = map(self.logpdf, ends(np.sinh(place)))
            place = place + np.sign(np.nan_to_num(second - first)) * 6.5 / 2**halvings
        options = np.array([ends(logit) for logit in (np.sinh(place), -np.inf, np.inf)])
        widths = np.nan_to_num(options[:, 1] - options[:, 0], nan=np.inf, posinf=np.inf)
        widths[0] *= 1 + 1e-12  # a density that is highest at an end has its interval there
        low, high = np.take_along_axis(options, widths.argmin(0)[None, None], 0)[0]
        return low, high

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

    def _sf(self, x: Array) -> ArrayLike:
        raise NotImplementedError

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        """The point with these two tail probabilities, of which the smaller is exact."""
        raise NotImplementedError

    def _moment(self, k: int) -> ArrayLike:
        raise NotImplementedError
