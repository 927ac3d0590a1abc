"""What all closed forms share: the core's factor (cpp/conjugant/engine/posterior.hpp)."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import Factor
from conjugant._typing import Array, Mask, Seed, Shape
from conjugant.data.rows import Wording
from conjugant.distributions.base import Distribution
from conjugant.distributions.elliptical import Elliptical, VectorElliptical
from conjugant.engine.moments import Moments
from conjugant.engine.prior import Prior


class Lines(NamedTuple):
    """Rows [1 X Y], or any linear combinations of them. The parts broadcast against each other."""

    one: Array | float  # (..., r)
    x: Array  # (..., r, q)
    y: Array  # (..., r, p)

    @classmethod
    def split(cls, z: Array, q: int) -> Lines:
        return cls(z[..., 0], z[..., 1 : 1 + q], z[..., 1 + q :])

    def joined(self) -> Array:
        parts = np.asarray(self.one, dtype=float)[..., None], self.x, self.y
        return _factors.side_by_side(*(part[..., None, :] for part in parts))[..., 0, :]


class Parameters(NamedTuple):
    fault: Array  # as the core's `Posterior::fault`
    loc: Array  # Bₙ
    rows: Factor  # Vₙ
    scale: Factor  # Ψₙ
    log_evidence: Array


class LocationOnly:
    """The coefficients of a fit that says nothing about their spread, as a perfect one does."""

    def __init__(self, loc: Array, reason: str) -> None:
        self.loc, self.reason = loc, reason

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ValueError(f"only `loc` is known, not `{name}`: {self.reason}")

    def __repr__(self) -> str:
        return f"<only a location, `loc`: {self.reason}>"


def per_row(factor: Factor) -> Factor:
    """The dense factor with one more batch axis, to broadcast along rows."""
    lower = _factors.lower(factor)[..., None, :, :]
    return Factor(_factors.CHOLESKY, lower, factor.log_det[..., None])


class Posterior:
    """Of a prior and the moments of data, or a batch of them. It computes each part on demand."""

    vague: Posterior | None = None  # where the shrinkage prior has taken its place

    def __init__(self, prior: Prior, moments: Moments, wording: Wording) -> None:
        self.prior, self.moments, self.wording = prior, prior.reduced(moments), wording
        self.k = prior.free_rows
        self._parameters: Parameters | None = None
        self._projection: tuple[Factor, Array, Array] | None = None

    @property
    def batch_shape(self) -> Shape:
        return broadcast_batches(data=self.moments.batch_shape, prior=self.prior.batch_shape)

    @property
    def parameters(self) -> Parameters:
        if self._parameters is None:
            fault, loc, rows, row_log_det, scale, log_det, evidence = self.prior.core.parameters(
                self.moments.packed
            )
            factors = (
                Factor(_factors.CHOLESKY, rows, row_log_det),
                Factor(_factors.CHOLESKY, scale, log_det),
            )
            self._parameters = Parameters(fault, loc, *factors, evidence)
        return self._parameters

    @property
    def proper(self) -> Mask:
        proper, batch = np.asarray(self.parameters.fault < 0), self.batch_shape
        return proper if proper.shape == batch else np.broadcast_to(proper, batch)

    def reason(self, improper: Mask) -> str:
        """Why the first of these items is improper."""
        prior, k, batch = self.prior, self.k, improper.shape
        item = np.unravel_index(improper.argmax(), batch)
        column = int(np.broadcast_to(self.parameters.fault, batch)[item])
        rows = np.broadcast_to(self.moments.count, batch)[item]
        _, predictors, responses, hint = self.wording
        names = ["the intercept"] if prior.free_intercept else []
        names += [
            repr(predictors[j]) if predictors else f"X[:, {j}]" for j in range(k - len(names))
        ]
        names += [f"response {repr(responses[j]) if responses else j}" for j in range(prior.p)]
        if column == len(names) or rows <= column:
            cause = f"there are too few rows ({rows:g}) for the vague priors"
        else:
            upper = prior.core.factor(self.moments.packed)
            upper = np.broadcast_to(upper, batch + upper.shape[-2:])[item]
            sizes = np.linalg.norm(upper[:, :column], axis=0)
            shares = abs(np.linalg.solve(upper[:column, :column], upper[:column, column])) * sizes
            partners = [names[j] for j in np.flatnonzero(shares > 1e-6 * shares.max(initial=0))]
            others = f"a linear combination of {' and '.join(partners)}"
            cause = f"{names[column]} is {others if partners else 'constant'}"
        remedy = "; `fit.select(fit.proper)` keeps the other data sets" if batch else ""
        return (
            f"the posterior{at_batch_index(item)} is improper: {cause}.{hint}"
            f" Use a proper prior or other data{remedy}"
        )

    def _has_fault(self) -> bool:
        fault = self.parameters.fault
        return bool((fault >= 0).any()) if fault.ndim else float(fault) >= 0

    def require_proper(self) -> None:
        if self._has_fault():
            raise ValueError(self.reason(~self.proper))

    def project(
        self, z: Lines, noise: Factor | None = None, keeps_white: bool = False
    ) -> tuple[Array, Array, Array]:
        """For each row: a w with w'w = x'Vₙx if it is kept, that leverage, and the excess Bₙ'x - y.

        Given a noise, the last is the excess's squared distance under it.
        """
        prior, noise = self.prior, noise and per_row(noise)
        if prior.known_coef is not None:
            excess = np.zeros((*self.batch_shape, 1, 1)) - prior.residual(
                z.joined(), prior.known_coef
            )
            last = _factors.squared_norm(noise.whiten(excess[..., None]), 2) if noise else excess
            return excess[..., :0], np.zeros(excess.shape[:-1]), last
        if self._projection is None:
            k, lower = self.k, prior.core.factor(self.moments.packed).mT[..., None, :, :]
            shift = self.moments.shift[..., None, :] * prior.free_intercept
            design = _factors.make(_factors.CHOLESKY, lower[..., :k, :k])
            self._projection = design, lower[..., k:, :k].copy(), shift
        return _core.project(*self._projection, z, noise, keeps_white)

    def log_evidence(self) -> Array:
        """With vague parts, up to their constant. NaN where the posterior is improper."""
        if self._parameters is None:
            return self.prior.core.evidence(self.moments.packed)
        return self._parameters.log_evidence.copy()

    def coef(self) -> Distribution | LocationOnly:
        raise NotImplementedError

    def cov(self, as_precision: bool = False) -> Distribution:
        """`as_precision` is for a single variance whose posterior is of no named family."""
        raise NotImplementedError

    def predictive(self, z: Lines, noise: Array | float, has_axis: bool) -> VectorElliptical:
        """Of each of the r rows, whose own noise has the variances (..., r) times Σ.

        Without an axis for them, r is 1.
        """
        raise NotImplementedError

    def joint_predictive(self, z: Lines, noise_root: Array) -> Elliptical:
        raise NotImplementedError

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        """Each row's log-density given the others, and the share of digits that this kept."""
        raise NotImplementedError

    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        """Of the unknown parameters."""
        raise NotImplementedError

    def mode(self, of_precision: bool) -> dict[str, Array]:
        """The joint mode, with the density taken for Σ⁻¹ or for Σ."""
        raise NotImplementedError


def mode_offset(p: int, of_precision: bool) -> float:
    """InverseWishart(df, Ψ), or the Wishart of its inverse, peaks at Σ = Ψ / (df + this)."""
    return -(p + 1.0) if of_precision else p + 1.0


def require_mode(divisor: Array) -> None:
    if np.any(divisor <= 0):
        raise ValueError(
            "the posterior of the precision is highest at 0, so there is no mode;"
            " it needs more data"
        )
