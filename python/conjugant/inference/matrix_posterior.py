"""The posteriors of matrices whose mean is known or flat, which keep the form of Φ."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import Factor
from conjugant._typing import Array, Mask
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import Averages, MatrixRows
from conjugant.distributions.elliptical import Elliptical
from conjugant.engine.beliefs import KnownCoef, Vague
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Parameters, Posterior
from conjugant.engine.prior import Prior
from conjugant.inference.plan import Problem


class AboutMean(Conjugate):
    """Given Σ, a new matrix is MatrixNormal(mean, rows, Σ)."""

    def __init__(self, problem: Problem, moments: Moments, mean: Array, rows: Factor) -> None:
        super().__init__(problem.prior, moments, problem.wording)
        self._mean, self._rows = mean, rows

    def new_matrix(self) -> Elliptical:
        mean = np.broadcast_to(self._mean, self.batch_shape + self._mean.shape[-2:])
        return self._matrix(mean, self._rows)


class AboutAverage(AboutMean):
    """Under a flat prior, M | Σ ~ MatrixNormal(the average, Φ/N, Σ).

    Σ and the evidence are those of N - 1 matrices of known mean, with n log N added to log|Φ|.
    """

    def __init__(self, problem: Problem, averages: Averages) -> None:
        prior, factor, within = problem.prior, averages.rows.factor, averages.within
        count, (n, p) = averages.matrices[..., 0, 0], averages.average.shape[-2:]
        batch = broadcast_batches(
            X=averages.average.shape[:-2], n=count.shape, row_cov=factor.log_det.shape
        )
        self._is_empty, count = count <= 0, np.where(count > 0, count, 1)
        self._count = count.flat[0] if count.size and (count == count.flat[0]).all() else count
        self._factor = factor
        moments = within.with_totals(np.broadcast_to(averages.count, batch), 0.0)
        rows = _factors.scaled(factor, 1 + 1 / self._count)
        super().__init__(problem, moments, averages.average, rows)
        log_det = (count - 1) * factor.log_det + n * np.log(count)
        self._of_deviations = Conjugate(
            Prior(KnownCoef(np.zeros((1, p))), prior.cov, True, 0, p),
            moments.with_totals((count - 1) * n, log_det),
            problem.wording,
        )

    @property
    def parameters(self) -> Parameters:
        if self._parameters is None:
            fault, _, _, scale, evidence = self._of_deviations.parameters
            self._parameters = Parameters(
                np.where(self._is_empty, 0, np.where(fault < 0, fault, fault + self.k)),
                np.broadcast_to(self._mean, self.batch_shape + self._mean.shape[-2:]),
                _factors.scaled(self._factor, 1 / self._count),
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
    if isinstance(statistics, Averages) and isinstance(problem.prior.coef, Vague):
        return AboutAverage(problem, statistics)
    moments, rows = statistics.moments_at(problem.typical_rho), problem.dependence
    if isinstance(rows, MatrixRows) and rows.mean is not None:
        return AboutMean(problem, moments, rows.mean, rows.factor)
    return problem.posterior(moments)
