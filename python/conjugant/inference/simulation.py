"""Parameters drawn from a prior, and rows drawn given parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches
from conjugant._memory import require_memory
from conjugant._typing import Array, Positions, Seed, Shape
from conjugant.covariance import wrap
from conjugant.data.rows import Data, with_constant
from conjugant.dependence.base import Statistics
from conjugant.distributions.conjugate_priors import MatrixNormalInverseWishart
from conjugant.distributions.generalized_beta import Uniform
from conjugant.engine.beliefs import (
    CoefBelief,
    ConjugateCoef,
    CovBelief,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    Truncated,
    Vague,
)
from conjugant.engine.prior import Prior
from conjugant.inference.blockwise import by_blocks_of_draws
from conjugant.inference.plan import Problem


def joint_prior(coef: ConjugateCoef, cov: CovBelief) -> MatrixNormalInverseWishart:
    assert isinstance(cov, InverseWishartCov)
    return MatrixNormalInverseWishart(coef.loc, wrap(coef.rows), cov.df, wrap(cov.factor))


def draw_parameter(
    belief: CoefBelief | CovBelief,
    size: Shape,
    batch: Shape,
    event: Shape,
    rng: np.random.Generator,
) -> Array:
    """(*size, *batch, *event), from a value or a proper prior that stands alone."""
    assert not isinstance(belief, Vague | ConjugateCoef)
    if isinstance(belief, KnownCoef | KnownCov):
        value = belief.loc if isinstance(belief, KnownCoef) else _factors.matrix(belief.factor)
        return np.broadcast_to(value, size + batch + event).copy()
    if isinstance(belief, Truncated):
        draws = belief.distribution().icdf(Uniform(0, 1).sample(size + batch, rng=rng))
    else:
        whole = (
            belief
            if belief.batch_shape == batch
            else belief.map_batch(_factors.selection((), batch))
        )
        draws = whole.distribution().sample(size, rng=rng)
    return np.reshape(draws, size + batch + event)


def draw_parameters(
    problem: Problem, size: Shape, rows: int, rng: np.random.Generator
) -> dict[str, Array]:
    """From the prior, which must be proper, with room for so many rows for each draw."""
    prior, (k, p) = problem.prior, (problem.prior.k, problem.prior.p)
    batch = broadcast_batches(prior=prior.batch_shape, row_cov=problem.dependence.batch_shape)
    require_memory(4.0 * np.prod(size + batch, dtype=float) * (rows + k + p) * p)
    if isinstance(prior.coef, ConjugateCoef):
        whole = (
            prior.coef
            if prior.batch_shape == batch
            else prior.coef.map_batch(_factors.selection((), batch))
        )
        values = dict(
            zip(("coef", "cov"), joint_prior(whole, prior.cov).sample(size, rng=rng), strict=True)
        )
    else:
        parts = {"coef": (prior.coef, (k, p)), "cov": (prior.cov, (p, p))}
        values = {}
        for name in sorted(parts, key=lambda name: isinstance(parts[name][0], Truncated)):
            values[name] = draw_parameter(parts[name][0], size, batch, parts[name][1], rng)
        if isinstance(prior.cov, Truncated) and problem.spec.of_precision:
            values["cov"] = 1 / values["cov"]
    if problem.rho_prior:
        values["rho"] = np.asarray(problem.rho_prior.sample(size + batch, rng=rng))
    return values


def draw_rows(problem: Problem, values: Mapping[str, Array], data: Data, rng: Seed) -> Array:
    """A new data set for each draw, with the predictors, weights and groups of this one."""
    rows = data.rows
    mean = problem.prior.design(with_constant(rows.x, 1.0)) @ values["coef"]
    link = problem.dependence.link_alone(problem.rho_in(values), rows.length, data.groups)
    noise = link.draw_noise(mean.shape, values["cov"], rng)
    return np.asarray(
        mean + (noise if rows.weights is None else noise / np.sqrt(rows.weights)[..., None])
    )


def _anchor_residuals(
    prior: Prior, values: Mapping[str, Array], anchors: Array, chosen: Positions, ties: Array | None
) -> Array:
    """(chain, draw, ..., chosen, p), with each imputed value in the place of its first guess."""
    residuals = prior.residual(anchors[..., chosen, :], values["coef"])
    if ties is None:
        return residuals
    tied = np.flatnonzero(np.isin(ties[0], chosen))
    anchor, column, share, guess = ties[:, tied]
    shifts = share * (values["missing"][..., tied] - guess)  # (chain, draw, tied)
    entries = np.searchsorted(chosen, anchor) * prior.p + column.astype(np.intp)
    firsts = np.arange(0, residuals.size, len(chosen) * prior.p)[:, None]  # of each draw
    totals = np.bincount((firsts + entries).ravel(), shifts.ravel(), residuals.size)
    return residuals + totals.reshape(residuals.shape)


def draw_further_rows(
    problem: Problem,
    values: Mapping[str, Array],
    statistics: Statistics,
    ties: Array | None,
    new: Data,
    rng: Seed,
) -> Array:
    """Rows that follow those of the statistics, of which the imputed values are tied to anchors."""
    prior, x, (chains, draws, *batch) = problem.prior, new.rows.x, values["cov"].shape[:-2]
    sets = math.prod(broadcast_batches(X_new=x.shape[:-2], draws=tuple(batch)))
    design, rng = prior.design(with_constant(x, 1.0)), np.random.default_rng(rng)

    def draw(block: slice) -> dict[str, Array]:
        own = {name: value[:, block] for name, value in values.items()}
        link = statistics.link(problem.rho_in(own), x.shape[-2], new.groups)
        mean = design @ own["coef"]
        if link.pull is not None and link.anchor is not None and link.pull.any():
            chosen, places = np.unique(link.anchor, return_inverse=True)
            residuals = _anchor_residuals(prior, own, statistics.anchors, chosen, ties)
            mean = mean + link.pull[..., None] * residuals[..., places, :]
        return {"rows": mean + link.draw_noise(mean.shape, own["cov"], rng)}

    each = chains * sets * x.shape[-2] * prior.p
    return by_blocks_of_draws(draw, draws, each, least=draws // 32)["rows"]  # each sorts the groups
