"""The log-likelihood of each observation under each draw."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array
from conjugant.data.rows import Data
from conjugant.dependence.base import weights_at
from conjugant.distributions.base import LOG_TWO_PI
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.inference.plan import Problem


def of_rows(problem: Problem, data: Data, values: Mapping[str, Array]) -> Array:
    """(chain, draw, n): the density of each row's observed responses, given all the other rows.

    With the rows' precision Q and the residuals E, row i is (Q E)ᵢ / Qᵢᵢ away from its conditional
    mean, and has the covariance Σ / Qᵢᵢ.
    """
    rows, leading = data.rows, values["cov"].shape[:2]
    (n, p), is_missing = rows.y.shape, np.isnan(rows.y)
    require_memory(5.0 * n * p * np.prod(leading))
    z = rows._replace(y=np.where(is_missing, 0.0, rows.y)).lines()
    residuals = problem.prior.residual(z, values["coef"])
    if "missing" in values:
        residuals[..., is_missing] += values["missing"]
    rho = problem.rho_in(values)
    precision = problem.dependence.precision(n, data.groups).weighted(rows.weights)
    diagonal = np.moveaxis(np.broadcast_to(precision.diagonal(rho), (*leading, n)), -1, 0)[
        ..., None
    ]
    by_row, weights = (
        np.moveaxis(residuals, -2, 0).reshape(n, -1),
        weights_at(precision.table, rho)[0],
    )
    pulls = np.zeros((n, *leading, p))
    for piece, multiplier, d in precision.terms:
        pulls += multiplier * weights[..., piece, None] * (d.T @ (d @ by_row)).reshape(pulls.shape)

    result, noise = np.zeros((n, *leading)), MultivariateNormal(np.zeros(p), values["cov"])
    patterns, pattern_of = np.unique(~is_missing, axis=0, return_inverse=True)
    for number, observed in enumerate(patterns):
        if observed.any():
            chosen = pattern_of.ravel() == number
            scaled = pulls[chosen][..., observed] / np.sqrt(diagonal[chosen])
            result[chosen] = noise.marginal(observed).logpdf(scaled)
            result[chosen] += observed.sum() / 2 * np.log(diagonal[chosen, ..., 0])
    return np.asarray(np.moveaxis(result, 0, -1) * (1 if rows.counts is None else rows.counts))


def of_matrices(x: Array, mean: Array, row_cov: Array, col_cov: Array) -> Array:
    """(chain, draw, N): the density of each matrix's observed entries.

    With the missing ones at their mean, the log-density has the gradient g and the curvature P in
    them. Integrating them out adds (g'P⁻¹g - log|P| + m log 2π)/2.
    """
    d, is_missing = MatrixNormal(mean, row_cov, col_cov), np.isnan(x)
    result = np.moveaxis(d.logpdf(x[:, None, None]), 0, -1)
    if is_missing.any():
        rows, cols = np.linalg.inv(row_cov), np.linalg.inv(col_cov)
    for item in np.flatnonzero(is_missing.any((1, 2))):
        filled, (i, j) = np.where(is_missing[item], mean, x[item]), np.nonzero(is_missing[item])
        require_memory(3.0 * result[..., 0].size * len(i) ** 2)
        gradient = (rows @ (filled - mean) @ cols)[..., i, j, None]
        curvature = rows[..., i[:, None], i] * cols[..., j[:, None], j]
        gain = (gradient.mT @ np.linalg.solve(curvature, gradient))[..., 0, 0]
        volume = len(i) * LOG_TWO_PI - np.linalg.slogdet(curvature)[1]
        result[..., item] = d.logpdf(filled) + (gain + volume) / 2
    return result
