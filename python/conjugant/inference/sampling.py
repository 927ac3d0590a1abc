"""Draws and modes, by the method that `plan` picks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugant._typing import Array, Shape
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics
from conjugant.dependence.intraclass import Groups
from conjugant.dependence.matrices import MatrixRows
from conjugant.distributions.tabulated import Tabulated
from conjugant.engine.beliefs import Vague
from conjugant.inference.climbs import Mode
from conjugant.inference.gibbs import RegressionChains
from conjugant.inference.matrix_gibbs import MatrixChains
from conjugant.inference.missing import impute
from conjugant.inference.plan import Method, Problem, plan
from conjugant.inference.schedule import Schedule
from conjugant.inference.tally import Tally


class Sampled(NamedTuple):
    values: dict[str, Array]  # of the unknown parameters and the missing values
    batch: Shape
    tally: Tally | None
    are_independent: bool = False
    log_evidence: Array | None = None
    ties: Array | None = None  # as in `Imputed`


def _independent(problem: Problem, tally: Tally, schedule: Schedule) -> Sampled:
    """An unknown ρ is drawn from its marginal, found by quadrature."""
    statistics, prior, rng = tally.statistics, problem.rho_prior, schedule.rng
    size, has_evidence = (schedule.chains, schedule.draws), problem.prior.is_proper
    typical = problem.posterior(statistics.moments_at(problem.typical_rho))
    typical.require_proper()
    batch = typical.batch_shape
    if prior is None:
        values = typical.sample(size, rng)
        return Sampled(values, batch, tally, True, typical.log_evidence() if has_evidence else None)

    def log_density(rho: Array) -> Array:
        given = problem.posterior(statistics.moments_at(rho))
        return np.asarray(prior.logpdf(rho) + given.log_evidence())

    at_once = 2**16 // typical.moments.width**2  # each point has its own moments
    marginal, log_evidence = Tabulated.of(log_density, prior.low, prior.high, batch, False, at_once)
    inset = 1e-15 * (prior.high - prior.low)  # the very ends of the range are singular matrices
    rho = np.clip(marginal.sample(size, rng=rng), prior.low + inset, prior.high - inset)
    values = problem.posterior(statistics.moments_at(rho)).sample((), rng) | {"rho": rho}
    return Sampled(values, batch, tally, True, log_evidence[()] if has_evidence else None)


def sample(problem: Problem, data: Data, schedule: Schedule, init: Mapping[str, Array]) -> Sampled:
    has_missing = bool(np.isnan(data.rows.y).any())
    if plan(problem.spec, has_missing) is not Method.gibbs:
        return _independent(problem, Tally.of(problem.dependence, data), schedule)
    if isinstance(problem.dependence, MatrixRows):
        matrices = MatrixChains(problem, data.rows.y, init, may_miss=True)
        return Sampled(matrices.sample(schedule, bool(init)), matrices.batch, None)
    if has_missing:
        values, statistics, ties = impute(problem, data, schedule, init)
        return Sampled(values, data.rows.batch_shape, Tally(statistics), ties=ties)
    tally = Tally.of(problem.dependence, data)
    chains = RegressionChains(problem, tally.statistics)
    return Sampled(chains.sample(schedule, init), chains.batch, tally)


def find_mode(problem: Problem, data: Data) -> tuple[Mode, Array | None]:
    """With the groups of `by`, if any."""
    climbs = plan(problem.spec) is Method.gibbs or problem.rho_prior is not None
    if climbs and isinstance(problem.dependence, MatrixRows):
        return MatrixChains(problem, data.rows.y, {}, may_miss=False).find_mode(), None
    statistics, groups, _ = Tally.of(problem.dependence, data)
    if climbs:
        return RegressionChains(problem, statistics).find_mode(), groups
    posterior = problem.posterior(statistics.moments_at(problem.dependence.known_rho))
    return Mode(posterior.mode(problem.spec.of_precision)), groups


def notes_on_rho(problem: Problem, statistics: Statistics) -> list[str]:
    """Where the data cannot speak of it."""
    prior = problem.prior
    if problem.rho_prior is None or not isinstance(statistics, Groups):
        return []
    if statistics.sizes.max(initial=1) == 1:
        return ["No group has two rows, so the data carry no information on rho."]
    if len(statistics.sizes) == 1 and prior.free_intercept and prior.flat_rows:
        source = "is its prior" if isinstance(prior.cov, Vague) else "comes from the other priors"
        return [
            "One group with a vague intercept carries no information on rho:"
            f" its posterior {source}."
        ]
    return []
