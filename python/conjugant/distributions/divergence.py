"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches, require
from conjugant._core import Factor, gamma_drop
from conjugant._typing import Array, Foreign
from conjugant.covariance import wrap
from conjugant.data.index import require_same_batch
from conjugant.data.names import order_of, taken
from conjugant.distributions.base import Distribution, Family, filled, quiet
from conjugant.distributions.conjugate_priors import (
    ConjugatePrior,
    MatrixNormalInverseWishart,
    NormalInverseGamma,
    NormalInverseWishart,
)
from conjugant.distributions.entropies import wishart_divergence
from conjugant.distributions.gamma import Gamma, InverseGamma
from conjugant.distributions.generalized_beta import GeneralizedBeta, Uniform
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution, standardized
from conjugant.distributions.student_t import variance_ratio
from conjugant.distributions.wishart import InverseWishart, Wishart, WishartFamily


def _stein_loss(truth: Factor, model: Factor) -> Array:
    """tr A - log|A| - n for A = Σ_model⁻¹ Σ_truth, as a sum of non-negative terms."""
    ratios, below = _factors.mismatch(truth, model)
    return np.asarray(below - gamma_drop(1.0, ratios).sum(-1))


def _normal(p: Normal, q: Normal) -> Array:
    distance = standardized(p.mean(), q.mean(), q.sd)
    return np.asarray((distance**2 - gamma_drop(1.0, (p.sd / q.sd) ** 2)) / 2)


def _any_to_normal(p: ScalarDistribution, q: Normal) -> Array:
    sd = p.std()
    cross_entropy = (sd / q.sd) ** 2 / 2 - q.logpdf(p.mean())
    return np.where(sd < np.inf, cross_entropy - p.entropy(), np.inf)


def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Array:
    distance = _factors.squared_norm(q.row_factor.whiten((p.location - q.location)[..., None]), 2)
    return np.asarray((_stein_loss(p.row_factor, q.row_factor) + distance) / 2)


def _t_to_normal(p: MultivariateT, q: MultivariateNormal) -> Array:
    # By way of the normal with the same moments, which has the same cross-entropy with q.
    ratio = variance_ratio(p.df)
    matched = MultivariateNormal(
        p.location, wrap(_factors.scaled(p.row_factor, np.where(ratio < np.inf, ratio, 1)))
    )
    value = _multivariate_normal(matched, q) + matched.entropy() - p.entropy()
    return np.where(ratio < np.inf, value, np.inf)


def _matrix_normal(p: MatrixNormal, q: MatrixNormal) -> Array:
    height, width = p.event_shape
    # (cU, V/c) is the same distribution. Choosing c so that the row scales have equal determinants
    # makes the trace of the Kronecker product a sum of terms that do not cancel.
    c = np.exp((q.row_factor.log_det - p.row_factor.log_det) / height)
    row_loss = _stein_loss(_factors.scaled(p.row_factor, c), q.row_factor)
    cols = _factors.scaled(p.col_factor, 1 / c)
    col_loss = _stein_loss(cols, q.col_factor)
    col_trace = col_loss + width + cols.log_det - q.col_factor.log_det
    distance = _factors.squared_norm(
        q.col_factor.whiten(q.row_factor.whiten(p.location - q.location).mT), 2
    )
    return np.asarray((row_loss * col_trace + height * col_loss + distance) / 2)


def _gammas(first: Array, second: Array, scale_ratio: Array) -> Array:
    return wishart_divergence(first, second, np.asarray(scale_ratio)[..., None], 0.0)


def _beta(p: GeneralizedBeta, q: GeneralizedBeta) -> Array:
    inside = (q.low <= p.low) & (p.high <= q.high)
    if isinstance(q, Uniform):
        return np.where(inside, q.entropy() - p.entropy(), np.inf)
    same = (q.low == p.low) & (p.high == q.high)
    require(same | ~inside, "the width of q", "that of p for a closed form", q.high - q.low)
    # A pair of gamma variables is a Beta and an independent gamma sum.
    ratio = (q.a + q.b) / (p.a + p.b)
    pair = _gammas(p.a, q.a, ratio) + _gammas(p.b, q.b, ratio)
    return np.where(same, pair - _gammas(p.a + p.b, q.a + q.b, ratio), np.inf)


