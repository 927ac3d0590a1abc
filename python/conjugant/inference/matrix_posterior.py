"""The posteriors of matrices whose mean is known or flat, which keep the form of Φ."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index
from conjugant._core import Factor
from conjugant._typing import Array, Mask
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import Averages, MatrixRows
from conjugant.distributions.elliptical import Elliptical
from conjugant.engine.beliefs import VAGUE, Vague
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Parameters, Posterior
from conjugant.engine.prior import Prior
from conjugant.engine.shrinkage import with_shrinkage
from conjugant.inference.plan import Problem


def without_mean(prior: Prior) -> Prior:
    """For the deviations from a mean."""
    return Prior(VAGUE, prior.cov, False, 0, prior.p)


class AboutMean(Conjugate):
    """Given Σ, a new matrix is MatrixNormal(mean, Φ (1 + 1/N), Σ). A known mean has N = ∞."""

    def __init__(
        self, problem: Problem, moments: Moments, mean: Array, rows: Factor, count: Array | float
    ) -> None:
        super().__init__(problem.prior, moments, problem.wording)
        self._mean, self._rows, self._count = mean, rows, count

    @property
    def _loc(self) -> Array:
        return np.broadcast_to(self._mean, self.batch_shape + self._mean.shape[-2:])

    def new_matrix(self) -> Elliptical:
        return self._matrix(self._loc, _factors.scaled(self._rows, 1 + 1 / self._count))


class AboutAverage(AboutMean):
    """Under a flat prior, M | Σ ~ MatrixNormal(the average, Φ/N, Σ).

    Σ and the evidence are those of N - 1 matrices of known mean, with n log N added to log|Φ|.
    """

    def __init__(self, problem: Problem, averages: Averages) -> None:
        rows, average, count = averages.rows.factor, averages.average, averages.matrices[..., 0, 0]
        n = average.shape[-2]
        zeros = np.zeros(np.broadcast(average[..., 0, 0], rows.log_det).shape)  # of the batch
        moments = averages.within.with_totals(count * n, zeros)
        self._is_empty = count <= 0
        count = count + self._is_empty
        if count.ndim and count.size and (count == count.flat[0]).all():
            count = count.flat[0]  # so that the batch shares Φ/N
        super().__init__(problem, moments, average, rows, count)
        log_det = (count - 1) * rows.log_det + n * np.log(count)
        self._of_deviations = Conjugate(
            without_mean(self.prior), moments.with_totals((count - 1) * n, log_det), self.wording
        )

    @property
    def parameters(self) -> Parameters:
        if self._parameters is None:
            fault, _, _, scale, evidence = self._of_deviations.parameters
            self._parameters = Parameters(
                np.where(self._is_empty, 0, np.where(fault < 0, fault, fault + self.k)),
                self._loc,
                _factors.scaled(self._rows, 1 / self._count),
                scale,
                np.where(self._is_empty, np.nan, evidence),
            )
        return self._parameters

    def reason(self, improper: Mask) -> str:
        if (empty := improper & self._is_empty).any():
            where = at_batch_index(np.argwhere(empty)[0])
            return f"the posterior{where} is improper: a vague mean needs at least one matrix"
        return self._of_deviations.reason(improper)

    def log_evidence(self) -> Array:
        return self.parameters.log_evidence.copy()


def posterior_of(problem: Problem, statistics: Statistics) -> Posterior:
    """Of any model, at the typical ρ. That of matrices avoids their regression where it can."""
    rows = problem.dependence
    about: AboutMean
    if isinstance(statistics, Averages) and isinstance(problem.prior.coef, Vague):
        about = AboutAverage(problem, statistics)
    elif isinstance(rows, MatrixRows) and rows.mean is not None:
        about = AboutMean(problem, statistics.moments_at(None), rows.mean, rows.factor, np.inf)
    else:
        return problem.posterior(statistics.moments_at(problem.typical_rho))
    return with_shrinkage(about) if problem.may_shrink else about
