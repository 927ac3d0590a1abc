"""The log-likelihood of each observation under each draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from conjugant._memory import require_memory
from conjugant._typing import Array, Mask, Positions
from conjugant.data.rows import Data
from conjugant.dependence.base import Precision, Rho, weights_at
from conjugant.distributions.base import LOG_TWO_PI
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.inference.blockwise import by_blocks_of_draws
from conjugant.inference.plan import Problem


def _patterns(is_observed: Mask) -> list[tuple[Mask, Positions]]:
    """Each set of responses that some rows have, if it is not empty, with those rows."""
    order = np.lexsort(is_observed.T)
    ordered = is_observed[order]
    sets = np.split(order, 1 + np.flatnonzero((ordered[1:] != ordered[:-1]).any(1)))
    return [(is_observed[rows[0]], rows) for rows in sets if is_observed[rows[:1]].any()]


def _pulls(precision: Precision, rho: Rho, residuals: Array) -> tuple[Array, Array]:
    """Q E and the diagonal of Q, with the rows first: (n, chain, draw, p) and (n, chain, draw)."""
    *leading, n, p = residuals.shape
    by_row, weights = (
        np.moveaxis(residuals, -2, 0).reshape(n, -1),
        weights_at(precision.table, rho)[0],
    )
    pulls = np.zeros((n, *leading, p))
    for piece, multiplier, d in precision.terms:
        pulls += multiplier * weights[..., piece, None] * (d.T @ (d @ by_row)).reshape(pulls.shape)
    return pulls, np.moveaxis(np.broadcast_to(precision.diagonal(rho), (*leading, n)), -1, 0)


def of_rows(problem: Problem, data: Data, values: Mapping[str, Array]) -> Array:
    """(chain, draw, n): the density of each row's observed responses, given all the other rows.

    With the rows' precision Q and the residuals E, row i is (Q E)ᵢ / Qᵢᵢ away from its conditional
    mean, and has the covariance Σ / Qᵢᵢ.
    """
    rows, (chains, draws) = data.rows, values["cov"].shape[:2]
    (n, p), is_missing = rows.y.shape, np.isnan(rows.y)
    require_memory((1.0 + p / 4) * n * chains * draws)
    z = rows._replace(y=np.where(is_missing, 0.0, rows.y)).lines()
    precision = problem.dependence.precision(n, data.groups).weighted(rows.weights)
    patterns = _patterns(~is_missing)

    def of_block(block: slice) -> dict[str, Array]:
        own = {name: value[:, block] for name, value in values.items()}
        residuals = problem.prior.residual(z, own["coef"])
        if "missing" in own:
            residuals[..., is_missing] += own["missing"]
        pulls, diagonal = _pulls(precision, problem.rho_in(own), residuals)
        result, noise = np.zeros(diagonal.shape), MultivariateNormal(np.zeros(p), own["cov"])
        for observed, chosen in patterns:
            scaled = pulls[chosen][..., observed] / np.sqrt(diagonal[chosen, ..., None])
            log_volume = observed.sum() / 2 * np.log(diagonal[chosen])
            result[chosen] = noise.marginal(observed).logpdf(scaled) + log_volume
        return {"rows": np.moveaxis(result, 0, -1) * (1 if rows.counts is None else rows.counts)}

    return by_blocks_of_draws(of_block, draws, chains * n * p, least=draws // 32)["rows"]


def of_matrices(x: Array, d: MatrixNormal, precisions: Callable[[], tuple[Array, Array]]) -> Array:
    """(chain, draw, N): the density of each matrix's observed entries.

    With the missing ones at their mean, the log-density has the gradient g and the curvature P in
    them. Integrating them out adds (g'P⁻¹g - log|P| + m log 2π)/2.
    """
    is_missing = np.isnan(x)
    result = np.moveaxis(d.logpdf(x[:, None, None]), 0, -1)
    if is_missing.any():
        mean, (rows, cols) = d.mean(), precisions()
    for item in np.flatnonzero(is_missing.any((1, 2))):
        filled, (i, j) = np.where(is_missing[item], mean, x[item]), np.nonzero(is_missing[item])
        require_memory(3.0 * result[..., 0].size * len(i) ** 2)
        gradient = (rows @ (filled - mean) @ cols)[..., i, j, None]
        curvature = rows[..., i[:, None], i] * cols[..., j[:, None], j]
        gain = (gradient.mT @ np.linalg.solve(curvature, gradient))[..., 0, 0]
        volume = len(i) * LOG_TWO_PI - np.linalg.slogdet(curvature)[1]
        result[..., item] = d.logpdf(filled) + (gain + volume) / 2
    return result
