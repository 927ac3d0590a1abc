"""The posteriors that have a closed form. Each reads the engine's factor (models/posterior.hpp)."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, broadcast_batches, everywhere
from conjugant._core import Factor
from conjugant._typing import Array, Seed, Shape
from conjugant.covariance import wrap
from conjugant.distributions.base import LOG_PI, LOG_TWO_PI, quiet
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.wishart import InverseWishart
from conjugant.models import moments as mo
from conjugant.models.beliefs import Beliefs
from conjugant.models.rows import Lines
from conjugant.models.terms import Terms


class LocationOnly:
    """The coefficients of a fit that says nothing about their spread, as a perfect one does."""

    def __init__(self, loc: Array, reason: str) -> None:
        self.loc, self._reason = loc, reason

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ValueError(f"only `loc` is known, not `{name}`: {self._reason}")

    def __repr__(self) -> str:
        return f"<only a location, `loc`: {self._reason}>"


def per_row(factor: Factor) -> Factor:
    """The factor with one more batch axis, to broadcast along rows."""
    return Factor(
        _factors.CHOLESKY, _factors.lower(factor)[..., None, :, :], factor.log_det[..., None]
    )


class Posterior:
    """What all closed forms share."""

    def __init__(self, terms: Terms, moments: Array) -> None:
        self.terms, self.moments, self.k = terms, terms.reduced(moments), terms.free_rows
        self._evidence: Array | None = None  # it comes with the parameters

    @cached_property
    def batch_shape(self) -> Shape:
        return broadcast_batches(data=self.moments.shape[:-2], prior=self.terms.batch_shape)

    @cached_property
    def _parameters(self) -> tuple[Array, Array, Factor, Factor]:
        """The core's fault code, Bₙ, Vₙ and Ψₙ."""
        fault, loc, rows, row_log_det, scale, log_det, self._evidence = self.terms.rows.parameters(
            self.moments
        )
        rows_factor = Factor(_factors.CHOLESKY, rows, row_log_det)
        return fault, loc, rows_factor, Factor(_factors.CHOLESKY, scale, log_det)

    @cached_property
    def _upper(self) -> Array:
        return self.terms.rows.factor(self.moments)

    @property
    def proper(self) -> Array:
        proper = np.asarray(self._parameters[0] < 0)
        return (
            proper
            if proper.shape == self.batch_shape
            else np.broadcast_to(proper, self.batch_shape)
        )

    def reason(self, improper: Array) -> str:
        """Why the first of these items is improper."""
        terms, k, batch = self.terms, self.k, improper.shape
        item = np.unravel_index(improper.argmax(), batch)
        column, rows = (
            np.broadcast_to(a, batch)[item] for a in (self._parameters[0], mo.count(self.moments))
        )
        column, (predictors, responses) = int(column), terms.names
        names = ["the intercept"] * terms.intercept
        names += [
            repr(predictors[j]) if predictors else f"X[:, {j}]" for j in range(k - terms.intercept)
        ]
        names += [f"response {repr(responses[j]) if responses else j}" for j in range(terms.p)]
        if column == len(names) or rows <= column:
            cause = f"there are too few rows ({rows:g}) for the vague priors"
        else:
            upper = np.broadcast_to(self._upper, batch + self._upper.shape[-2:])[item]
            sizes = np.linalg.norm(upper[:, :column], axis=0)
            shares = abs(np.linalg.solve(upper[:column, :column], upper[:column, column])) * sizes
            partners = [names[j] for j in np.flatnonzero(shares > 1e-6 * shares.max(initial=0))]
            others = f"a linear combination of {' and '.join(partners)}"
            cause = f"{names[column]} is {others if partners else 'constant'}"
        remedy = "; `fit.select(fit.proper)` keeps the other data sets" if batch else ""
        return (
            f"the posterior{at_batch_index(item)} is improper: {cause}."
            f" Use a proper prior or other data{remedy}"
        )

    def require_proper(self) -> None:
        if not everywhere(self.proper):
            raise ValueError(self.reason(~self.proper))

    @cached_property
    def _projection(self) -> tuple[Factor, Array, Array]:
        """The core's `Projection`, with an axis for the rows."""
        k, lower = self.k, self._upper.mT[..., None, :, :]
        shift = mo.shift(self.moments)[..., None, :] * self.terms.intercept
        return (
            _factors.make(_factors.CHOLESKY, lower[..., :k, :k]),
            lower[..., k:, :k].copy(),
            shift,
        )

    def project(
        self, z: Lines, noise: Factor | None = None, keeps_white: bool = False
    ) -> tuple[Array, Array, Array]:
        """For each row: a w with w'w = x'Vₙx if it is kept, that leverage, and the excess Bₙ'x - y.

        Given a noise, the last is the excess's squared distance under it.
        """
        terms, noise = self.terms, noise and per_row(noise)
        if terms.known_coef is None:
            return _core.project(*self._projection, z, noise, keeps_white)
        excess = np.zeros((*self.batch_shape, 1, 1)) - terms.residual(z.joined(), terms.known_coef)
        last = _factors.squared_norm(noise.whiten(excess[..., None]), 2) if noise else excess
        return excess[..., :0], np.zeros(excess.shape[:-1]), last

    def coef(self) -> Any:
        raise NotImplementedError

    def cov(self) -> Any:
        raise NotImplementedError

    def log_evidence(self) -> Array:
        """With vague parts, up to their constant. NaN where the posterior is improper."""
        raise NotImplementedError

    def predictive(self, z: Lines, noise: Array | float) -> Any:
        """Of each of the r rows, whose own noise has the variances (..., r) times Σ."""
        raise NotImplementedError

    def joint_predictive(self, z: Lines, noise_root: Array) -> Any:
        raise NotImplementedError

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        """Each row's log-density given the others, and the share of digits that this kept."""
        raise NotImplementedError

    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        """Of the unknown parameters."""
        raise NotImplementedError

    def mode(self) -> dict[str, Array]:
        raise NotImplementedError


