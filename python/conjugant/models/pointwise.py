"""The log-likelihood of each row under each draw."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.models import moments as mo
from conjugant.models.dependence import Term, precision_diagonal
from conjugant.models.rows import Rows
from conjugant.models.terms import Terms


def log_likelihoods(
    terms: Terms, rows: Rows, values: Mapping[str, Array], operator: list[Term], weights: Array
) -> Array:
    """(chain, draw, n): the density of each row's observed responses, given all the other rows.

    With the rows' precision Q = Σ weights[piece] · multiplier · D'D and the residuals E, row i is
    (Q E)ᵢ / Qᵢᵢ away from its conditional mean, and has the covariance Σ / Qᵢᵢ.
    """
    (n, p), leading, is_missing = rows.y.shape, values["cov"].shape[:2], np.isnan(rows.y)
    require_memory(5.0 * n * p * np.prod(leading))
    z = mo.with_constant(rows._replace(y=np.where(is_missing, 0.0, rows.y)).joined(), 1.0)
    residuals = terms.residual(z, values["coef"])
    if "missing" in values:
        residuals[..., is_missing] += values["missing"]
    by_row = np.moveaxis(residuals, -2, 0).reshape(n, -1)
    pulls = np.zeros((n, *leading, p))
    diagonal = np.moveaxis(
        np.broadcast_to(precision_diagonal(operator, weights), (*leading, n)), -1, 0
    )[..., None]
    for piece, multiplier, d in operator:
        weight = multiplier * weights[..., piece, None]
        pulls += weight * (d.T @ (d @ by_row)).reshape(pulls.shape)

    result, noise = np.zeros((n, *leading)), MultivariateNormal(np.zeros(p), values["cov"])
    patterns, pattern_of = np.unique(~is_missing, axis=0, return_inverse=True)
    for number, observed in enumerate(patterns):
        if observed.any():
            chosen = pattern_of.ravel() == number
            scaled = pulls[chosen][..., observed] / np.sqrt(diagonal[chosen])
            result[chosen] = noise.marginal(observed).logpdf(scaled)
            result[chosen] += observed.sum() / 2 * np.log(diagonal[chosen, ..., 0])
    return np.asarray(np.moveaxis(result, 0, -1) * (1 if rows.counts is None else rows.counts))
