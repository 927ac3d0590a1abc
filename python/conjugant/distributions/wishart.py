"""The Wishart distribution and its inverse."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import as_shape, everywhere, probability, random_key
from conjugant._typing import Array, ArrayLike, Seed, Selection, Size
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.names import picked
from conjugant.data.parameters import may_have_labels, read_labels
from conjugant.distributions.base import Distribution, Parameter, require_in_range
from conjugant.distributions.elliptical import selected
from conjugant.distributions.entropies import wishart_entropy
from conjugant.distributions.gamma import Gamma, InverseGamma
from conjugant.distributions.off_diagonal import off_diagonal_quantile


class WishartFamily(Distribution):
    """A distribution of positive-definite matrices."""

    __slots__ = ("_df", "_p", "_scale")
    _axes = "rr"
    _inverse: ClassVar[bool]
    df = Parameter()
    scale = Parameter()

    def __init__(self, df: ArrayLike, scale: MatrixLike) -> None:
        self._labels = None
        if may_have_labels(df, scale):
            (df, scale), self._labels = read_labels("rr", df=(df, ""), scale=(scale, "rr"))
        scale, self._scale = positive_definite(scale, "scale")
        self._p = scale.shape[-1]
        self._df = _core.parameter(df, "df", 0, self._p - 1, False)
        self._parameters = {"df": self._df, "scale": scale}
        self._kernel = _core.wishart(self._df, self._scale, self._inverse, False)

    @property
    def scale_factor(self) -> _core.Factor:
        """The scale as the core holds it."""
        return self._scale

    def sample_cholesky(self, size: Size = (), *, rng: Seed = None) -> Array:
        """The lower Cholesky factors of the draws that `sample` gives for the same seed.

        They keep their digits when df is near p - 1, where the full matrix can round to singular.
        """
        kernel = _core.wishart(self._df, self._scale, self._inverse, True)
        return kernel.sample(as_shape(size), random_key(rng))

    def logpdf_cholesky(self, L: ArrayLike) -> Array:
        """`logpdf(L @ L.T)` for a lower Cholesky factor L. No Jacobian is added."""
        return _core.wishart(self._df, self._scale, self._inverse, True).logpdf(L)

    def marginal(self, indices: Selection) -> Self:
        """The distribution of the block X[indices][:, indices], by names or positions."""
        keep = selected(indices, self._p, names := self.labels[0], "indices")
        df = self._df - (self._p - len(keep)) if self._inverse else self._df
        block = type(self)(df, wrap(_factors.marginal(self._scale, keep)))
        return self._passed_on(block, picked(names, keep))

    def _matrices(self) -> tuple[Array, Array]:
        """df and the scale, in shapes that broadcast."""
        df = self._df[..., None, None] if self._df.ndim else self._df[()]
        return df, np.asarray(self._parameters["scale"])

    @staticmethod
    def _products(scale: Array) -> Array:
        """ΨᵢᵢΨⱼⱼ."""
        diagonal = scale.diagonal(0, -2, -1)
        return np.asarray(diagonal[..., :, None] * diagonal[..., None, :])

    def _variance_at(self, df: Array, scale: Array) -> Array:
        raise NotImplementedError

    def _variance(self) -> ArrayLike:
        return self._variance_at(*self._matrices())

    def _std(self) -> ArrayLike:
        spread = _factors.deviations(self._scale)[..., None]
        correlations = _core.expand_factor(_factors.lower(self._scale) / spread)
        standard = np.sqrt(self._variance_at(self._df[..., None, None], correlations))
        return np.asarray(standard * (spread * spread.mT))

    def _entropy(self) -> ArrayLike:
        p, log_two = self._p, np.log(0.5 if self._inverse else 2.0)
        standard = wishart_entropy(np.asarray(self._df / 2), p, self._inverse)
        return np.asarray(standard + (p + 1) / 2 * (self._scale.log_det + p * log_two))


class Wishart(WishartFamily):
    """The density ∝ |X|^((df - p - 1)/2) exp(-tr(scale⁻¹ X)/2), for any real df > p - 1.

    Parameters
    ----------
    df : array_like
    scale : array_like, (..., p, p), or Covariance, Markov or Intraclass

    >>> Wishart(5, [[2, 1], [1, 1]]).mean()
    array([[10.,  5.],
           [ 5.,  5.]])
    """

    __slots__ = ()
    _inverse = False

    def diagonal(self) -> Gamma:
        """The marginals of the diagonal entries, as a batch of shape (*batch_shape, p)."""
        scale = 2 * _factors.variances(self._scale)
        return self._of_entries(Gamma(self._df[..., None] / 2, scale=scale))

    def _mean(self) -> ArrayLike:
        return np.asarray(np.multiply(*self._matrices()))

    def _mode(self) -> ArrayLike:
        df, scale = self._matrices()
        # With fewer df, the density is unbounded at every singular matrix; for p = 1 that is 0.
        return np.where(df >= self._p + 1, (df - self._p - 1) * scale, np.nan if self._p > 1 else 0)

    def _variance_at(self, df: Array, scale: Array) -> Array:
        return np.asarray(df * (scale**2 + self._products(scale)))


class InverseWishart(WishartFamily):
    """The density ∝ |X|^(-(df + p + 1)/2) exp(-tr(scale X⁻¹)/2), for any real df > p - 1.

    The mean needs df > p + 1 and the variance df > p + 3. Otherwise they are inf, or NaN for an
    entry off the diagonal that has no mean.

    Parameters
    ----------
    df : array_like
    scale : array_like, (..., p, p), or Covariance, Markov or Intraclass

    >>> InverseWishart(5, [[2, 1], [1, 1]]).mean()
    array([[1. , 0.5],
           [0.5, 0.5]])
    """

    __slots__ = ()
    _inverse = True

    def sample(self, size: Size = (), *, rng: Seed = None) -> Array:
        return require_in_range(super().sample(size, rng=rng), self._df - (self._p - 1))

    @classmethod
    def from_rowe(cls, Q: MatrixLike, p: int, nu: ArrayLike) -> Self:
        """Rowe's IW(Q, p, ν), with density ∝ |Σ|^(-ν/2) exp(-tr(Σ⁻¹Q)/2) and ν > 2p."""
        [matrix], _ = read_labels("rr", Q=(Q, "rr"))
        if (shape := positive_definite(matrix, "Q")[0].shape)[-1] != p:
            raise ValueError(f"p is {p}, but Q has shape {shape}")
        return cls(_core.parameter(nu, "nu", 0, 2 * p, False) - (p + 1), Q)

    def diagonal(self) -> InverseGamma:
        """The marginals of the variances, as a batch of shape (*batch_shape, p)."""
        shape = (self._df[..., None] - (self._p - 1)) / 2
        return self._of_entries(InverseGamma(shape, scale=_factors.variances(self._scale) / 2))

    def interval(self, prob: float) -> tuple[Array, Array]:
        """The equal-tailed (low, high) of each entry.

        Off the diagonal they come from quadrature, to about 1e-8 of the interval's width.
        """
        shape, tail = (
            self.batch_shape + self.event_shape,
            (1 - float(probability(prob, "prob"))) / 2,
        )
        low, high = np.empty((2, *shape))
        diagonal, (i, j) = np.arange(self._p), np.tril_indices(self._p, -1)
        low[..., diagonal, diagonal], high[..., diagonal, diagonal] = self.diagonal().interval(prob)
        scale = _factors.matrix(self._scale)
        spread = np.sqrt(scale.diagonal(0, -2, -1))
        unit, df = spread[..., i] * spread[..., j], self._df[..., None] - (self._p - 1)
        for ends, sign in [(low, 1), (high, -1)]:
            quantiles = off_diagonal_quantile(tail, df, sign * scale[..., i, j] / unit)
            ends[..., i, j] = ends[..., j, i] = sign * unit * quantiles
        return low, high

    def _if_finite(self, moment: Array, spare: Array, needed: int) -> Array:
        if everywhere(spare > needed):
            return moment
        missing = np.where((spare > 0) | np.eye(self._p, dtype=bool), np.inf, np.nan)
        return np.where(spare > needed, moment, missing)

    def _mean(self) -> ArrayLike:
        df, scale = self._matrices()
        spare = df - (self._p + 1)
        return self._if_finite(scale / spare, spare, 0)

    def _mode(self) -> ArrayLike:
        df, scale = self._matrices()
        return np.asarray(scale / (df + self._p + 1))

    def _variance_at(self, df: Array, scale: Array) -> Array:
        spare = df - (self._p + 1)
        mean = scale / spare
        value = self._products(mean)
        value *= spare / (spare + 2)
        value += np.square(mean, out=mean)
        value *= (spare + 2) / (spare + 1) / (spare - 2)
        return self._if_finite(value, spare, 2)
