"""The Beta distribution on any finite range, and the uniform as its special case."""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import broadcast_batches, finite, positive, require
from conjugant._typing import Array, ArrayLike
from conjugant.data.parameters import batch_labels
from conjugant.distributions.base import Parameter, quiet
from conjugant.distributions.entropies import wishart_entropy
from conjugant.distributions.scalar import ScalarDistribution


@quiet
def _checked_range(low: ArrayLike, high: ArrayLike) -> tuple[Array, Array]:
    low, high = finite(low, "low"), finite(high, "high")
    broadcast_batches(low=low.shape, high=high.shape)
    require((high > low) & (high - low < np.inf), "high - low", "positive and finite", high - low)
    return low, high


class GeneralizedBeta(ScalarDistribution):
    """The density ∝ (x - low)^(a - 1) (high - x)^(b - 1): by default, a prior for a correlation.

    >>> GeneralizedBeta(3, 1).mean()
    np.float64(0.5)
    """

    __slots__ = ("_a", "_b", "_high", "_low")
    low = Parameter()
    high = Parameter()

    def __init__(
        self, a: ArrayLike, b: ArrayLike, *, low: ArrayLike = -1.0, high: ArrayLike = 1.0
    ) -> None:
        self._labels = batch_labels(a, b, low, high)
        self._a, self._b = positive(a, "a"), positive(b, "b")
        self._low, self._high = _checked_range(low, high)
        self._parameters = {"a": self._a, "b": self._b, "low": self._low, "high": self._high}
        self._kernel = _core.generalized_beta(self._a, self._b, self._low, self._high)
        half = self._a / 2 + self._b / 2
        require(half < 2.0**1023, "(a + b) / 2", "below 2**1023", half)

    @property
    def a(self) -> Array:
        return self._a + 0.0

    @property
    def b(self) -> Array:
        return self._b + 0.0

    @property
    def _width(self) -> Array:
        return np.asarray(self._high - self._low)

    def _mean(self) -> ArrayLike:
        n = self._a + self._b
        return np.asarray(self._b / n * self._low + self._a / n * self._high)

    def _mode(self) -> ArrayLike:
        a, b = self._a - 1, self._b - 1
        inner = b / (a + b) * self._low + a / (a + b) * self._high
        at_an_end = np.where(a < b, self._low, self._high)
        return np.where((a >= 0) & (b >= 0), inner, np.where((a < 0) & (b < 0), np.nan, at_an_end))

    def _variance(self) -> ArrayLike:
        n = self._a + self._b
        return np.asarray(self._a / n * self._width * (self._b / n * self._width) / (n + 1))

    def _std(self) -> ArrayLike:
        n = self._a + self._b
        return np.asarray(
            np.sqrt(self._a / n) * np.sqrt(self._b / n) / np.sqrt(n + 1) * self._width
        )

    def _entropy(self) -> ArrayLike:
        # Two gamma variables are a Beta and their independent sum, with the sum as the Jacobian.
        n = np.asarray(self._a + self._b)
        first, second, total = (wishart_entropy(a, 1, False) for a in (self._a, self._b, n))
        return np.asarray(first + second - total + _core.digamma_gap(n) + np.log(self._width / n))

    def _cdf(self, x: Array) -> ArrayLike:
        above, below = (x - self._low) / self._width, (self._high - x) / self._width
        return _core.beta_cdf(above, below, self._a, self._b)

    def _sf(self, x: Array) -> ArrayLike:
        above, below = (x - self._low) / self._width, (self._high - x) / self._width
        return _core.beta_cdf(below, above, self._b, self._a)

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        odds = _core.beta_odds(lower, upper, self._a, self._b)
        inset = self._width * (np.minimum(odds, 1) / (1 + odds))  # from the nearer end
        return np.asarray(np.where(odds > 1, self._high - inset, self._low + inset))

    def _moment(self, k: int) -> ArrayLike:
        if k == 1:
            return self._mean()
        # Integration by parts of x^i (x - low)(high - x) p(x) gives a three-term recurrence.
        a, b, low, high = self._a, self._b, self._low, self._high
        previous, current = np.zeros(()), np.ones(())
        for i in range(k):
            following = ((a + i) * high + (b + i) * low) * current - i * low * previous * high
            previous, current = current, following / (a + b + i)
        return current


class Uniform(GeneralizedBeta):
    """The flat density on [low, high]: the vague prior of a scalar on a bounded range.

    >>> Uniform(2, 6).cdf(3)
    np.float64(0.25)
    """

    __slots__ = ()

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self._labels = batch_labels(low, high)
        self._a = self._b = np.ones(())
        self._low, self._high = _checked_range(low, high)
        self._parameters = {"low": self._low, "high": self._high}
        self._kernel = _core.uniform(self._low, self._high)

    def _entropy(self) -> ArrayLike:
        return np.log(self._width)

    def _cdf(self, x: Array) -> ArrayLike:
        return np.asarray(np.clip((x - self._low) / self._width, 0, 1))

    def _sf(self, x: Array) -> ArrayLike:
        return np.asarray(np.clip((self._high - x) / self._width, 0, 1))

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        low, high = self._low + lower * self._width, self._high - upper * self._width
        return np.asarray(np.where(lower < upper, low, high))
