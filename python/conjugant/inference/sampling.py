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
from conjugant.engine.beliefs import Vague
from conjugant.inference import matrix_defaults
from conjugant.inference.climbs import Mode
from conjugant.inference.gibbs import RegressionChains
from conjugant.inference.matrix_gibbs import MatrixChains
from conjugant.inference.matrix_posterior import posterior_of
from conjugant.inference.missing import impute
from conjugant.inference.peaks import RegressionClimbs
from conjugant.inference.plan import Method, Problem, plan
from conjugant.inference.quadrature import sample_with_rho
from conjugant.inference.schedule import Schedule
from conjugant.inference.tally import Tally


class Sampled(NamedTuple):
    values: dict[str, Array]  # of the unknown parameters and the missing values
    batch: Shape
    tally: Tally | None
    are_independent: bool = False
    log_evidence: Array | None = None
    ties: Array | None = None  # as in `Imputed`
    is_shrunk: bool = False  # by the default prior of the covariance


def _independent(problem: Problem, tally: Tally, schedule: Schedule) -> Sampled:
    """An unknown ρ is drawn from its marginal, found by quadrature."""
    statistics, prior, rng = tally.statistics, problem.rho_prior, schedule.rng
    size, has_evidence = (schedule.chains, schedule.draws), problem.prior.is_proper
    typical = posterior_of(problem, statistics)
    typical.require_proper()
    batch = typical.batch_shape
    if prior is None:
        values = typical.sample(size, rng)
        evidence = typical.log_evidence() if has_evidence else None
        return Sampled(values, batch, tally, True, evidence, is_shrunk=typical.vague is not None)
    values, log_evidence = sample_with_rho(problem, statistics, size, batch, rng)
    return Sampled(values, batch, tally, True, log_evidence if has_evidence else None)


def sample(problem: Problem, data: Data, schedule: Schedule, init: Mapping[str, Array]) -> Sampled:
    has_missing = bool(np.isnan(data.rows.counted_only(data.rows.y)).any())
    is_gibbs = plan(problem.spec, has_missing) is Method.gibbs
    if is_gibbs and isinstance(problem.dependence, MatrixRows):
        chosen = matrix_defaults.settled(problem, data.rows.y)
        matrices = MatrixChains(chosen, data.rows.y, init, may_miss=True)
        values, is_shrunk = matrices.sample(schedule, bool(init)), chosen is not problem
        values = matrix_defaults.with_unit_rows(problem, values) if is_shrunk else values
        return Sampled(values, matrices.batch, None, is_shrunk=is_shrunk)
    if has_missing:
        values, statistics, ties, is_shrunk = impute(problem, data, schedule, init)
        return Sampled(
            values, data.rows.batch_shape, Tally(statistics), ties=ties, is_shrunk=is_shrunk
        )
    tally = Tally.of(problem.dependence, data)
    if not is_gibbs and problem.rho_prior is None:
        return _independent(problem, tally, schedule)
    settled = problem.settled(tally.statistics)
    if is_gibbs:
        chains = RegressionChains(settled, tally.statistics)
        run = Sampled(chains.sample(schedule, init), chains.batch, tally)
    else:
        run = _independent(settled, tally, schedule)
    return run if settled is problem else run._replace(is_shrunk=True, log_evidence=None)


def find_mode(problem: Problem, data: Data) -> tuple[Mode, Array | None]:
    """With the groups of `by`, if any."""
    climbs = plan(problem.spec) is Method.gibbs or problem.rho_prior is not None
    if climbs and isinstance(problem.dependence, MatrixRows):
        chosen = matrix_defaults.settled(problem, data.rows.y)
        values, trace = MatrixChains(chosen, data.rows.y, {}, may_miss=False).find_mode()
        return Mode(matrix_defaults.with_unit_rows(problem, values), trace), None
    statistics, groups, _ = Tally.of(problem.dependence, data)
    if climbs:
        return RegressionClimbs(problem.settled(statistics), statistics).find_mode(), groups
    posterior = posterior_of(problem, statistics)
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
