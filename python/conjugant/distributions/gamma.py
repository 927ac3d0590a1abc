"""The gamma distribution and the two forms of its inverse."""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import broadcast_batches, exactly_one, positive
from conjugant._typing import Array, ArrayLike
from conjugant.data.parameters import batch_labels
from conjugant.distributions.base import Parameter
from conjugant.distributions.entropies import wishart_entropy
from conjugant.distributions.scalar import ScalarDistribution

LINKS = {"rate": 0, "scale": 1, "inverse": 2}  # Gamma::Link in the core


class Gamma(ScalarDistribution):
    """The density ∝ x^(shape - 1) exp(-rate · x), with exactly one of `rate` and `scale`.

    >>> Gamma(3, rate=2).mean()
    np.float64(1.5)
    """

    __slots__ = ("_is_rate", "_shape", "_theta")
    shape = Parameter()

    def __init__(
        self, shape: ArrayLike, *, rate: ArrayLike | None = None, scale: ArrayLike | None = None
    ) -> None:
        name, given = exactly_one(rate=rate, scale=scale)
        self._labels = batch_labels(shape, given)
        self._shape, self._theta = positive(shape, "shape"), positive(given, name)
        self._is_rate = name == "rate"
        self._parameters = {"shape": self._shape, name: self._theta}
        self._kernel = _core.gamma(self._shape, self._theta, LINKS[name])

    @property
    def rate(self) -> Array:
        return self._standardize(1.0)

    @property
    def scale(self) -> Array:
        return self._restore(1.0)

    def _standardize(self, x: Array | float) -> Array:
        return x * self._theta if self._is_rate else x / self._theta

    def _restore(self, y: Array | float) -> Array:
        return y / self._theta if self._is_rate else y * self._theta

    def _mean(self) -> ArrayLike:
        return self._restore(self._shape)

    def _mode(self) -> ArrayLike:
        return self._restore(np.maximum(self._shape - 1, 0))

    def _variance(self) -> ArrayLike:
        return self._restore(self._restore(self._shape))

    def _std(self) -> ArrayLike:
        return self._restore(np.sqrt(self._shape))

    def _entropy(self) -> ArrayLike:
        return wishart_entropy(self._shape, 1, inverse=False) + np.log(self.scale)

    def _cdf(self, x: Array) -> ArrayLike:
        return _core.gamma_cdf(self._standardize(x), self._shape)

    def _sf(self, x: Array) -> ArrayLike:
        return _core.gamma_survival(self._standardize(x), self._shape)

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        return self._restore(_core.gamma_quantile(lower, upper, self._shape))

    def _moment(self, k: int) -> ArrayLike:
        return np.asarray(np.prod([self._restore(self._shape + i) for i in range(k)], axis=0))


class InverseGamma(ScalarDistribution):
    """The density ∝ x^(-shape - 1) exp(-scale / x). Moments that do not exist are inf.

    >>> InverseGamma(3, scale=4).mean()
    np.float64(2.0)
    """

    __slots__ = ("_scale", "_shape")

    def __init__(self, shape: ArrayLike, *, scale: ArrayLike) -> None:
        self._labels = batch_labels(shape, scale)
        self._shape, self._scale = positive(shape, "shape"), positive(scale, "scale")
        self._parameters = {"shape": self._shape, "scale": self._scale}
        self._kernel = _core.gamma(self._shape, self._scale, LINKS["inverse"])

    @property
    def shape(self) -> Array:
        return self._shape + 0.0

    @property
    def scale(self) -> Array:
        return self._scale + 0.0

    def _mean(self) -> ArrayLike:
        return self._moment(1)

    def _mode(self) -> ArrayLike:
        return np.asarray(self._scale / (self._shape + 1))

    def _variance(self) -> ArrayLike:
        a = self._shape
        return np.where(a > 2, (self._scale / (a - 1)) ** 2 / (a - 2), np.inf)

    def _std(self) -> ArrayLike:
        a = self._shape
        return np.where(a > 2, self._scale / (a - 1) / np.sqrt(a - 2), np.inf)

    def _entropy(self) -> ArrayLike:
        return wishart_entropy(self._shape, 1, inverse=True) + np.log(self._scale)

    def _cdf(self, x: Array) -> ArrayLike:
        return _core.gamma_survival(self._scale / abs(np.maximum(x, 0)), self._shape)

    def _sf(self, x: Array) -> ArrayLike:
        return _core.gamma_cdf(self._scale / abs(np.maximum(x, 0)), self._shape)

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        return self._scale / _core.gamma_quantile(upper, lower, self._shape)

    def _moment(self, k: int) -> ArrayLike:
        product = np.prod([self._scale / (self._shape - i - 1) for i in range(k)], axis=0)
        return np.where(self._shape > k, product, np.inf)


class ScaledInverseChiSquared(InverseGamma):
    """The distribution of df · sigma2 / χ², which is InverseGamma(df/2, scale=df · sigma2/2).

    >>> ScaledInverseChiSquared(4, sigma2=3).mean()
    np.float64(6.0)
    """

    __slots__ = ()
    df = Parameter()
    sigma2 = Parameter()

    def __init__(self, df: ArrayLike, *, sigma2: ArrayLike) -> None:
        labels = batch_labels(df, sigma2)
        df, sigma2 = positive(df, "df"), positive(sigma2, "sigma2")
        broadcast_batches(df=df.shape, sigma2=sigma2.shape)
        super().__init__(df / 2, scale=df / 2 * sigma2)
        self._parameters, self._labels = {"df": df, "sigma2": sigma2}, labels
