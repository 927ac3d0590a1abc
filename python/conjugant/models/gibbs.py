"""Sets up the core's regression chains (cpp/conjugant/models/regression_chain.hpp)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, broadcast_batches, finite, require
from conjugant._interrupt import interruptible
from conjugant._memory import require_memory
from conjugant._typing import Array, Mask, Shape
from conjugant.covariance import positive_definite
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.models import moments as mo
from conjugant.models.dependence import CONSTANT_WEIGHT, Data, Term, weights_at
from conjugant.models.exact import Posterior
from conjugant.models.terms import KNOWN, VAGUE, Terms
from conjugant.results.diagnostics import warn
from conjugant.results.schedule import Schedule

MOST_SWEEPS = 5000  # of iterated conditional modes
TRACE_LENGTH = 41


def geometric_mean(values: Array) -> Array:
    return np.asarray(np.exp(np.log(values).mean(-1)))


def is_diagonal(gram: Array) -> bool:
    """To rounding. Directions without information, whose entries are all rounding, do not count."""
    size = np.sqrt(gram.diagonal(0, -2, -1))[..., None]
    size = np.where(size > 1e-13, size, np.inf)
    return bool((abs(gram) <= (1e-9 + 2 * np.eye(gram.shape[-1])) * size * size.mT).all())


class RegressionProblem:
    """The attributes without an underscore are the fields of the core's struct of this name.

    Until the last step it works with the rows less their mean, if there is an intercept.
    """

    start_cov: Array
    start_rho: Array
    links: Array | None = None

    def __init__(self, terms: Terms, data: Data, rho: Any) -> None:
        self._terms, self._prior = terms, rho if isinstance(rho, GeneralizedBeta) else None
        self._typical_rho = self._prior.mean() if self._prior else 0.0 if rho is None else rho
        typical = data.moments_at(self._typical_rho)
        posterior = Posterior(terms, typical)
        posterior.require_proper()
        self._batch, k, p = posterior.batch_shape, terms.free_rows, terms.p
        self._origin = mo.shift(posterior.moments) * terms.intercept

        pieces, self._table = data.pieces()
        pieces, table = (
            (pieces, self._table) if self._prior else ([typical], np.array([CONSTANT_WEIGHT]))
        )
        roots = [self._pseudo_rows(terms.reduced(piece)) for piece in pieces]
        whole = self._pseudo_rows(posterior.moments)
        if abs(whole).max(initial=0) > 1e140:
            raise ValueError("the data are so large that their squares overflow; rescale them")
        self.df = np.asarray(terms.df + data.count)
        if terms.beliefs.joint is not None:  # its rows act as further data
            prior = terms.upper[..., :k, :].mT
            roots.append(prior - self._origin[..., 1 - terms.intercept :, None] * prior[..., :1, :])
            whole = _factors.side_by_side(whole, roots[-1])
            table = np.array([*table, CONSTANT_WEIGHT])
            self.df = np.asarray(self.df + (k - terms.flat_rows))
        self.weights, self.mode_offset = np.ascontiguousarray(table), terms.mode_offset
        self.rho = self._prior and np.array(
            [[getattr(self._prior, name) for name in ("a", "b", "low", "high")]]
        )
        self.cov_is_known = terms.kind == KNOWN
        self.scale = _factors.matrix(terms.noise._scale) if terms.noise else np.zeros((p, p))

        self._choose_coordinates(whole)
        grams = [_factors.product(z, z.mT) for z in map(self._transformed, roots)]
        self.grams = _factors.side_by_side(*grams).mT
        weights = weights_at(self.weights, self._typical_rho if self._prior else 0.0)[0]
        self._typical_design = sum(w * g[..., :k, :k] for w, g in zip(weights, grams, strict=True))
        self._set_prior()

    def _pseudo_rows(self, moments: Array) -> Array:
        """(..., k + p, r): the variables that the engine sees."""
        return mo.pseudo_rows(moments, self._origin)[..., 1 - self._terms.intercept :, :]

    def _transformed(self, z: Array) -> Array:
        """[X basis, Y - X centre], with the variables along axis -2."""
        x = _factors.product(self._rotation.mT, z[..., : self._terms.free_rows, :])
        y = z[..., self._terms.free_rows :, :] - self._fit.mT @ x
        return _factors.side_by_side(x.mT, y.mT).mT

    def _choose_coordinates(self, z: Array) -> None:
        """A basis in which the data's and the prior's precisions are diagonal, and sum to 1."""
        terms, k = self._terms, self._terms.free_rows
        x, y = z[..., :k, :], z[..., k:, :]
        # B = unshift · B̃ + the mean response in its first row.
        self._unshift = np.eye(k) + np.zeros((*self._origin.shape[:-1], 1, 1))
        if terms.intercept:
            self._unshift[..., 0, 1:] = -self._origin[..., 1:k]
        if k:
            rough = _factors.squared_norm(_core.lower_root(z)[..., k:, k:], 1)
            rough = rough + np.diagonal(self.scale, 0, -2, -1)
            variances = (
                _factors.variances(terms.known_cov)
                if terms.known_cov
                else rough / (self.df[..., None] + 1)
            )
            prior = _factors.product(self._prior_rows(np.maximum(variances, 1e-300)), self._unshift)
            self._root = _factors.from_root(_factors.side_by_side(x, prior.mT))
            share = self._root.whiten(x)
            self._axes = interruptible(lambda: np.linalg.eigh(share @ share.mT)[1], k > 700)
            self._rotation = _factors.product(_factors.whitener(self._root).mT, self._axes)
        else:
            self._rotation = np.zeros((0, 0))
        x = _factors.product(self._rotation.mT, x)
        information = _factors.squared_norm(x, 1)[..., None]
        self._is_diagonal = is_diagonal(_factors.product(x, x.mT))
        self._fit = x @ y.mT / np.where(information > 1e-12, information, np.inf)
        residual = y - self._fit.mT @ x
        if terms.kind == VAGUE:
            pivots = np.diagonal(_core.lower_root(residual), 0, -2, -1)
            size = abs(y).sum(-1) + abs(self._origin[..., -terms.p :] * z[..., :1, 0])
            if (perfect := pivots <= 1e-13 * size).any():
                *item, column = np.argwhere(perfect)[0]
                raise ValueError(
                    f"the posterior{at_batch_index(item)} is improper: response {column} can be"
                    f" fitted perfectly. Give {terms.beliefs.cov_name} a proper prior"
                )
        self._scatter = self.scale + residual @ residual.mT
        self.basis = _factors.product(self._unshift, self._rotation)
        self.centre = self.basis @ self._fit
        if terms.intercept:
            self.centre[..., 0, :] += self._origin[..., k:]

    def _padded(self, whitener: Array, flat: int) -> Array:
        return (
            _factors.side_by_side(np.zeros((whitener.shape[-2], flat)), whitener)
            if flat
            else whitener
        )

    def _prior_rows(self, variances: Array) -> Array:
        """Rows of k columns with about the prior's information, on the data's scale."""
        terms, normal = self._terms, self._terms.normal
        if normal is None:
            return np.zeros((0, terms.k))
        whitener = _factors.whitener(normal._rows)
        if isinstance(normal, MatrixNormal):
            ratio = np.sqrt(geometric_mean(variances / _factors.variances(normal._cols)))
            return self._padded(whitener * ratio[..., None, None], terms.flat_rows)
        rows = (
            whitener.reshape(*whitener.shape[:-1], -1, terms.p)
            * np.sqrt(variances)[..., None, None, :]
        )
        return self._padded(rows.mT.reshape(*rows.shape[:-3], -1, rows.shape[-2]), terms.flat_rows)

    def _set_prior(self) -> None:
        terms, normal, k, p = self._terms, self._terms.normal, self._terms.free_rows, self._terms.p
        covered = self.basis[..., terms.flat_rows :, :]
        in_blocks = self._prior is None and self._is_diagonal
        if isinstance(normal, MatrixNormal):
            rows = normal._rows.whiten(covered)
            in_blocks = in_blocks and is_diagonal(_factors.product(rows.mT, rows))
        elif normal is not None:
            in_blocks = False
        require_memory(3.0 * math.prod(self._batch) * k * p * (p if in_blocks else k * p))
        self._prior_mean = self.prior_pull = np.zeros((k, p))
        self.prior_precision = np.zeros((k * p, p if in_blocks else k * p))
        if normal is None:
            return
        loc = normal._loc.reshape(*normal._loc.shape[: -len(normal.event_shape)], -1, p)
        gap = loc - self.centre[..., terms.flat_rows :, :]
        # The pull is not precision · mean, which would cancel where the mean is very far.
        if isinstance(normal, MatrixNormal):
            cols = normal._cols.whiten(np.eye(p))
            left = _factors.squared_norm(rows.mT, 1)[..., None] if in_blocks else rows.mT @ rows
            self.prior_precision = _factors.kronecker(left, cols.mT @ cols)
            self.prior_pull = rows.mT @ normal._rows.whiten(gap) @ cols.mT @ cols
        else:
            rows = normal._rows.whiten(_factors.kronecker(covered, np.eye(p)))
            pull = rows.mT @ normal._rows.whiten(gap.reshape(*gap.shape[:-2], rows.shape[-2], 1))
            self.prior_precision = rows.mT @ rows
            self.prior_pull = pull.reshape(*pull.shape[:-2], k, p)
        gap = self._padded(gap.mT, terms.flat_rows).mT
        if not terms.flat_rows:
            gap = (2 * np.eye(k) - self._unshift) @ gap  # that is the inverse of unshift
        self._prior_mean = self._axes.mT @ (self._root.values.mT @ gap)

    def set_missing(self, z: Array, is_missing: Mask, operator: list[Term]) -> None:
        """z is [1 X Y] of one data set, with a first guess for each missing response."""
        terms, places = self._terms, np.flatnonzero(is_missing.any(1))
        z = (
            z
            if terms.known_coef is None
            else mo.with_constant(terms.residual(z, terms.known_coef), 1.0)
        )
        z = self._transformed((z - self._origin)[:, 1 - terms.intercept :].T).T
        if self._prior is None:
            weights = weights_at(self._table, self._typical_rho)[0]
            operator = [(0, multiplier * weights[piece], d) for piece, multiplier, d in operator]
        pulls, links = np.zeros((len(self.weights), len(places), z.shape[1])), []
        for piece, multiplier, d in operator:
            own = d[:, places]
            require_memory(
                8.0 * min(np.square((own != 0).sum(1), dtype=float).sum(), len(places) ** 2)
            )
            pulls[piece] += multiplier * (own.T @ (d @ z))
            block = (own.T @ own).tocoo()
            links.append(
                np.column_stack(
                    [block.row, block.col, np.full(block.nnz, piece), multiplier * block.data]
                )
            )
        joined = np.concatenate(links)
        self.links = joined[np.argsort(joined[:, 0], kind="stable")]
        self.is_missing, self.pulls = is_missing[places] * 1.0, pulls.reshape(-1, z.shape[1])

    def _cov_at(self, theta: Array) -> Array:
        """About the conditional mean of Σ."""
        scatter = self._scatter + theta.mT @ self._typical_design @ theta
        return np.asarray(scatter / (self.df[..., None, None] + 1))

    def _towards_prior(self) -> Array:
        """The prior mean, or a point on the way if it is so far that Σ would round to singular."""
        near = self._scatter.diagonal(0, -2, -1) / (self.df[..., None] + 1)
        far = self._cov_at(self._prior_mean).diagonal(0, -2, -1)
        growth = (far / np.maximum(near, 1e-100)).max(-1)[..., None, None]
        return np.asarray(self._prior_mean / np.sqrt(np.maximum(growth / 1e12, 1)))

    def _start(self, cov: Array, quantiles: Array) -> None:
        known = self._terms.known_cov
        self.start_cov = _factors.matrix(known) if known else cov
        self.start_rho = np.asarray(self._prior.icdf(quantiles) if self._prior else 0.0)

    def _outputs(self, coef: Array, cov: Array, rho: Array) -> dict[str, Array]:
        wanted = {
            "coef": self._terms.free_rows > 0,
            "cov": not self.cov_is_known,
            "rho": self._prior is not None,
        }
        return {
            name: value
            for name, value in zip(wanted, (coef, cov, rho), strict=True)
            if wanted[name]
        }

    def sample(self, schedule: Schedule, init: Mapping[str, Any]) -> dict[str, Array]:
        """Chains start apart: half where the data put B, and half where the prior does."""
        shape = (schedule.chains, *[1] * len(self._batch))
        order = np.arange(schedule.chains).reshape(shape)
        theta = np.where(order[..., None, None] % 2, self._towards_prior(), 0.0)
        spread = np.exp(schedule.rng.normal(size=(*shape, 1, 1)))
        self._start(spread * self._cov_at(theta), (order + 0.5) / schedule.chains)
        self._apply(init, (schedule.chains, *self._batch))
        schedule.total = schedule.sweeps * schedule.chains * math.prod(self._batch)
        with schedule:
            coef, cov, rho, moves, _ = _core.run_regression(self, self._batch, schedule, 0)
        return self._outputs(coef, cov, rho) | ({} if self.links is None else {"missing": moves})

    def _apply(self, init: Mapping[str, Any], batch: Shape) -> None:
        """A sweep draws B first, so a starting B acts through the Σ that it implies."""
        terms = self._terms
        if "coef" in init and terms.free_rows and not self.cov_is_known:
            coef = finite(init["coef"], "init", 2)
            if coef.shape[-2:] != (terms.k, terms.p):
                raise ValueError(
                    f"init has coefficients of shape {coef.shape}, but needs {(terms.k, terms.p)}"
                )
            self.start_cov = self._cov_at(np.linalg.solve(self.basis, coef - self.centre))
        if "cov" in init and not self.cov_is_known:
            self.start_cov = _factors.matrix(positive_definite(init["cov"], "init", terms.p)[1])
            if self.start_cov.shape[-1] != terms.p:
                raise ValueError(
                    f"init has a covariance of shape {self.start_cov.shape}, but p is {terms.p}"
                )
        if "rho" in init and self._prior:
            self.start_rho = rho = finite(init["rho"], "init")
            require(
                (rho > self._prior.low) & (rho < self._prior.high),
                "rho in init",
                "inside its prior's range",
                rho,
            )
        starts = {"init's cov": self.start_cov.shape[:-2], "init's rho": self.start_rho.shape}
        if broadcast_batches(**starts, **{"the run (chains, *batch)": batch}) != batch:
            raise ValueError(f"init must broadcast to (chains, *batch) = {batch}")

    def find_mode(self) -> tuple[dict[str, Array], Array]:
        """The best of several climbs, since a prior at odds with the data makes two peaks."""
        if np.any(self.df + self.mode_offset <= 0):
            raise ValueError(
                "the posterior of the precision is highest at 0, so there is no mode;"
                " it needs more data"
            )
        order = np.arange(4).reshape(4, *[1] * len(self._batch))
        theta = np.where(order[..., None, None] % 2, self._towards_prior(), 0.0)
        self._start(self._cov_at(theta), (order // 2 + 0.5) / 2)
        schedule = Schedule.for_modes(4, MOST_SWEEPS)
        coef, cov, rho, _, trace = _core.run_regression(self, self._batch, schedule, TRACE_LENGTH)
        heights = np.nan_to_num(trace[..., -1], nan=-np.inf)
        best = (heights.argmax(0), *np.indices(self._batch, sparse=True))
        if np.isnan(trace[best][..., -1]).any():
            warn(
                f"find_map has not converged in {MOST_SWEEPS} sweeps; the posterior may have no"
                " mode. Use `sample`."
            )
        return self._outputs(*(a[:, 0][best] for a in (coef, cov, rho))), trace[best]
