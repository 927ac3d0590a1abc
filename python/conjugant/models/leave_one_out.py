"""Exact leave-one-out densities.

With Q = Φ⁻¹, leaving out row i takes Qᵢᵢ z z' from the cross-products, where z = (Q Z)ᵢ / Qᵢᵢ is
the row less what the others predict of it. For independent rows, z is the row and Qᵢᵢ its weight.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index
from conjugant._core import Factor
from conjugant._typing import Array
from conjugant.distributions.base import quiet
from conjugant.models import moments as mo
from conjugant.models.dependence import precision_diagonal, weights_at
from conjugant.models.exact import Posterior
from conjugant.models.rows import Lines, Rows

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel

LEAST_SHARE_KEPT = 1e-4  # below it, a row dominates so much that the fit is made anew without it


def _precision_diagonal(model: LinearModel, data: Any, labels: Any) -> Array:
    if model._known_rows is not None:
        return _factors.precisions(model._known_rows)
    return precision_diagonal(data.terms(labels), weights_at(data.pieces()[1], model._rho)[0])


def _correlated_without(z: Array, row_cov: Factor, row: int) -> Array:
    """Pseudo-rows of the others: whitened, less their projection on the whitened unit vector."""
    z, unit = z.copy(), np.zeros((z.shape[-2], 1))
    z[..., row, :], unit[row] = 0, 1
    white, direction = row_cov.whiten(z), row_cov.whiten(unit)
    return np.asarray(white - direction @ (direction.mT @ white) / (direction.mT @ direction)).mT


@quiet
def leave_one_out(model: LinearModel, posterior: Posterior, rows: Rows, labels: Any) -> Array:
    terms, n, data = posterior.terms, rows.y.shape[-2], model._summarise(rows, labels)
    if not mo.agree(terms.reduced(data.moments_at(model._rho)), posterior.moments):
        raise ValueError(
            "these are not the fit's rows, or its arrays have been edited; give all its rows:"
            " fit.loo(X, Y)"
        )
    counts = np.ones(1) if rows.counts is None else rows.counts
    row_cov = model._known_rows
    weights = np.ones(1) if rows.weights is None else rows.weights
    left_out = Lines(1.0, rows.x, rows.y)
    if row_cov is not None or model._structure is not None:
        z = left_out.joined()
        link = model._no_data(terms).link(model._rho, n, labels)
        row_cov = row_cov or link.noise
        weights = _precision_diagonal(model, data, labels)
        back = np.argsort(link.order)
        origin = mo.with_constant(np.median(z[..., :: 1 + n // 1000, 1:], axis=-2), 0.0)
        ordered = z[..., link.order, :] - origin[..., None, :]
        z = _factors.solve(row_cov, ordered)[..., back, :] / weights[..., None]
        left_out = Lines.split(z + z[..., :1] * origin[..., None, :], terms.q)
    density, share_kept = posterior.leave_one_out(left_out, weights)
    doubtful = ~(share_kept > LEAST_SHARE_KEPT) & (counts >= 1)
    for row in np.flatnonzero(doubtful.any(tuple(range(doubtful.ndim - 1)))):
        if row_cov is None:
            others = mo.absorb(rows._replace(counts=np.maximum(counts - (np.arange(n) == row), 0)))
        else:
            others = mo.from_pseudo_rows(
                _correlated_without(ordered, row_cov, back[row]), origin, n - 1, 0.0
            )
        rest = model._posterior(terms, others)
        if not rest.proper.all():
            item = np.argwhere(~rest.proper)[0]
            raise ValueError(
                f"row {row}{at_batch_index(item)} cannot be left out: without it,"
                f" {rest.reason(~rest.proper)}"
            )
        own = Lines.split(left_out.joined()[..., row, None, :], terms.q)
        predicted = rest.predictive(
            own, 1 / np.broadcast_to(weights, density.shape)[..., row, None]
        )
        density[..., row] = predicted.logpdf(np.zeros(terms.p))[..., 0]
    return density if rows.counts is None else np.where(counts >= 1, density, np.nan)
