"""Sets up the core's chains for matrices (cpp/conjugant/models/matrix_chain.hpp)."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import CovarianceKind, MeanKind
from conjugant._memory import require_memory
from conjugant._typing import Array, Mask, Shape
from conjugant.covariance import positive_definite
from conjugant.dependence.matrices import MatrixRows, require_finite_matrices
from conjugant.engine.beliefs import (
    CoefBelief,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    KroneckerCoef,
    Vague,
)
from conjugant.inference.climbs import MOST_SWEEPS, TRACE_LENGTH, Mode, highest
from conjugant.inference.plan import Problem
from conjugant.inference.schedule import Schedule


def _mean(belief: CoefBelief, average: Array) -> _core.MatrixMean:
    if isinstance(belief, KroneckerCoef):
        rows, cols = _factors.lower(belief.rows), _factors.lower(belief.cols)
        return _core.MatrixMean(
            kind=MeanKind.kronecker, centre=belief.loc, row_root=rows, col_root=cols
        )
    if isinstance(belief, DenseCoef):
        whitener, centre = _factors.whitener(belief.cov), belief.loc.reshape(average.shape)
        return _core.MatrixMean(kind=MeanKind.dense, centre=centre, precision=whitener.T @ whitener)
    if isinstance(belief, KnownCoef):
        return _core.MatrixMean(kind=MeanKind.known, centre=belief.loc)
    return _core.MatrixMean(kind=MeanKind.flat, centre=average)


def _side(
    name: str, belief: CovBelief, residuals: Array, free: Array, start: Array | None
) -> _core.MatrixSide:
    """The covariance of axis 0 of the residuals, of which `free` are not taken by the mean."""
    size, stacked = len(residuals), residuals.reshape(len(residuals), -1)
    kind, df, scale = CovarianceKind.vague, 0.0, np.zeros((size, size))
    if isinstance(belief, KnownCov):
        return _core.MatrixSide(
            name=name,
            kind=CovarianceKind.known,
            df=df,
            scale=scale,
            start=_factors.matrix(belief.factor),
        )
    if isinstance(belief, InverseWishartCov):
        kind, df, scale = CovarianceKind.proper, float(belief.df), _factors.matrix(belief.factor)
        typical = scale / (df + size + 1)
    else:
        is_flat = _core.lower_root(stacked).diagonal() <= 1e-13 * abs(stacked).sum(1)
        if is_flat.any() or (free < size).any():
            raise ValueError(f"the data do not determine {name}; give it a proper prior")
        typical = np.diag(np.square(stacked).mean(1) / (np.square(stacked).mean() ** 0.5 or 1.0))
    return _core.MatrixSide(
        name=name, kind=kind, df=df, scale=scale, start=typical if start is None else start
    )


def _guessed(x: Array, is_missing: Mask, mean: CoefBelief) -> Array:
    """Each missing entry as the average of those seen at its place, or else as the prior's mean."""
    seen = (~is_missing).sum(0)
    if isinstance(mean, Vague) and not seen.all():
        raise ValueError(
            f"no matrix has the entry {np.argwhere(seen == 0)[0].tolist()}, and the mean is vague"
        )
    expected = getattr(mean, "loc", np.zeros(seen.size)).reshape(seen.shape)
    averages = np.where(seen, np.where(is_missing, 0, x).sum(0) / np.maximum(seen, 1), expected)
    return np.where(is_missing, averages, x)


def determine_both(values: int, n: int, p: int) -> bool:
    """Whether so many free values of n × p matrices can give both covariances an estimate."""
    return bool(values >= n * n + p * p - np.gcd(n, p) ** 2 + (min(n, p) > 1))


def _problem(
    x: Array, mean: CoefBelief, sides: Mapping[str, CovBelief], starts: list[Array | None]
) -> _core.MatrixProblem:
    """Of one data set. The sides are the rows' and then the columns', under the user's names."""
    (count, n, p), is_missing = x.shape, np.isnan(x)
    is_known, vague = (
        isinstance(mean, KnownCoef),
        [isinstance(side, Vague) for side in sides.values()],
    )
    if count == 0 or (count == 1 and not is_known and any(vague)):
        raise ValueError(f"{count} matrices are too few")
    is_complete = ~is_missing.any((1, 2))
    x = x if is_complete.all() else _guessed(x, is_missing, mean)
    free = np.maximum((~is_missing).sum(0) - (not is_known), 0)
    if all(vague) and not determine_both(free.sum(), n, p):
        raise ValueError(
            f"{count} matrices cannot determine both covariances; give them proper priors"
        )
    residuals = x - (mean.loc if isinstance(mean, KnownCoef) else x.mean(0))
    rows, cols = (
        _side(name, belief, np.moveaxis(residuals, 1 + axis, 0), free.sum(1 - axis), starts[axis])
        for axis, (name, belief) in enumerate(sides.items())
    )
    complete = x[is_complete]
    average = complete.mean(0) if len(complete) else x.mean(0)
    deviations = complete - average
    if len(complete) > n * p:  # fewer matrices with the same scatter
        deviations = _core.lower_root(deviations.reshape(-1, n * p).T).T.reshape(-1, n, p)
    pairs = zip(x[~is_complete], is_missing[~is_complete], strict=True)
    return _core.MatrixProblem(
        count=len(complete),
        average=average,
        deviations=list(deviations),
        incomplete=[_core.IncompleteMatrix(guess=guess, is_missing=mask) for guess, mask in pairs],
        mean=_mean(mean, average),
        rows=rows,
        cols=cols,
    )