class UnknownCovariance(Posterior):
    @cached_property
    def df(self) -> Array:
        df = np.asarray(self.terms.df + (mo.count(self.moments) - self.terms.flat_rows))
        # One value for a batch that shares it, so that its gamma functions are computed once.
        return np.asarray(df.flat[0]) if df.ndim and df.size and (df == df.flat[0]).all() else df

    @property
    def student_df(self) -> Array:
        return np.asarray(self.df - (self.terms.p - 1))

    def coef(self) -> Any:
        fault, loc, rows, scale = self._parameters
        if not everywhere(fault < 0):
            if (unplaced := (fault >= 0) & (fault < self.k)).any():
                raise ValueError(self.reason(unplaced))
            return LocationOnly(loc.copy(), self.reason(fault >= 0))
        return MatrixT(self.student_df, loc, wrap(rows), wrap(scale))

    def cov(self) -> InverseWishart:
        self.require_proper()
        return InverseWishart(self.df, wrap(self._parameters[3]))

    @cached_property
    def joint(self) -> MatrixNormalInverseWishart:
        self.require_proper()
        _, loc, rows, scale = self._parameters
        return MatrixNormalInverseWishart(loc, wrap(rows), self.df, wrap(scale))

    def log_evidence(self) -> Array:
        return (
            self.terms.rows.evidence(self.moments)
            if self._evidence is None
            else self._evidence.copy()
        )

    def predictive(self, z: Lines, noise: Array | float) -> MultivariateT:
        (_, leverage, excess), df = self.project(z), self.student_df[..., None]
        multiplier = (noise + leverage) / df
        scale = per_row(self._parameters[3])
        return MultivariateT._stretched(
            (df if self.df.ndim else self.student_df,), excess, scale, multiplier
        )

    def joint_predictive(self, z: Lines, noise_root: Array) -> MatrixT:
        white, _, excess = self.project(z, keeps_white=True)
        rows = _factors.from_root(_factors.side_by_side(noise_root, white))
        return MatrixT(self.student_df, excess, wrap(rows), wrap(self._parameters[3]))

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        scale, p = self._parameters[3], self.terms.p
        _, leverage, distance = self.project(z, scale)
        # Without the row, |Vₙ⁻¹| shrinks by the factor `kept` and |Ψₙ| by 1 - `explained`.
        kept = 1 - weights * leverage
        explained = weights * distance / kept
        df = self.df[..., None] - 1
        a = (df - (p - 1)) / 2
        density = _core.log_gamma_ratio(a, p / 2) + p / 2 * (_core.log(a * weights * kept) - LOG_PI)
        density += (df * _core.log1p(-explained) - scale.log_det[..., None]) / 2
        return density, kept * (1 - explained) * (a > 0)

    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        if self.k == 0:
            return {"cov": self.cov().sample(size, rng=rng)}
        return dict(zip(("coef", "cov"), self.joint.sample(size, rng=rng), strict=True))

    def mode(self) -> dict[str, Array]:
        divisor = self.df + self.k + self.terms.mode_offset
        cov = self.cov().scale
        if np.any(divisor <= 0):
            raise ValueError(
                "the posterior of the precision is highest at 0, so there is no mode;"
                " it needs more data"
            )
        return {
            "cov": cov / divisor[..., None, None],
            **({"coef": self._parameters[1]} if self.k else {}),
        }


