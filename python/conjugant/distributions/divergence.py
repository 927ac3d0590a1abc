"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches, require
from conjugant._core import Factor, gamma_drop
from conjugant._typing import Array
from conjugant.distributions.base import Distribution, filled, quiet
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
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.wishart import InverseWishart, Wishart, WishartFamily


def _stein_loss(truth: Factor, model: Factor) -> Any:
    """tr A - log|A| - n for A = Σ_model⁻¹ Σ_truth, as a sum of non-negative terms."""
    ratios, below = _factors.mismatch(truth, model)
    return below - gamma_drop(1.0, ratios).sum(-1)


def _normal(p: Normal, q: Normal) -> Any:
    return (((p._loc - q._loc) / q._sd) ** 2 - gamma_drop(1.0, (p._sd / q._sd) ** 2)) / 2


def _any_to_normal(p: ScalarDistribution, q: Normal) -> Any:
    variance = p.variance()
    cross_entropy = variance / q._sd / q._sd / 2 - q.logpdf(p.mean())
    return np.where(variance < np.inf, cross_entropy - p.entropy(), np.inf)


def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Any:
    distance = _factors.squared_norm(q._rows.whiten((p._loc - q._loc)[..., None]), 2)
    return (_stein_loss(p._rows, q._rows) + distance) / 2


def _t_to_normal(p: MultivariateT, q: MultivariateNormal) -> Any:
    # By way of the normal with the same moments, which has the same cross-entropy with q.
    ratio = p._variance_ratio()
    matched = q._like(p._loc, _factors.scaled(p._rows, np.where(ratio < np.inf, ratio, 1)))
    value = _multivariate_normal(matched, q) + matched.entropy() - p.entropy()
    return np.where(ratio < np.inf, value, np.inf)


def _matrix_normal(p: MatrixNormal, q: MatrixNormal) -> Any:
    height, width = p.event_shape
    # (cU, V/c) is the same distribution. Choosing c so that the row scales have equal determinants
    # makes the trace of the Kronecker product a sum of terms that do not cancel.
    c = np.exp((q._rows.log_det - p._rows.log_det) / height)
    row_loss = _stein_loss(_factors.scaled(p._rows, c), q._rows)
    cols = _factors.scaled(p._cols, 1 / c)
    col_loss = _stein_loss(cols, q._cols)
    col_trace = col_loss + width + cols.log_det - q._cols.log_det
    distance = _factors.squared_norm(q._cols.whiten(q._rows.whiten(p._loc - q._loc).mT), 2)
    return (row_loss * col_trace + height * col_loss + distance) / 2


def _gammas(first: Any, second: Any, scale_ratio: Any) -> Array:
    return wishart_divergence(first, second, np.asarray(scale_ratio)[..., None], 0.0)


def _beta(p: GeneralizedBeta, q: GeneralizedBeta) -> Any:
    inside = (q._low <= p._low) & (p._high <= q._high)
    if isinstance(q, Uniform):
        return np.where(inside, q.entropy() - p.entropy(), np.inf)
    same = (q._low == p._low) & (p._high == q._high)
    require(same | ~inside, "the width of q", "that of p for a closed form", q._width)
    # A pair of gamma variables is a Beta and an independent gamma sum.
    ratio = (q.a + q.b) / (p.a + p.b)
    pair = _gammas(p.a, q.a, ratio) + _gammas(p.b, q.b, ratio)
    return np.where(same, pair - _gammas(p.a + p.b, q.a + q.b, ratio), np.inf)


def _wishart(p: WishartFamily, q: WishartFamily) -> Any:
    scales = (q._scale, p._scale) if p._inverse else (p._scale, q._scale)
    return wishart_divergence(p._df / 2, q._df / 2, *_factors.mismatch(*scales))


def _conjugate(p: ConjugatePrior, q: ConjugatePrior) -> Any:
    white = p._noise._scale.whiten(q._rows.whiten(p._loc - q._loc).mT)
    distance = p._noise._df * _factors.squared_norm(white, 2)  # E[Σ⁻¹] = df · scale⁻¹
    given_cov = (p._noise._p * _stein_loss(p._rows, q._rows) + distance) / 2
    return _wishart(p._noise, q._noise) + given_cov


_CLOSED_FORMS: list[tuple[type, type, Callable[[Any, Any], Any]]] = [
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
            batch = broadcast_batches(p=p.batch_shape, q=q.batch_shape)
            return filled(np.maximum(quiet(formula)(p, q), 0), batch)
    raise TypeError(f"KL({type(p).__name__} ‖ {type(q).__name__}) has no closed form here")
