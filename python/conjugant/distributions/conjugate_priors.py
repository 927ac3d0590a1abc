"""The joint conjugate priors of a location and its noise covariance.

All three are Σ ~ InverseWishart(df, scale) and B | Σ ~ MatrixNormal(loc, rows, Σ). They differ in
how many axes of B and Σ the user sees.
"""

from __future__ import annotations

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import (
    as_real,
    as_shape,
    broadcast_batches,
    finite,
    positive,
    random_key,
)
from conjugant._typing import Array, ArrayLike, Seed, Shape, Size
from conjugant.covariance import MatrixLike, positive_definite, wrap
from conjugant.data.parameters import aligned, batch_labels, may_have_labels, read_labels
from conjugant.distributions.base import (
    LOG_TWO_PI,
    Distribution,
    Family,
    Parameter,
    filled,
    require_in_range,
)
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.student_t import StudentT
from conjugant.distributions.wishart import InverseWishart


class ConjugatePrior(Family):
    """A joint distribution of two parts. Draws and moments are pairs: (location, covariance)."""

    __slots__ = ("_df", "_kernel", "_loc", "_noise", "_rows")
    loc = Parameter()
    scale = Parameter()

    def _set(self, loc: Array, rows: _core.Factor, noise: InverseWishart) -> None:
        self._loc, self._rows, self._noise, self._df = loc, rows, noise, np.asarray(noise.df)
        self._kernel = _core.JointKernel(loc, rows, self._df, noise.scale_factor)

    @property
    def location(self) -> Array:
        """`loc` as a matrix, (..., k, p)."""
        return self._loc

    @property
    def row_factor(self) -> _core.Factor:
        """The covariance of that matrix's rows, as the core holds it."""
        return self._rows

    @property
    def noise(self) -> InverseWishart:
        """The distribution of the covariance, as that of a matrix."""
        if self._labels is None:
            return self._noise
        return self._passed_on(self._noise, self.labels[-1] if self._axes else None)

    def _labelled_shape(self) -> Shape:
        return self._loc.shape[self._loc.ndim - len(self._axes) :]

    def _covariances(self, covariance: ArrayLike) -> ArrayLike:
        if self._labels is None:
            return covariance
        result: ArrayLike = aligned(covariance, self.labels[-1:] * 2, "the covariance", "rr")
        return result

    def _shown(self, coef: Array, cov: Array) -> tuple[Array, Array]:
        """The two matrices, with the axes that the user sees."""
        return coef, cov

    def marginals(self) -> tuple[Distribution, Distribution]:
        """The distributions of the two parts, each on its own."""
        raise NotImplementedError

    def logpdf(self, location: ArrayLike, covariance: ArrayLike, /) -> Array:
        """The joint log-density."""
        return self._kernel.logpdf(self._points(location), self._covariances(covariance))

    def pdf(self, location: ArrayLike, covariance: ArrayLike, /) -> Array:
        return _core.exp(self.logpdf(location, covariance))

    @property
    def batch_shape(self) -> Shape:
        return self._kernel.batch_shape()

    @property
    def event_shape(self) -> tuple[Shape, Shape]:
        """The shapes of the two parts."""
        first, second = self.marginals()
        return first.event_shape, second.event_shape

    def sample(self, size: Size = (), *, rng: Seed = None) -> tuple[Array, Array]:
        """Joint draws. Each part has the shape (*size, *batch_shape, *its event shape)."""
        pair = self._kernel.sample(as_shape(size), random_key(rng))
        spare = self._df - (self._loc.shape[-1] - 1)
        return self._shown(*(require_in_range(part, spare) for part in pair))

    def _each(self, method: str) -> tuple[Array, Array]:
        first, second = (
            filled(getattr(part, method)(), self.batch_shape + part.event_shape)
            for part in self.marginals()
        )
        return first, second

    def mean(self) -> tuple[Array, Array]:
        return self._each("mean")

    def variance(self) -> tuple[Array, Array]:
        return self._each("variance")

    def std(self) -> tuple[Array, Array]:
        return self._each("std")

    def mode(self) -> tuple[Array, Array]:
        """The joint mode, whose covariance is smaller than the mode of its marginal."""
        k, p = self._loc.shape[-2:]
        df, scale = self._df[..., None, None], np.asarray(self._noise.scale)
        return self._shown(
            filled(self._loc, (*self.batch_shape, k, p)),
            filled(scale / (df + k + p + 1), (*self.batch_shape, p, p)),
        )

    def entropy(self) -> Array:
        k, p = self._loc.shape[-2:]
        a = (self._df[..., None] - np.arange(p)) / 2
        mean_log_det = self._noise.scale_factor.log_det - (
            np.log(2 * a) - _core.digamma_gap(a)
        ).sum(-1)
        given_cov = (k * p * (1 + LOG_TWO_PI) + p * self._rows.log_det + k * mean_log_det) / 2
        return filled(self._noise.entropy() + given_cov, self.batch_shape)


