"""The Normal model of matrices."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import as_real, as_shape, whole_number
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Seed, Shape, Size
from conjugant.covariance import positive_definite, wrap
from conjugant.distributions.base import Distribution, Parameter, Parametrised
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.models import moments as mo
from conjugant.models.beliefs import matrix_belief
from conjugant.models.fit import MOST_VALUES_PICKLED
from conjugant.models.gibbs import MOST_SWEEPS
from conjugant.models.matrix_results import (
    AXES,
    NAMES,
    MatrixDraws,
    MatrixFit,
    observations,
    unit_determinant,
)
from conjugant.models.terms import KNOWN, PROPER, VAGUE
from conjugant.results.diagnostics import find_problems, warn
from conjugant.results.result import Estimate
from conjugant.results.schedule import Schedule


class MatrixNormalModel(Parametrised):
    """X[0], ..., X[N - 1] are independent draws from MatrixNormal(mean, row_cov, col_cov).

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague). The
    likelihood cannot tell (c · row_cov, col_cov / c) apart: with both vague, |row_cov| is fixed at
    1.

    Parameters
    ----------
    mean : array_like, MatrixNormal or MultivariateNormal, optional
    row_cov, col_cov : matrix or InverseWishart, optional
    """

    __slots__ = ()
    mean = Parameter()
    row_cov = Parameter()
    col_cov = Parameter()

    def __init__(self, mean: Any = None, row_cov: Any = None, col_cov: Any = None) -> None:
        self._parameters = {"mean": matrix_belief(mean, "mean")}
        for name, value in [("row_cov", row_cov), ("col_cov", col_cov)]:
            if isinstance(value, Parametrised) and not isinstance(value, InverseWishart):
                raise TypeError(
                    f"the prior of {name} must be an InverseWishart, but is a"
                    f" {type(value).__name__}"
                )
            is_kept = (
                value is None
                or isinstance(value, InverseWishart)
                or getattr(value, "size", 0) is None
            )
            self._parameters[name] = value if is_kept else positive_definite(value, name)[0]

    def _beliefs(self, n: int, p: int) -> tuple[Any, Any, Any]:
        """The mean and the two sides, checked against n × p. A known side is its factor."""
        beliefs = [self._parameters["mean"]]
        for name, size in [("row_cov", n), ("col_cov", p)]:
            value = self._parameters[name]
            beliefs.append(
                value
                if value is None or isinstance(value, InverseWishart)
                else positive_definite(value, name, size)[1]
            )
        for name, belief, needed in zip(NAMES, beliefs, [(n, p), (n, n), (p, p)], strict=True):
            if isinstance(belief, Distribution):
                shape = belief.batch_shape + belief.event_shape
            else:
                shape = wrap(belief).shape if isinstance(belief, Factor) else np.shape(belief)
            if belief is not None and shape != (
                (n * p,) if isinstance(belief, MultivariateNormal) else needed
            ):
                raise ValueError(
                    f"{name} has shape {shape}, but matrices of shape {(n, p)} need {needed}"
                )
        return beliefs[0], beliefs[1], beliefs[2]

    def _is_known(self, name: str) -> bool:
        return self._parameters[name] is not None and not isinstance(
            self._parameters[name], Parametrised
        )

    @property
    def _has_closed_form(self) -> bool:
        sides = self._is_known("row_cov") + self._is_known("col_cov")
        return sides == 2 or (sides == 1 and not isinstance(self._parameters["mean"], Parametrised))

    def _require_closed_form(self, instead: str) -> None:
        if not self._has_closed_form:
            raise ValueError(
                "a closed form needs both covariances known, or one known and no prior on mean;"
                f" use {instead}"
            )

    def _known(self, n: int, p: int) -> dict[str, Array]:
        beliefs = zip(NAMES, self._beliefs(n, p), strict=True)
        return {
            name: _factors.matrix(b) if isinstance(b, Factor) else b
            for name, b in beliefs
            if self._is_known(name)
        }

    def update(self, X: ArrayLike) -> MatrixFit:
        """The exact posterior, for X of shape (N, n, p)."""
        self._require_closed_form("`sample` or `find_map`")
        x = observations(X)
        return MatrixFit(self, x.shape[1:]).update(x)

    def update_from_summary(self, *, n: int, mean: ArrayLike, scatter: ArrayLike) -> MatrixFit:
        """The posterior from the count, the mean, and the scatter of the row-major entries."""
        self._require_closed_form("the matrices, with `sample`")
        average = observations(as_real(mean, "mean")[None])[0]
        root = mo.lower(mo.from_summary(n, average.ravel(), as_real(scatter, "scatter")))[1:, 1:]
        fit = MatrixFit(self, average.shape)
        return fit._with(fit._fit(n, average, root.T.reshape(-1, *average.shape)))

    def _chain(self, x: Array, init: Mapping[str, Any]) -> SimpleNamespace:
        """The core's `MatrixProblem` (cpp/conjugant/models/matrix_chain.hpp)."""
        count, n, p = x.shape
        mean, rows, cols = self._beliefs(n, p)
        if count == 0 or (count == 1 and not self._is_known("mean") and None in (rows, cols)):
            raise ValueError(f"the posterior is improper or empty: {count} matrices are too few")
        require_memory(8.0 * (n * n + p * p))
        average = x.mean(0)
        deviations = x - average
        if count > n * p:  # fewer matrices with the same scatter
            deviations = _core.lower_root(deviations.reshape(count, -1).T).T.reshape(-1, n, p)
        residuals = x - mean if self._is_known("mean") else x - average
        free = count - (not self._is_known("mean"))
        if (
            rows is None
            and cols is None
            and free * n * p < n * n + p * p - np.gcd(n, p) ** 2 + (min(n, p) > 1)
        ):
            raise ValueError(
                f"the posterior is improper: {count} matrices cannot determine both covariances;"
                " give them proper priors"
            )
        sides = []
        for name, side, axis in [("row_cov", rows, 2), ("col_cov", cols, 1)]:
            spread = np.square(residuals).mean((0, axis)) / (
                np.square(residuals).mean() ** 0.5 or 1.0
            )
            stacked = np.moveaxis(residuals, 3 - axis, 0).reshape(len(spread), -1)
            if side is None and np.any(
                _core.lower_root(stacked).diagonal() <= 1e-13 * abs(stacked).sum(1)
            ):
                raise ValueError(
                    f"the posterior is improper: the data do not determine {name};"
                    " give it a proper prior"
                )
            start: Any = side.mode() if isinstance(side, InverseWishart) else np.diag(spread)
            start = (
                _factors.matrix(side)
                if isinstance(side, Factor)
                else positive_definite(init.get(name, start), "init")[0]
            )
            if start.shape != (len(spread),) * 2:
                raise ValueError(
                    f"init has a {name} of shape {start.shape}, but needs {(len(spread),) * 2}"
                )
            is_proper = isinstance(side, InverseWishart)
            kind = PROPER if is_proper else VAGUE if side is None else KNOWN
            scale = _factors.matrix(side._scale) if is_proper else np.zeros(start.shape)
            sides.append(
                SimpleNamespace(
                    prior=kind,
                    df=side.df if is_proper else 0.0,
                    scale=scale,
                    start=np.asarray(start),
                )
            )
        none = np.empty((0, 0))
        problem = SimpleNamespace(
            count=count,
            average=average,
            deviations=deviations,
            rows=sides[0],
            cols=sides[1],
            row_root=none,
            col_root=none,
            precision=none,
        )
        if isinstance(mean, MatrixNormal):
            problem.mean_prior, problem.prior_mean = 2, mean._loc
            problem.row_root = _factors.lower(mean._rows)
            problem.col_root = _factors.lower(mean._cols)
        elif isinstance(mean, MultivariateNormal):
            whitener = _factors.whitener(mean._rows)
            problem.mean_prior = 3
            problem.prior_mean = mean._loc.reshape(n, p)
            problem.precision = whitener.T @ whitener
        else:
            problem.mean_prior, problem.prior_mean = (1, average) if mean is None else (0, mean)
        return problem

    def sample(
        self,
        X: ArrayLike,
        *,
        draws: int = 1000,
        chains: int = 4,
        warmup: int = 250,
        thin: int = 1,
        init: Mapping[str, Any] | Estimate | None = None,
        progress: bool | None = None,
        rng: Seed = None,
    ) -> MatrixDraws:
        """Posterior draws. The arguments are those of `Regression.sample`."""
        x, schedule = observations(X), Schedule(draws, chains, warmup, thin, progress, rng)
        size, known, problems = (schedule.chains, schedule.draws), self._known(*x.shape[1:]), []
        if self._has_closed_form:
            values = self.update(x).sample(size, rng=schedule.rng)
        else:
            problem = self._chain(x, dict(init.items()) if init else {})
            spreads = np.ones(chains) if init else np.exp(schedule.rng.normal(size=chains))
            with schedule:
                results = _core.run_matrix_normal(problem, spreads, schedule, False)
            values = {name: v for name, v in zip(NAMES, results, strict=False) if name not in known}
            problems = find_problems(
                unit_determinant(values) if {"row_cov", "col_cov"} <= set(values) else values, AXES
            )
        values = {
            name: values[name]
            if name in values
            else np.broadcast_to(known[name], size + known[name].shape)
            for name in NAMES
        }
        result: MatrixDraws = MatrixDraws._from_state(
            {
                "values": values,
                "axes": AXES,
                "matrices": x.copy() if x.size <= MOST_VALUES_PICKLED else None,
                "problems": problems,
                "notes": ["The draws are independent."] * self._has_closed_form,
            }
        )
        result._warn()
        return result

    def find_map(self, X: ArrayLike) -> Estimate:
        """The joint posterior mode."""
        x = observations(X)
        if self._has_closed_form:
            fit = self.update(x)
            return Estimate(
                self._known(*x.shape[1:]) | fit._present(fit._inner._posterior.mode()),
                AXES,
                "found exactly",
            )
        problem, schedule = self._chain(x, {}), Schedule.for_modes(1, MOST_SWEEPS)
        # A prior that conflicts with the data makes two peaks: start with a small and a large
        # spread.
        climbs = [
            _core.run_matrix_normal(problem, np.array([spread]), schedule, True)
            for spread in (1e-4, 1e8)
        ]
        *results, trace = max(
            climbs, key=lambda climb: float(np.nan_to_num(climb[3][-1], nan=-np.inf))
        )
        if np.isnan(trace[-1]):
            warn(
                f"find_map has not converged in {MOST_SWEEPS} sweeps; the posterior may have no"
                " mode. Use `sample`."
            )
        values = {name: value[0, 0] for name, value in zip(NAMES, results, strict=True)}
        return Estimate(
            values | self._known(*x.shape[1:]), AXES, "by iterated conditional modes", trace
        )

    def _shape(self) -> Shape:
        if any(value is None for value in self._parameters.values()):
            raise ValueError(
                "this needs a value or a proper prior for each of mean, row_cov and col_cov"
            )
        mean, *sides = self._parameters.values()
        if not isinstance(mean, MultivariateNormal):
            return tuple(mean.event_shape if isinstance(mean, MatrixNormal) else mean.shape[-2:])
        return tuple(
            (side.event_shape if isinstance(side, InverseWishart) else side.shape)[-1]
            for side in sides
        )

    def predictive(self) -> Any:
        """The prior predictive distribution of one matrix."""
        self._require_closed_form("`simulate`")
        return MatrixFit(self, self._shape()).predictive()

    def simulate(self, n: int, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        """Parameters drawn from the prior, and under "data" n matrices for each draw."""
        shape, size, rng = self._shape(), as_shape(size), np.random.default_rng(rng)
        values = {
            name: np.broadcast_to(v, size + v.shape).copy()
            for name, v in self._known(*shape).items()
        }
        values |= {
            name: self._parameters[name].sample(size, rng=rng)
            for name in NAMES
            if name not in values
        }
        values["mean"] = values["mean"].reshape(size + shape)
        data = MatrixNormal(**values).sample(whole_number(n, "n"), rng=rng)
        return values | {"data": np.moveaxis(data, 0, -3)}