class KnownCovariance(Posterior):
    """The prior of B is flat or MatrixNormal(B₀, V₀, Σ), and so is its posterior."""

    @property
    def noise(self) -> Factor:
        assert self.terms.known_cov is not None
        return self.terms.known_cov

    def coef(self) -> Any:
        self.require_proper()
        _, loc, rows, _ = self._parameters
        if isinstance(self.terms.normal, MultivariateNormal):
            return MultivariateNormal(
                loc[..., 0], wrap(_factors.scaled(rows, np.exp(self.noise.log_det)))
            )
        return MatrixNormal(loc, wrap(rows), wrap(self.noise))

    @quiet
    def log_evidence(self) -> Array:
        terms, (_, _, rows, scatter) = self.terms, self._parameters
        prior_pivots = np.diagonal(terms.upper, 0, -2, -1)[..., terms.flat_rows : self.k]
        volumes = rows.log_det + 2 * np.log(prior_pivots).sum(-1) - mo.log_det(self.moments)
        normalisers = (mo.count(self.moments) - terms.flat_rows) * (
            terms.p * LOG_TWO_PI + self.noise.log_det
        )
        distance = _factors.squared_norm(self.noise.whiten(scatter.values), 2)
        return np.where(self.proper, (terms.p * volumes - normalisers - distance) / 2, np.nan)[()]

    def predictive(self, z: Lines, noise: Array | float) -> MultivariateNormal:
        _, leverage, excess = self.project(z)
        return MultivariateNormal._stretched((), excess, per_row(self.noise), noise + leverage)

    def joint_predictive(self, z: Lines, noise_root: Array) -> Any:
        white, _, excess = self.project(z, keeps_white=True)
        rows = _factors.from_root(_factors.side_by_side(noise_root, white))
        return MatrixNormal(excess, wrap(rows), wrap(self.noise))

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        _, leverage, distance = self.project(z, self.noise)
        kept = 1 - weights * leverage
        distance = weights * distance / kept
        normaliser = (
            self.terms.p * (np.log(weights * kept) - LOG_TWO_PI) - self.noise.log_det[..., None]
        )
        return (normaliser - distance) / 2, kept

    def _as_matrix(self, coef: Array, leading: Shape) -> dict[str, Array]:
        return {"coef": np.reshape(coef, (*leading, *self.batch_shape, self.k, self.terms.p))}

    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        return self._as_matrix(self.coef().sample(size, rng=rng), size) if self.k else {}

    def mode(self) -> dict[str, Array]:
        return self._as_matrix(self.coef().mode(), ()) if self.k else {}


