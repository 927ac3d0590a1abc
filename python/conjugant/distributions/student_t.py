from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import exactly_one, finite, positive
from conjugant._typing import Array, ArrayLike
from conjugant.data.parameters import batch_labels
from conjugant.distributions.base import Parameter
from conjugant.distributions.entropies import student_entropy
from conjugant.distributions.scalar import ScalarDistribution, restored, standardized


def student_df(df: ArrayLike) -> Array:
    """Degrees of freedom: positive, and infinite for the normal limit."""
    return _core.parameter(df, "df", 0, 0.0, True)


def student_mean(df: Array, loc: Array) -> Array:
    return np.where(df > 1, loc, np.inf)


def variance_ratio(df: Array) -> Array:
    """The variance of a t with unit scale."""
    return np.where(
        df > 2, np.where(np.isinf(df), 1, df / (df - 2)), np.where(df > 1, np.inf, np.nan)
    )


class StudentT(ScalarDistribution):
    """Student's t, with exactly one of `scale` and `precision` = 1 / scale².

    `df=1` is the Cauchy distribution and `df=inf` the normal. As in SciPy, the mean is inf for
    df <= 1, and the variance is inf for df <= 2 and NaN for df <= 1.

    >>> StudentT(1, scale=2).icdf(0.75).round(12)
    np.float64(2.0)
    """

    __slots__ = ("_df", "_loc", "_scale")
    df = Parameter()
    loc = Parameter()

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike = 0.0,
        *,
        scale: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        name, given = exactly_one(scale=scale, precision=precision)
        self._labels = batch_labels(df, loc, given)
        self._df, self._loc, spread = student_df(df), finite(loc, "loc"), positive(given, name)
        self._parameters = {"df": self._df, "loc": self._loc, name: spread}
        self._scale = spread if name == "scale" else np.asarray(spread**-0.5)
        self._kernel = _core.student_t(self._df, self._loc, self._scale)

    @property
    def scale(self) -> Array:
        return self._scale + 0.0

    @property
    def precision(self) -> Array:
        given = self._parameters
        return np.positive(given["precision"]) if "precision" in given else self._scale**-2

    def hdi(self, prob: ArrayLike) -> tuple[Array, Array]:
        """The shortest interval, which for a symmetric density has equal tails."""
        return self.interval(prob)

    def _mean(self) -> ArrayLike:
        return student_mean(self._df, self._loc)

    def _mode(self) -> ArrayLike:
        return self._loc

    def _variance(self) -> ArrayLike:
        return variance_ratio(self._df) * self._scale * self._scale

    def _std(self) -> ArrayLike:
        return np.asarray(np.sqrt(variance_ratio(self._df)) * self._scale)

    def _entropy(self) -> ArrayLike:
        return student_entropy(self._df, 1) + np.log(self._scale)

    def _cdf(self, x: Array) -> ArrayLike:
        return _core.student_cdf(standardized(x, self._loc, self._scale), self._df)

    def _sf(self, x: Array) -> ArrayLike:
        return _core.student_cdf(-standardized(x, self._loc, self._scale), self._df)

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        return restored(_core.student_quantile(lower, upper, self._df), self._loc, self._scale)

    def _moment(self, k: int) -> ArrayLike:
        if k in (1, 2):
            return self._mean() if k == 1 else np.add(self._variance(), self._loc**2)
        # Σ C(k, j) loc^(k-j) scale^j E[T^j] over even j, in terms that share one sign.
        term, total = np.ones(()), self._loc**k
        for j in range(2, k + 1, 2):
            term = term * self._scale**2 * (k - j + 2) * (k - j + 1) / j / (1 - j / self._df)
            total = total + term * self._loc ** (k - j)
        return np.where(self._df > k, total, np.nan if k % 2 else np.inf)
