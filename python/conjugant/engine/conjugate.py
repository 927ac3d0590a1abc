"""The conjugate posterior: B | Σ ~ MatrixNormal(Bₙ, Vₙ, Σ), with Σ known or inverse Wishart."""

from __future__ import annotations

from copy import copy

import numpy as np

from conjugant import _core, _factors
from conjugant._core import Factor
from conjugant._typing import Array, Mask, Seed, Shape
from conjugant.covariance import wrap
from conjugant.distributions.base import quiet
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.elliptical import Elliptical, VectorElliptical
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine.beliefs import DenseCoef
from conjugant.engine.posterior import (
    Lines,
    LocationOnly,
    Posterior,
    mode_offset,
    per_row,
    require_mode,
)


class Conjugate(Posterior):
    """Given Σ, any linear function of B and new noise is matrix normal. Over Σ, it is matrix t."""

    _df: Array | None = None
    _joint: MatrixNormalInverseWishart | None = None

    @property
    def df(self) -> Array:
        """νₙ. A batch that shares it gets one value, whose gamma functions are computed once."""
        if self._df is None:
            df = self.prior.df[()] + (self.moments.count[()] - self.prior.flat_rows)
            self._df = df.flat[0] if df.ndim and df.size and (df == df.flat[0]).all() else df
        return self._df

    @quiet
    def add_scatter(self, chosen: Mask, df: Array, root: Array) -> None:
        """In the chosen items, the vague prior of Σ becomes InverseWishart(df, root root')."""
        found, self.vague = self.parameters, copy(self)
        lower = _core.lower_root(_factors.side_by_side(found.scale.values, root))
        lower = np.where(chosen[..., None, None], lower, found.scale.values)
        log_det = np.asarray(2 * np.log(lower.diagonal(0, -2, -1)).sum(-1))
        fault, scale = (
            np.where(chosen, -1.0, found.fault),
            Factor(_factors.CHOLESKY, lower, log_det),
        )
        self._parameters = found._replace(fault=fault, scale=scale)
        self._df = self.df + df[()]

    @property
    def _student_df(self) -> Array:
        return self.df - (self.prior.p - 1)

    @property
    def _noise(self) -> Factor:
        """Σ, or else Ψₙ."""
        return self.prior.known_cov or self.parameters.scale

    def _matrix(self, loc: Array, rows: Factor) -> Elliptical:
        """The marginal of a matrix that is MatrixNormal(loc, rows, Σ) given Σ."""
        if self.prior.known_cov:
            return MatrixNormal(loc, wrap(rows), wrap(self._noise))
        return MatrixT(self._student_df, loc, wrap(rows), wrap(self._noise))

    def coef(self) -> Elliptical | LocationOnly:
        fault, loc, rows, _, _ = self.parameters
        if self._has_fault():
            if (unplaced := (fault >= 0) & (fault < self.k)).any():
                raise ValueError(self.reason(np.asarray(unplaced)))
            return LocationOnly(loc.copy(), self.reason(np.asarray(fault >= 0)))
        if isinstance(self.prior.coef, DenseCoef):  # of one response, in the family of its prior
            variance = np.exp(self._noise.log_det)
            return MultivariateNormal(loc[..., 0], wrap(_factors.scaled(rows, variance)))
        return self._matrix(loc, rows)

    def cov(self, as_precision: bool = False) -> InverseWishart:
        self.require_proper()
        return InverseWishart(self.df, wrap(self.parameters.scale))

    def joint(self) -> MatrixNormalInverseWishart:
        if self._joint is None:
            self.require_proper()
            _, loc, rows, scale, _ = self.parameters
            self._joint = MatrixNormalInverseWishart(loc, wrap(rows), self.df, wrap(scale))
        return self._joint

    def predictive(self, z: Lines, noise: Array | float, has_axis: bool) -> VectorElliptical:
        _, leverage, loc = self.project(z)
        family: type[VectorElliptical] = MultivariateNormal
        df: tuple[Array, ...] = ()
        multiplier = noise + leverage
        if not self.prior.known_cov:
            family, df = MultivariateT, (self._student_df,)
            multiplier = multiplier / df[0][..., None]
        if has_axis:
            df = tuple(each[..., None] if each.ndim else each for each in df)
            return family.stretched(df, loc, per_row(self._noise), multiplier)
        scale = wrap(_factors.scaled(self._noise, multiplier[..., 0]))
        return family(*df, loc[..., 0, :], scale)  # type: ignore[call-arg]

    def joint_predictive(self, z: Lines, noise_root: Array) -> Elliptical:
        white, _, loc = self.project(z, keeps_white=True)
        return self._matrix(loc, _factors.from_root(_factors.side_by_side(noise_root, white)))

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        _, leverage, distance = self.project(z, self._noise)
        df = None if self.prior.known_cov else self.df[..., None]
        log_det = self._noise.log_det[..., None]
        return _core.leave_out(leverage, distance, weights, log_det, df, self.prior.p)

    def _as_matrix(self, coef: Array, leading: Shape) -> dict[str, Array]:
        return {"coef": np.reshape(coef, (*leading, *self.batch_shape, self.k, self.prior.p))}

    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        if self.prior.known_cov:
            return self._as_matrix(self.coef().sample(size, rng=rng), size) if self.k else {}
        if self.k == 0:
            return {"cov": self.cov().sample(size, rng=rng)}
        coef, cov = self.joint().sample(size, rng=rng)
        return {"coef": coef, "cov": cov}

    def mode(self, of_precision: bool) -> dict[str, Array]:
        if self.prior.known_cov:
            return self._as_matrix(self.coef().mode(), ()) if self.k else {}
        scale, divisor = (
            self.cov().scale,
            self.df + self.k + mode_offset(self.prior.p, of_precision),
        )
        require_mode(divisor)
        cov = {"cov": scale / divisor[..., None, None]}
        return cov | {"coef": self.parameters.loc} if self.k else cov
