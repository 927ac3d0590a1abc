"""Exact leave-one-out densities.

With Q = Φ⁻¹, leaving out row i takes Qᵢᵢ z z' from the cross-products, where z = (Q Z)ᵢ / Qᵢᵢ is
the row less what the others predict of it. For independent rows, z is the row and Qᵢᵢ its weight.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index
from conjugant._typing import Array
from conjugant.data.rows import Data, Rows
from conjugant.distributions.base import quiet
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Lines, Posterior
from conjugant.inference.plan import Problem

LEAST_SHARE_KEPT = 1e-4  # below it, a row dominates so much that the fit is made anew without it
LeftOut = tuple[Lines, Array, Callable[[int], Moments]]  # z, Qᵢᵢ, and the moments without a row


def _of_independent(rows: Rows) -> LeftOut:
    def without(row: int) -> Moments:
        counts = 1.0 if rows.counts is None else rows.counts
        return Moments.of(
            rows._replace(counts=np.maximum(counts - (np.arange(rows.length) == row), 0))
        )

    return Lines(1.0, rows.x, rows.y), np.ones(1) if rows.weights is None else rows.weights, without


def _of_correlated(problem: Problem, data: Data) -> LeftOut:
    rows, n, dependence = data.rows, data.rows.length, problem.dependence
    link = dependence.link_alone(dependence.known_rho, n, data.groups)
    roots = np.sqrt(1.0 if rows.weights is None else rows.weights)[..., None]
    z = rows.lines()
    origin = np.median(z[..., :: 1 + n // 1000, :], axis=-2, keepdims=True)  # safe from an outlier
    origin[..., 0] = 0
    ordered, back = ((z - origin) * roots)[..., link.order, :], link.back
    diagonal = dependence.precision_diagonal(n, data.groups)[..., None]
    z = _factors.solve(link.noise, ordered)[..., back, :] / (diagonal * roots)

    def without(row: int) -> Moments:
        """The whitened others, less their projection on the whitened unit vector."""
        others, unit = ordered.copy(), np.zeros((n, 1))
        others[..., back[row], :], unit[back[row]] = 0, 1
        white, direction = link.noise.whiten(others), link.noise.whiten(unit)
        white = white - direction @ (direction.mT @ white) / (direction.mT @ direction)
        return Moments.of_pseudo_rows(white.mT, origin[..., 0, :], n - 1, 0.0)

    lines = Lines.split(z + z[..., :1] * origin, problem.prior.q)
    return lines, (diagonal * roots * roots)[..., 0], without


def require_own_data(problem: Problem, posterior: Posterior, moments: Moments, call: str) -> None:
    if not problem.prior.reduced(moments).agrees_with(posterior.moments):
        raise ValueError(
            "these are not the fit's rows, or its arrays have been edited; give all its rows:"
            f" {call}"
        )


@quiet
def leave_one_out(problem: Problem, posterior: Posterior, data: Data) -> Array:
    """(*batch, n). It is NaN for a row whose count is below 1."""
    dependence, rows = problem.dependence, data.rows
    moments = dependence.summarise(data).moments_at(dependence.known_rho)
    require_own_data(problem, posterior, moments, "fit.loo(X, Y)")
    is_independent = dependence.is_independent
    left_out, weights, without = (
        _of_independent(rows) if is_independent else _of_correlated(problem, data)
    )
    density, share_kept = posterior.leave_one_out(left_out, weights)
    doubtful = ~(share_kept > LEAST_SHARE_KEPT) & (rows.counts is None or rows.counts >= 1)
    for row in np.flatnonzero(doubtful.any(tuple(range(doubtful.ndim - 1)))).tolist():
        rest = problem.posterior(without(row))
        if not rest.proper.all():
            raise ValueError(
                f"row {row}{at_batch_index(np.argwhere(~rest.proper)[0])} cannot be left out:"
                f" without it, {rest.reason(~rest.proper)}"
            )
        own = Lines.split(left_out.joined()[..., row, None, :], problem.prior.q)
        variance = 1 / np.broadcast_to(weights, density.shape)[..., row, None]
        density[..., row] = rest.predictive(own, variance, True).logpdf(np.zeros(problem.prior.p))[
            ..., 0
        ]
    return density if rows.counts is None else np.where(rows.counts >= 1, density, np.nan)
