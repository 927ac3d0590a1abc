"""The default priors of the two covariances of matrices, where a sampler or a climb needs them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conjugant import _factors
from conjugant._core import Factor
from conjugant._typing import Array
from conjugant.data.rows import Rows
from conjugant.dependence.matrices import MatrixRows, require_finite_matrices
from conjugant.engine.beliefs import VAGUE, CovBelief, InverseWishartCov, KnownCoef, KnownCov, Vague
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import Moments
from conjugant.engine.prior import Prior
from conjugant.engine.shrinkage import Shrinkage, is_wide
from conjugant.inference.matrix_gibbs import determine_both
from conjugant.inference.plan import Problem


def _deviations(x: Array, mean: Array | None) -> Array:
    """A missing one is 0, and the others of its place make up for its share of the scatter."""
    is_seen, is_free = ~np.isnan(x), mean is None
    seen, x = is_seen.sum(-3, keepdims=True), np.nan_to_num(x)
    centre = x.sum(-3, keepdims=True) / seen.clip(1) if mean is None else mean[..., None, :, :]
    share = (seen - is_free).clip(1) / max(x.shape[-3] - is_free, 1)
    return np.asarray((x - centre) * is_seen / np.sqrt(share))


def _of_columns(problem: Problem, deviations: Array, rows: Factor, df: int) -> Conjugate:
    """The vague posterior of the columns' covariance, given that of the rows."""
    white = _factors.map_batch(rows, _factors.with_axis).whiten(deviations)
    moments = Moments.of(Rows.of_responses(white.reshape(*white.shape[:-3], -1, white.shape[-1])))
    prior = Prior(KnownCoef(np.zeros((1, white.shape[-1]))), VAGUE, True, 0, white.shape[-1])
    return Conjugate(prior, moments.with_totals(df, 0.0), problem.wording)


def _typical(belief: CovBelief, size: int) -> Factor:
    if isinstance(belief, InverseWishartCov):
        return _factors.scaled(belief.factor, 1 / (belief.df - size + 1))
    return (
        belief.factor
        if isinstance(belief, KnownCov)
        else _factors.make(_factors.DIAGONAL, np.ones(size))
    )


def settled(problem: Problem, x: Array) -> Problem:
    """Each side that needs the shrinkage prior gets it, scaled by an estimate of the other side."""
    dependence = problem.dependence
    assert isinstance(dependence, MatrixRows)
    sides, free = [dependence.rows, problem.spec.cov], x.shape[-3] - (dependence.mean is None)
    n, p = dependence.oriented(x).shape[-2:]
    sizes, dfs = (n, p), (free * p, free * n)
    needs = [
        isinstance(s, Vague) and k > 2 and is_wide(k, np.asarray(m))
        for s, k, m in zip(sides, sizes, dfs, strict=True)
    ]
    if not problem.spec.may_shrink or free < 1 or not any(needs):
        return problem
    if all(isinstance(side, Vague) for side in sides) and not determine_both(free * n * p, n, p):
        return problem  # which is refused: neither side has an estimate to scale the other by
    require_finite_matrices(x, may_miss=True)
    deviations = _deviations(dependence.oriented(x), dependence.mean)
    estimates, chosen = [_typical(*pair) for pair in zip(sides, sizes, strict=True)], list(sides)
    for side in (1, 0, 1, 0):
        if not isinstance(sides[side], Vague):
            continue
        vague = _of_columns(
            problem, deviations if side else deviations.mT, estimates[1 - side], dfs[side]
        )
        if not (found := Shrinkage.of(vague, at_any_size=True)).applies.all():
            return problem  # whose chains say what the data lack
        root = _factors.side_by_side(
            vague.parameters.scale.values, found.root[..., None] * np.eye(sizes[side])
        )
        estimates[side] = _factors.scaled(
            _factors.from_root(root), 1 / (dfs[side] + found.df - sizes[side] + 1)
        )
        chosen[side] = found.belief() if needs[side] else VAGUE
    rows = MatrixRows(chosen[0], dependence.mean, dependence.is_transposed)
    spec = replace(problem.spec, cov=chosen[1], dependence=rows, may_shrink=False)
    return Problem(spec, problem.prior.q, problem.prior.p, problem.wording)


def with_unit_rows(problem: Problem, values: dict[str, Array]) -> dict[str, Array]:
    """Where both covariances were left out, the likelihood leaves their scales open: |rows| = 1."""
    dependence = problem.dependence
    assert isinstance(dependence, MatrixRows)
    if not isinstance(dependence.rows, Vague) or not isinstance(problem.spec.cov, Vague):
        return values
    return values | dict(
        zip(("rows", "cov"), unit_rows(values["rows"], values["cov"]), strict=True)
    )


def unit_rows(rows: Array, cols: Array) -> tuple[Array, Array]:
    scale = np.exp(np.linalg.slogdet(rows)[1] / rows.shape[-1])[..., None, None]
    return rows / scale, cols * scale
