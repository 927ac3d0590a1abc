from __future__ import annotations

from typing import Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import broadcast_batches, finite, positive
from conjugant._typing import Array, ArrayLike
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.parameters import may_have_labels, read_labels
from conjugant.distributions.base import Parameter
from conjugant.distributions.elliptical import VectorElliptical
from conjugant.distributions.entropies import student_entropy
from conjugant.distributions.student_t import StudentT, student_df, student_mean, variance_ratio


class MultivariateT(VectorElliptical):
    """The density ∝ (1 + d' scale⁻¹ d / df)^(-(df + p)/2), with d = x - loc.

    Parameters
    ----------
    df : array_like
        Positive; inf gives the normal distribution.
    loc : array_like, (..., p)
    scale : array_like, (..., p, p), or Covariance, Markov or Intraclass

    >>> MultivariateT(4, [0, 0], [[4, 0], [0, 1]]).variance()
    array([8., 2.])
    """

    __slots__ = ("_df",)

    scale = Parameter()

    def __init__(self, df: ArrayLike, loc: ArrayLike, scale: MatrixLike) -> None:
        self._labels = None
        if may_have_labels(df, loc, scale):
            (df, loc, scale), self._labels = read_labels(
                "r", df=(df, ""), loc=(loc, "r"), scale=(scale, "rr")
            )
        self._df, self._loc = student_df(df), finite(loc, "loc", 1)
        scale, self._rows = positive_definite(scale, "scale", self._loc.shape[-1])
        self._parameters = {"df": self._df, "loc": self._loc, "scale": scale}
        self._kernel = _core.multivariate_t(self._df, self._loc, self._rows)

    @property
    def df(self) -> Array:
        return self._df[()]

    @property
    def loc(self) -> Array:
        return self._loc

    @classmethod
    def from_rowe(
        cls, nu: ArrayLike, t0: ArrayLike, Sigma: MatrixLike, phi2: ArrayLike = 1.0
    ) -> Self:
        """Rowe's t(ν, t₀, Σ, φ²), with density ∝ (φ² + d'Σ⁻¹d / ν)^(-(ν + p)/2)."""
        (t0, Sigma), labels = read_labels("r", t0=(t0, "r"), Sigma=(Sigma, "rr"))
        loc, phi2 = finite(t0, "t0", 1), positive(phi2, "phi2")
        _, factor = positive_definite(Sigma, "Sigma", loc.shape[-1])
        broadcast_batches(Sigma=factor.log_det.shape, phi2=phi2.shape)
        result = cls(nu, loc, wrap(_factors.scaled(factor, phi2)))
        return result.with_labels(*labels.axes) if labels else result

    def elementwise(self) -> StudentT:
        scale = np.multiply(*self._entry_scales())
        return self._of_entries(StudentT(self._df[..., None], self._loc, scale=scale))

    def _mean(self) -> ArrayLike:
        return student_mean(self._for_entries(self._df), self._loc)

    def _standard_quantile(self, tail: Array) -> Array:
        return _core.student_quantile(tail, 1 - tail, self._df)

    def _like(self, loc: Array, scale: _core.Factor) -> Self:
        return type(self)(self._df, loc, wrap(scale))

    def _having_seen(self, white: Array, loc: Array, scale: _core.Factor) -> Self:
        count, finite_df = white.shape[-2], np.minimum(self._df, 1e300)
        stretch = (finite_df + _factors.squared_norm(white, 2)) / (finite_df + count)
        return type(self)(self._df + count, loc, wrap(_factors.scaled(scale, stretch)))

    def _variance_ratio(self) -> Array:
        return variance_ratio(self._df)

    def _entropy(self) -> ArrayLike:
        return student_entropy(self._df, self.event_shape[0]) + self._rows.log_det / 2