class MatrixNormalInverseWishart(ConjugatePrior):
    """cov ~ InverseWishart(df, scale) and coef | cov ~ MatrixNormal(loc, row_cov, cov).

    Parameters
    ----------
    loc : array_like, (..., k, p)
    row_cov : array_like, (..., k, k), or Covariance, Markov or Intraclass
    df : array_like
    scale : array_like, (..., p, p), or likewise
    """

    __slots__ = ()
    _axes = "rc"
    row_cov = Parameter()
    df = Parameter()

    def __init__(
        self, loc: ArrayLike, row_cov: MatrixLike, df: ArrayLike, scale: MatrixLike
    ) -> None:
        self._labels = None
        if may_have_labels(loc, row_cov, scale) or may_have_labels(df):
            (loc, row_cov, df, scale), self._labels = read_labels(
                "rc", loc=(loc, "rc"), row_cov=(row_cov, "rr"), df=(df, ""), scale=(scale, "cc")
            )
        loc, noise = finite(loc, "loc", 2), InverseWishart(df, scale)
        row_cov, rows = positive_definite(row_cov, "row_cov", loc.shape[-2])
        self._parameters = {"loc": loc, "row_cov": row_cov, **noise.arguments}
        self._set(loc, rows, noise)

    def marginals(self) -> tuple[MatrixT, InverseWishart]:
        df, given = self._df - (self._loc.shape[-1] - 1), self._parameters
        coef = MatrixT(df, self._loc, given["row_cov"], given["scale"])
        return self._passed_on(coef, *self.labels), self.noise


class NormalInverseWishart(ConjugatePrior):
    """cov ~ InverseWishart(df, scale) and mean | cov ~ MultivariateNormal(loc, cov / kappa).

    Parameters
    ----------
    loc : array_like, (..., p)
    kappa, df : array_like
    scale : array_like, (..., p, p), or Covariance, Markov or Intraclass
    """

    __slots__ = ()
    _axes = "r"
    kappa = Parameter()
    df = Parameter()

    def __init__(self, loc: ArrayLike, kappa: ArrayLike, df: ArrayLike, scale: MatrixLike) -> None:
        self._labels = None
        if may_have_labels(loc, kappa, scale) or may_have_labels(df):
            (loc, kappa, df, scale), self._labels = read_labels(
                "r", loc=(loc, "r"), kappa=(kappa, ""), df=(df, ""), scale=(scale, "rr")
            )
        loc = finite(loc, "loc", 1)
        kappa = positive(kappa, "kappa")
        noise = InverseWishart(df, scale)
        if loc.shape[-1] != (p := noise.event_shape[0]):
            raise ValueError(f"scale is {p} × {p}, but loc has {loc.shape[-1]} entries")
        broadcast_batches(loc=loc.shape[:-1], kappa=kappa.shape, scale=noise.batch_shape)
        self._parameters = {"loc": loc, "kappa": kappa, **noise.arguments}
        self._set(loc[..., None, :], _factors.one_by_one(1 / kappa), noise)

    def _shown(self, coef: Array, cov: Array) -> tuple[Array, Array]:
        return coef[..., 0, :], cov

    def logpdf(self, location: ArrayLike, covariance: ArrayLike, /) -> Array:
        mean, p = as_real(self._points(location), "mean"), self._loc.shape[-1]
        if mean.shape[-1:] != (p,):
            raise ValueError(f"mean has shape {mean.shape}, but must end in the event shape ({p},)")
        return self._kernel.logpdf(mean[..., None, :], self._covariances(covariance))

    def marginals(self) -> tuple[MultivariateT, InverseWishart]:
        df = self._df - (self._loc.shape[-1] - 1)
        scale = _factors.scaled(self._noise.scale_factor, 1 / (self.kappa * df))
        return self._passed_on(MultivariateT(df, self.loc, wrap(scale)), *self.labels), self.noise


class NormalInverseGamma(ConjugatePrior):
    """variance ~ InverseGamma(shape, scale) and mean | variance ~ Normal(loc, variance / kappa).

    >>> NormalInverseGamma(1.9, 1, 3, 4).mean()
    (np.float64(1.9), np.float64(2.0))
    """

    __slots__ = ()
    kappa = Parameter()
    shape = Parameter()

    def __init__(
        self, loc: ArrayLike, kappa: ArrayLike, shape: ArrayLike, scale: ArrayLike
    ) -> None:
        self._labels = batch_labels(loc, kappa, shape, scale)
        loc, kappa = finite(loc, "loc"), positive(kappa, "kappa")
        shape, scale = positive(shape, "shape"), positive(scale, "scale")
        self._parameters = {"loc": loc, "kappa": kappa, "shape": shape, "scale": scale}
        broadcast_batches(**{name: value.shape for name, value in self._parameters.items()})
        noise = InverseWishart(2 * shape, 2 * scale[..., None, None])
        self._set(loc[..., None, None], _factors.one_by_one(1 / kappa), noise)

    def _shown(self, coef: Array, cov: Array) -> tuple[Array, Array]:
        return coef[..., 0, 0][()], cov[..., 0, 0][()]

    def logpdf(self, location: ArrayLike, covariance: ArrayLike, /) -> Array:
        mean = as_real(self._points(location), "mean")
        variance = as_real(self._points(covariance), "variance")
        return self._kernel.logpdf(mean[..., None, None], variance[..., None, None])

    def marginals(self) -> tuple[StudentT, InverseGamma]:
        spread = np.sqrt(self.scale / (self.shape * self.kappa))
        mean = StudentT(2 * self.shape, self.loc, scale=spread)
        return self._passed_on(mean), self._passed_on(InverseGamma(self.shape, scale=self.scale))
