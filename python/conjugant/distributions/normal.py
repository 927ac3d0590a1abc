from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import exactly_one, finite, positive
from conjugant._typing import Array, ArrayLike
from conjugant.data.parameters import batch_labels
from conjugant.distributions.base import LOG_TWO_PI
from conjugant.distributions.scalar import ScalarDistribution, restored, standardized
from conjugant.distributions.special import special


class Normal(ScalarDistribution):
    """The normal distribution, with exactly one of `sd`, `variance` and `precision`.

    >>> Normal(5.4, variance=0.01).interval(0.95)[1].round(4)
    np.float64(5.596)
    """

    __slots__ = ("_loc", "_sd")

    def __init__(
        self,
        mean: ArrayLike,
        *,
        sd: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> None:
        name, given = exactly_one(sd=sd, variance=variance, precision=precision)
        self._labels = batch_labels(mean, given)
        self._loc, spread = finite(mean, "mean"), positive(given, name)
        self._parameters = {"mean": self._loc, name: spread}
        self._sd = (
            spread if name == "sd" else np.asarray(spread ** (0.5 if name == "variance" else -0.5))
        )
        self._kernel = _core.normal(self._loc, self._sd)

    @property
    def sd(self) -> Array:
        return self._sd + 0.0

    @property
    def precision(self) -> Array:
        given = self._parameters
        return np.positive(given["precision"]) if "precision" in given else 1 / self._variance()

    def hdi(self, prob: ArrayLike) -> tuple[Array, Array]:
        """The shortest interval, which for a symmetric density has equal tails."""
        return self.interval(prob)

    def _mean(self) -> ArrayLike:
        return self._loc

    _mode = _mean

    def _variance(self) -> Array:
        given = self._parameters
        if "sd" in given:
            return np.square(self._sd)
        return np.asarray(given["variance"] if "variance" in given else 1 / given["precision"])

    def _std(self) -> ArrayLike:
        return self._sd

    def _entropy(self) -> ArrayLike:
        return (1 + LOG_TWO_PI) / 2 + np.log(self._sd)

    def _cdf(self, x: Array) -> ArrayLike:
        return np.asarray(special("ndtr")(standardized(x, self._loc, self._sd)))

    def _sf(self, x: Array) -> ArrayLike:
        return np.asarray(special("ndtr")(-standardized(x, self._loc, self._sd)))

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        z = np.copysign(special("ndtri")(np.minimum(lower, upper)), lower - upper)
        return restored(z, self._loc, self._sd)

    def _moment(self, k: int) -> ArrayLike:
        previous, current = np.zeros(()), np.ones(())
        for i in range(k):
            previous, current = current, self._loc * current + i * self._sd * (self._sd * previous)
        return current