class MatrixChains:
    """Its parameters are "coef", "rows" and "cov", of the matrices after any transposing."""

    def __init__(
        self, problem: Problem, x: Array, init: Mapping[str, Array], may_miss: bool
    ) -> None:
        dependence, spec = problem.dependence, problem.spec
        assert isinstance(dependence, MatrixRows)
        require_finite_matrices(x, may_miss)
        self._is_missing, self._dependence = np.isnan(x), dependence
        x, mean = (
            dependence.oriented(x),
            spec.coef if dependence.mean is None else KnownCoef(dependence.mean),
        )
        names = ["row_cov", "col_cov"][:: -1 if dependence.is_transposed else 1]
        sides = dict(zip(names, (dependence.rows, spec.cov), strict=True))
        shapes = {name: belief.batch_shape for name, belief in {"mean": mean, **sides}.items()}
        self.batch, (n, p) = broadcast_batches(X=x.shape[:-3], **shapes), x.shape[-2:]
        require_memory(8.0 * (n * n + p * p) * np.prod(self.batch))
        starts = [
            self._start(init[key], name, size) if key in init else None
            for key, name, size in zip(("rows", "cov"), names, (n, p), strict=True)
        ]
        self._unknown = {
            "coef": dependence.mean is None,
            "rows": not isinstance(dependence.rows, KnownCov),
            "cov": not isinstance(spec.cov, KnownCov),
        }
        self._problems = []
        for item in np.ndindex(self.batch):
            one = _factors.selection(item, self.batch)
            own = {name: side.map_batch(one) for name, side in sides.items()}
            own_starts = [start if start is None else one(start, 2) for start in starts]
            try:
                self._problems.append(_problem(one(x, 3), mean.map_batch(one), own, own_starts))
            except ValueError as error:
                raise ValueError(
                    f"the posterior{at_batch_index(item)} is improper: {error}"
                ) from None
        if not self._problems:
            raise ValueError(f"X of shape {x.shape} holds no data set")

    def _start(self, value: Array, name: str, size: int) -> Array:
        start = _factors.matrix(positive_definite(value, "init", size)[1])
        if start.shape not in ((size, size), (*self.batch, size, size)):
            raise ValueError(f"init has a {name} of shape {start.shape}, but needs {(size, size)}")
        return start

    def _run(
        self, spreads: Array, schedule: Schedule, trace_length: int
    ) -> tuple[dict[str, Array], Array, Array]:
        *values, missing, trace = _core.run_matrix_normal(
            self._problems, self.batch, spreads, schedule, trace_length
        )
        pairs = zip(self._unknown.items(), values, strict=True)
        return {name: each for (name, is_unknown), each in pairs if is_unknown}, missing, trace

    def sample(self, schedule: Schedule, has_init: bool) -> dict[str, Array]:
        chains = schedule.chains
        spreads = np.ones(chains) if has_init else np.exp(schedule.rng.normal(size=chains))
        schedule.total = schedule.sweeps * chains * len(self._problems)
        with schedule:
            values, missing, _ = self._run(spreads, schedule, 0)
        if not self._is_missing.any():
            return values
        shape: Shape = self.batch + self._is_missing.shape[-3:]
        is_missing = self._dependence.oriented(np.broadcast_to(self._is_missing, shape))
        numbers = np.cumsum(is_missing).reshape(is_missing.shape) - 1  # in the core's order
        return values | {
            "missing": missing[
                ..., self._dependence.oriented(numbers)[self._dependence.oriented(is_missing)]
            ]
        }

    def find_mode(self) -> Mode:
        """From a small and from a large spread."""
        values, _, trace = self._run(
            np.array([1e-4, 1e8]), Schedule.for_modes(2, MOST_SWEEPS), TRACE_LENGTH
        )
        return highest(values, trace)
