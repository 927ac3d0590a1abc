"""Independent draws where the posterior is exact given ρ, whose marginal comes by quadrature."""

from __future__ import annotations

import math

import numpy as np

from conjugant._typing import Array, Shape
from conjugant.dependence.base import Statistics
from conjugant.distributions.tabulated import Tabulated
from conjugant.inference.blockwise import by_blocks_of_draws
from conjugant.inference.plan import Problem


def sample_with_rho(
    problem: Problem,
    statistics: Statistics,
    size: tuple[int, int],
    batch: Shape,
    rng: np.random.Generator,
) -> tuple[dict[str, Array], Array]:
    """Draws (chain, draw, *batch, ...) of the unknown parameters, and the log-evidence."""
    prior = problem.rho_prior
    assert prior is not None
    each = (1 + problem.prior.q + problem.prior.p) ** 2  # every value of ρ has its own moments

    def log_density(rho: Array) -> Array:
        given = problem.posterior(statistics.moments_at(rho))
        return np.asarray(prior.logpdf(rho) + given.log_evidence())

    marginal, log_evidence = Tabulated.of(
        log_density, prior.low, prior.high, batch, False, 2**16 // each
    )
    inset = 1e-15 * (prior.high - prior.low)  # the very ends of the range are singular matrices
    rho = np.clip(marginal.sample(size, rng=rng), prior.low + inset, prior.high - inset)

    def given_rho(block: slice) -> dict[str, Array]:
        return problem.posterior(statistics.moments_at(rho[:, block])).sample((), rng)

    values = by_blocks_of_draws(given_rho, size[1], size[0] * math.prod(batch) * each)
    return values | {"rho": rho}, log_evidence[()]