def _wishart(p: WishartFamily, q: WishartFamily) -> Array:
    scales = (
        (q.scale_factor, p.scale_factor)
        if isinstance(p, InverseWishart)
        else (p.scale_factor, q.scale_factor)
    )
    return wishart_divergence(
        np.asarray(p.df / 2), np.asarray(q.df / 2), *_factors.mismatch(*scales)
    )


def _conjugate(p: ConjugatePrior, q: ConjugatePrior) -> Array:
    white = p.noise.scale_factor.whiten(q.row_factor.whiten(p.location - q.location).mT)
    distance = p.noise.df * _factors.squared_norm(white, 2)  # E[Σ⁻¹] = df · scale⁻¹
    given_cov = (p.location.shape[-1] * _stein_loss(p.row_factor, q.row_factor) + distance) / 2
    return np.asarray(_wishart(p.noise, q.noise) + given_cov)


_CLOSED_FORMS: list[tuple[type, type, Callable[..., Array]]] = [
    (Normal, Normal, _normal),
    (ScalarDistribution, Normal, _any_to_normal),
    (Gamma, Gamma, lambda p, q: _gammas(p.shape, q.shape, p.scale / q.scale)),
    (InverseGamma, InverseGamma, lambda p, q: _gammas(p.shape, q.shape, q.scale / p.scale)),
    (GeneralizedBeta, GeneralizedBeta, _beta),
    (MultivariateNormal, MultivariateNormal, _multivariate_normal),
    (MultivariateT, MultivariateNormal, _t_to_normal),
    (MatrixNormal, MatrixNormal, _matrix_normal),
    (Wishart, Wishart, _wishart),
    (InverseWishart, InverseWishart, _wishart),
    (NormalInverseGamma, NormalInverseGamma, _conjugate),
    (NormalInverseWishart, NormalInverseWishart, _conjugate),
    (MatrixNormalInverseWishart, MatrixNormalInverseWishart, _conjugate),
]


def _in_order_of(p: Family, q: Foreign) -> Foreign:
    """q, with its entries in the order of p's labels."""
    require_same_batch(p=p.index, q=q.index)
    orders = [order_of(*pair, "q", "p") for pair in zip(q.labels, p.labels, strict=True)]
    if all(order is None for order in orders):
        return q
    if not isinstance(q, ConjugatePrior):
        return q.marginal(*orders) if isinstance(q, MatrixNormal) else q.marginal(orders[0])
    rows, cols = [None, *orders][-2:]
    row_cov = q.row_factor if rows is None else _factors.marginal(q.row_factor, rows)
    noise = q.noise if cols is None else q.noise.marginal(cols)
    loc = taken(q.location, (rows, cols))
    return MatrixNormalInverseWishart(loc, wrap(row_cov), noise.df, wrap(noise.scale_factor))


def kl_divergence(p: Distribution | ConjugatePrior, q: Distribution | ConjugatePrior) -> Array:
    """KL(p ‖ q) = E_p[log p - log q], over the broadcast batches.

    It covers two members of any family but the t families, and any scalar family or multivariate
    t against a normal.

    >>> kl_divergence(Normal(1, sd=1), Normal(0, sd=1))
    np.float64(0.5)
    """
    for first, second, formula in _CLOSED_FORMS:
        if isinstance(p, first) and isinstance(q, second):
            if p.event_shape != q.event_shape:
                raise ValueError(f"p has event shape {p.event_shape}, but q has {q.event_shape}")
            q = _in_order_of(p, q) if p.has_labels and q.has_labels else q
            batch = broadcast_batches(p=p.batch_shape, q=q.batch_shape)
            return filled(np.maximum(quiet(formula)(p, q), 0), batch)
    raise TypeError(f"KL({type(p).__name__} ‖ {type(q).__name__}) has no closed form here")
