"""Sums of gamma functions in entropies and divergences, arranged so that no large terms cancel.

`gamma_peak(a)` is a log a - a - log Γ(a), and `digamma_gap(a)` is log a - ψ(a).
"""

from __future__ import annotations

import numpy as np

from conjugant._core import digamma_gap, gamma_drop, gamma_peak, log_gamma_ratio
from conjugant._typing import Array, ArrayLike
from conjugant.distributions.base import LOG_PI, LOG_TWO_PI


def digamma_step(a: Array, h: float) -> Array:
    """ψ(a + h) - ψ(a)."""
    return np.asarray(np.log1p(h / a) - digamma_gap(a + h) + digamma_gap(a))


def student_entropy(df: Array, p: int) -> Array:
    """Of the p-variate t with the identity as its scale."""
    spread = np.where(np.isinf(df), p / 2, (df + p) / 2 * digamma_step(df / 2, p / 2))
    return spread + p / 2 * LOG_TWO_PI - log_gamma_ratio(df / 2, p / 2)


def matrix_t_entropy(df: Array, n: int, p: int) -> Array:
    """Of the n × p matrix t with identities as its scales."""
    a, h = (df[..., None] + np.arange(min(n, p))) / 2, max(n, p) / 2
    terms = (df[..., None] + n + p - 1) / 2 * digamma_step(a, h) - log_gamma_ratio(a, h)
    return np.asarray((terms - h * np.log(a)).sum(-1) + n * p / 2 * LOG_PI)


def wishart_entropy(shape: Array, p: int, inverse: bool) -> Array:
    """Of W ~ Wishart(2 · shape, I/2) or of its inverse. With p = 1, W is Gamma(shape, 1)."""
    h, half_i, c = shape[..., None], np.arange(p) / 2, (-1 if inverse else 1) * (p + 1) / 2
    a = h - half_i
    terms = half_i - gamma_peak(a) + (c - half_i) * np.log(a) + (h - c) * digamma_gap(a)
    return np.asarray(terms.sum(-1) + p * (p - 1) / 4 * LOG_PI)


def wishart_divergence(
    first: ArrayLike, second: ArrayLike, ratios: Array, below: ArrayLike
) -> Array:
    """Between Wisharts with these shapes (df/2), given `_factors.mismatch` of their scales."""
    h1, h2 = np.asarray(first)[..., None], np.asarray(second)[..., None]
    half_i = np.arange(ratios.shape[-1]) / 2
    peaks = gamma_peak(h1) - log_gamma_ratio(h1, -half_i)
    peaks = peaks - (gamma_peak(h2) - log_gamma_ratio(h2, -half_i)) + half_i * np.log(h1 / h2)
    gap = digamma_gap(h1 - half_i) - np.log1p(-half_i / h1)
    terms = peaks + (h2 - h1) * gap - gamma_drop(h2, h1 * ratios)
    return np.asarray(terms.sum(-1) + np.multiply(first, below))
