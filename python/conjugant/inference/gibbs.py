"""Sets up the core's regression chains (cpp/conjugant/models/regression_chain.hpp)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import broadcast_batches, finite, require
from conjugant._memory import require_memory
from conjugant._typing import Array, Mask, Positions, Shape
from conjugant.covariance import positive_definite
from conjugant.data.rows import with_constant
from conjugant.dependence.base import CONSTANT_WEIGHT, Precision, Statistics, weights_at
from conjugant.engine.beliefs import ConjugateCoef, InverseWishartCov
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Posterior, mode_offset
from conjugant.inference.basis import Basis
from conjugant.inference.plan import Problem
from conjugant.inference.schedule import Schedule

if TYPE_CHECKING:
    from scipy.sparse import csc_array


def _links(d: csc_array, free_column: int) -> tuple[Positions, Positions, Array, Array]:
    """D'D as the rows, columns, values and shares of links (cpp/conjugant/sampling/imputer.hpp).

    Either each entry of D'D is a link, or each entry of D is, to a running sum for its row of D.
    Those cost twice as much, since the sums must be kept up. They are numbered from `free_column`.
    """
    pairs = min(np.square(np.bincount(d.indices), dtype=float).sum(), d.shape[1] ** 2)
    if pairs <= 2 * d.nnz:
        require_memory(10.0 * pairs)
        block = (d.T @ d).tocoo()
        return np.asarray(block.row), np.asarray(block.col), block.data, block.row == block.col
    entries = d.tocoo()
    sums = free_column + np.unique(entries.row, return_inverse=True)[1]
    return np.asarray(entries.col), sums, entries.data, entries.data


class RegressionChains:
    """Until the last step it works with the rows less their mean, if there is an intercept."""

    def __init__(self, problem: Problem, statistics: Statistics) -> None:
        prior, rho = problem.prior, problem.typical_rho
        self._prior, self._rho_prior, self._rho = prior, problem.rho_prior, rho
        typical = statistics.moments_at(rho)
        posterior = Posterior(prior, typical, problem.wording)
        posterior.require_proper()
        self.batch, k, p = posterior.batch_shape, prior.free_rows, prior.p
        self._origin = posterior.moments.shift * prior.free_intercept

        pieces, table = statistics.pieces() if self._rho_prior else ([typical], CONSTANT_WEIGHT)
        roots = [self._pseudo_rows(prior.reduced(piece)) for piece in pieces]
        whole = self._pseudo_rows(posterior.moments)
        if abs(whole).max(initial=0) > 1e140:
            raise ValueError("the data are so large that their squares overflow; rescale them")
        self._df = np.asarray(prior.df + statistics.count)
        if isinstance(prior.coef, ConjugateCoef):  # its rows act as further data
            rows = prior.upper[..., :k, :].mT
            roots.append(
                rows - self._origin[..., 1 - prior.free_intercept :, None] * rows[..., :1, :]
            )
            whole, table = _factors.side_by_side(whole, roots[-1]), np.r_[table, CONSTANT_WEIGHT]
            self._df = np.asarray(self._df + (k - prior.flat_rows))
        self._table, self._mode_offset = table, mode_offset(p, problem.spec.of_precision)
        cov = prior.cov
        self._scale = (
            _factors.matrix(cov.factor) if isinstance(cov, InverseWishartCov) else np.zeros((p, p))
        )

        self._basis = Basis(
            prior, whole, self._origin, self._scale, self._df, problem.spec.cov_name
        )
        grams = [_factors.product(z, z.mT) for z in map(self._basis.transformed, roots)]
        self._grams = _factors.side_by_side(*grams).mT
        weights = weights_at(table, rho if self._rho_prior else None)[0]
        self._typical_design = sum(w * g[..., :k, :k] for w, g in zip(weights, grams, strict=True))
        self._prior_mean, self._precision, self._pull = self._basis.prior_of_theta(
            self.batch, has_fixed_design=self._rho_prior is None
        )

    def _pseudo_rows(self, moments: Moments) -> Array:
        """(..., k + p, r): the variables that the core sees."""
        return moments.pseudo_rows(self._origin)[..., 1 - self._prior.free_intercept :, :]

    def missing(self, z: Array, is_missing: Mask, precision: Precision) -> _core.MissingResponses:
        """z is [1 X Y] of one data set, with a first guess for each missing response."""
        prior, places, terms = self._prior, np.flatnonzero(is_missing.any(1)), precision.terms
        if prior.known_coef is not None:
            z = with_constant(prior.residual(z, prior.known_coef), 1.0)
        z = self._basis.transformed((z - self._origin)[:, 1 - prior.free_intercept :].T).T
        if self._rho_prior is None:
            weights = weights_at(precision.table, self._rho)[0]
            terms = [(0, multiplier * weights[piece], d) for piece, multiplier, d in terms]
        pulls, links = np.zeros((len(self._table), len(places), z.shape[1])), []
        columns = len(places)
        for piece, multiplier, d in terms:
            own = d[:, places]
            pulls[piece] += multiplier * (own.T @ (d @ z))
            row, column, value, share = _links(own, columns)
            links.append(np.c_[row, column, np.full(len(row), piece), multiplier * value, share])
            columns = max(columns, column.max(initial=0) + 1)
        joined = np.concatenate(links)
        return _core.MissingResponses(
            is_missing=is_missing[places],
            pulls=pulls.reshape(-1, z.shape[1]),
            links=joined[np.argsort(joined[:, 0], kind="stable")],
        )

    def _cov_at(self, theta: Array) -> Array:
        """About the conditional mean of Σ."""
        scatter = self._basis.scatter + theta.mT @ self._typical_design @ theta
        return np.asarray(scatter / (self._df[..., None, None] + 1))

    def _far(self) -> Array:
        """The prior's mean of Θ, or a point on the way if there Σ would round to singular."""
        near = self._basis.scatter.diagonal(0, -2, -1) / (self._df[..., None] + 1)
        far = self._cov_at(self._prior_mean).diagonal(0, -2, -1)
        growth = (far / np.maximum(near, 1e-100)).max(-1)[..., None, None]
        return np.asarray(self._prior_mean / np.sqrt(np.maximum(growth / 1e12, 1)))

    def _starts(self, chains: int) -> tuple[Array, Array]:
        """Each chain's number and Σ: half start where the data put B, and half at the prior."""
        order = np.arange(chains).reshape(chains, *[1] * len(self.batch))
        return order, self._cov_at(np.where(order[..., None, None] % 2, self._far(), 0.0))

    def _rho_at(self, quantiles: Array) -> Array:
        return np.asarray(self._rho_prior.icdf(quantiles) if self._rho_prior else 0.0)

    def _run(
        self,
        cov: Array,
        rho: Array,
        schedule: Schedule,
        trace_length: int,
        missing: _core.MissingResponses | None = None,
    ) -> tuple[dict[str, Array], Array]:
        """From these starts: the values of the unknown parameters, and the trace of a climb."""
        known, d = self._prior.known_cov, self._rho_prior
        problem = _core.RegressionProblem(
            grams=self._grams,
            weights=self._table,
            rho=None
            if d is None
            else _core.BetaPrior(a=float(d.a), b=float(d.b), low=float(d.low), high=float(d.high)),
            centre=self._basis.centre,
            basis=self._basis.basis,
            prior_pull=self._pull,
            prior_precision=self._precision,
            scale=self._scale,
            df=self._df,
            mode_offset=self._mode_offset,
            cov_is_known=known is not None,
            start_cov=_factors.matrix(known) if known else cov,
            start_rho=rho,
            missing=missing,
        )
        *outputs, trace = _core.run_regression(problem, self.batch, schedule, trace_length)
        wanted = {"coef": self._prior.free_rows, "cov": not known, "rho": d, "missing": missing}
        return {name: a for name, a in zip(wanted, outputs, strict=True) if wanted[name]}, trace

    def sample(
        self,
        schedule: Schedule,
        init: Mapping[str, Array],
        missing: _core.MissingResponses | None = None,
    ) -> dict[str, Array]:
        """ "missing" holds the moves from the first guesses."""
        order, cov = self._starts(schedule.chains)
        cov = np.exp(schedule.rng.normal(size=(*order.shape, 1, 1))) * cov
        rho = self._rho_at((order + 0.5) / schedule.chains)
        cov, rho = self._initialised(init, cov, rho, (schedule.chains, *self.batch))
        schedule.total = schedule.sweeps * schedule.chains * math.prod(self.batch)
        with schedule:
            return self._run(cov, rho, schedule, 0, missing)[0]

    def _initialised(
        self, init: Mapping[str, Array], cov: Array, rho: Array, batch: Shape
    ) -> tuple[Array, Array]:
        """A sweep draws B first, so a starting B acts through the Σ that it implies."""
        prior, basis, d = self._prior, self._basis, self._rho_prior
        if "coef" in init and prior.free_rows and not prior.known_cov:
            coef = finite(init["coef"], "init", 2)
            if coef.shape[-2:] != (needed := (prior.k, prior.p)):
                raise ValueError(f"init has coefficients of shape {coef.shape}, but needs {needed}")
            cov = self._cov_at(np.linalg.solve(basis.basis, coef - basis.centre))
        if "cov" in init and not prior.known_cov:
            cov = _factors.matrix(positive_definite(init["cov"], "init", prior.p)[1])
            if cov.shape[-1] != prior.p:
                raise ValueError(f"init has a covariance of shape {cov.shape}, but p is {prior.p}")
        if "rho" in init and d:
            rho = finite(init["rho"], "init")
            require((rho > d.low) & (rho < d.high), "rho in init", "inside its prior's range", rho)
        starts = {"init's cov": cov.shape[:-2], "init's rho": rho.shape}
        if broadcast_batches(**starts, **{"the run (chains, *batch)": batch}) != batch:
            raise ValueError(f"init must broadcast to (chains, *batch) = {batch}")
        return cov, rho