class Flattened(KnownCovariance):
    """Σ is known, and the normal prior of B is of any form.

    Whitening the p responses of each row makes one regression on the kp entries of B, with one
    response and unit noise.
    """

    def __init__(self, terms: Terms, moments: Array) -> None:
        super().__init__(terms, moments)
        p, (loc, cov) = terms.p, terms.flattened_prior()
        z = self._whitened(mo.pseudo_rows(moments).mT)
        count, log_det = mo.count(moments), mo.log_det(moments)
        flat = mo.from_pseudo_rows(z.mT, 0.0, p * count, p * log_det + count * self.noise.log_det)
        unit = _factors.make(_factors.CHOLESKY, np.ones((1, 1)))
        beliefs = Beliefs(MultivariateNormal(loc, wrap(cov)), unit, None, intercept=False)
        self.inner = KnownCovariance(Terms(beliefs, self.k * p, 1, terms.flat_rows * p), flat)

    def _whitened(self, z: Array) -> Array:
        """The inner regression's r · p rows [0, x ⊗ L⁻¹, L⁻¹ y]."""
        terms = self.terms
        design = _factors.kronecker(terms.design(z), self.noise.whiten(np.eye(terms.p)))
        y = self.noise.whiten(z[..., 1 + terms.q :].mT).mT
        return mo.with_constant(_factors.side_by_side(design, y.reshape(*y.shape[:-2], -1, 1)), 0.0)

    def _projected(self, z: Lines) -> tuple[Array, Array]:
        """As `project`, in whitened responses: (..., r, p, kp) and (..., r, p, 1)."""
        rows, p = z.joined(), self.terms.p
        inner = Lines.split(self._whitened(rows), self.k * p)
        white, _, excess = self.inner.project(inner, keeps_white=True)
        shape = (*white.shape[:-2], rows.shape[-2], p)
        return white.reshape(*shape, white.shape[-1]), excess.reshape(*shape, 1)

    def coef(self) -> Any:
        self.require_proper()
        return self.inner.coef()

    def log_evidence(self) -> Array:
        return self.inner.log_evidence()

    def predictive(self, z: Lines, noise: Array | float) -> MultivariateNormal:
        (white, excess), color = self._projected(z), per_row(self.noise).color
        own = np.sqrt(noise)[..., None, None] * np.eye(self.terms.p)
        cov = _factors.from_root(color(_factors.side_by_side(own, white)))
        return MultivariateNormal(color(excess)[..., 0], wrap(cov))

    def joint_predictive(self, z: Lines, noise_root: Array) -> MultivariateNormal:
        white, excess = (per_row(self.noise).color(a) for a in self._projected(z))
        own = _factors.kronecker(noise_root, _factors.lower(self.noise))
        batch = white.shape[:-3]
        cov = _factors.from_root(
            _factors.side_by_side(own, white.reshape(*batch, -1, white.shape[-1]))
        )
        return MultivariateNormal(excess.reshape(*batch, -1), wrap(cov))

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        (white, excess), p = self._projected(z), self.terms.p
        kept, axes = np.linalg.eigh(np.eye(p) - weights[..., None, None] * (white @ white.mT))
        distance = weights * ((axes.mT @ excess)[..., 0] ** 2 / kept).sum(-1)
        normaliser = (
            np.log(weights[..., None] * kept).sum(-1)
            - p * LOG_TWO_PI
            - self.noise.log_det[..., None]
        )
        return (normaliser - distance) / 2, kept[..., 0]


def closed_form(terms: Terms, moments: Array) -> Posterior:
    if terms.known_cov is None:
        return UnknownCovariance(terms, moments)
    return (KnownCovariance if terms.is_conjugate else Flattened)(terms, moments)
