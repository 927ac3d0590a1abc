"""Quantiles of the entries off an inverse Wishart's diagonal, which have no named distribution.

With r for the scale's correlation and ν = df - p + 1,

    Σᵢⱼ / √(ΨᵢᵢΨⱼⱼ) = (r + s T) / G,    s² = (1 - r²)/(ν + 1),

where G is χ² with ν df, and independently T is Student's with ν + 1. So its cdf at x is the mean of
the cdf of T at (x G - r)/s: one integral over u = log(G/ν).
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre

from conjugant import _core
from conjugant._typing import Array

NODES = 24  # in each of the integral's four parts
BLOCK = 512  # of quantiles that are solved for at once
DEGREES = (48, 12)  # in the angle and in log ν, of the polynomial that stands in for many quantiles


@cache
def _rule() -> tuple[Array, Array]:
    nodes, weights = legendre.leggauss(NODES)
    return (nodes + 1) / 2, weights


def _nodes(x: Array, df: Array, r: Array, s: Array) -> tuple[Array, Array]:
    """G and its weights, along a new last axis. They crowd at G's peak and at the cdf's step."""
    spread, size = np.minimum(np.sqrt(2 / df), 1), np.hypot(r, s)
    low, high = -(60 / df + 8 * spread), np.log1p(80 / df + 9 * np.sqrt(2 / df))
    step = np.clip(np.log(size / abs(x * df)), low, high)
    sharpness = np.minimum(s / size, spread)
    is_left, peak = step < 0, 0 * step
    starts = np.stack([step, step, peak, peak], -1)
    ends = np.stack(
        [np.where(is_left, low, high), step / 2, step / 2, np.where(is_left, high, low)], -1
    )
    widths = np.stack([sharpness, sharpness, spread, spread], -1)[..., None]
    reach = np.arcsinh((ends - starts)[..., None] / widths)
    t = reach * _rule()[0]
    u = (starts[..., None] + widths * np.sinh(t)).reshape(len(x), -1)
    weights = (abs(reach) * widths * np.cosh(t) * _rule()[1]).reshape(u.shape)
    growth = np.expm1(u)
    weights *= np.exp(df[:, None] / 2 * (u - growth))
    return df[:, None] * np.exp(u), weights / weights.sum(1, keepdims=True)


def _solved(tail: float, df: Array, r: Array) -> Array:
    """Newton's method on y = asinh(x ν/s), kept inside a bracket."""
    s = np.sqrt(np.maximum((1 - r) * (1 + r), 1e-16) / (df + 1))
    unit, lower, upper = s / df, np.full(len(r), tail), np.full(len(r), 1 - tail)
    smallest = np.maximum(_core.gamma_quantile(lower / 2, 1 - lower / 2, df / 2) * 2, 1e-280)
    high = np.arcsinh(
        (abs(r) - s * _core.student_quantile(lower / 2, 1 - lower / 2, df + 1)) / smallest / unit
    )
    typical = 2 * _core.gamma_quantile(
        np.where(r < 0, lower, upper), np.where(r < 0, upper, lower), df / 2
    )
    reach = np.hypot(r / typical - r / df, unit * _core.student_quantile(lower, upper, df + 1))
    low, y = -high, np.clip(np.arcsinh((r / df - reach) / unit), -high, high)
    log_peak = _core.log_gamma_ratio((df + 1) / 2, 0.5) - np.log(2 * np.pi) / 2
    at = np.arange(len(r))  # those that are still moving
    for _ in range(100):
        x, n = unit[at] * np.sinh(y[at]), df[at, None] + 1
        g, weights = _nodes(x, df[at], r[at], s[at])
        t = (x[:, None] * g - r[at, None]) / s[at, None]
        mass = (weights * _core.student_cdf(t, n)).sum(1)
        heights = np.exp(log_peak[at, None] - (n + 1) / 2 * np.log1p(t * t / n))
        slope = (weights * g * heights).sum(1) * np.cosh(y[at]) / df[at]
        low[at], high[at] = (
            np.where(mass < tail, y[at], low[at]),
            np.where(mass < tail, high[at], y[at]),
        )
        change = np.log(tail / mass) * mass / slope
        is_inside = (low[at] <= y[at] + change) & (y[at] + change <= high[at])
        y[at] = np.where(is_inside, y[at] + change, (low[at] + high[at]) / 2)
        if not (at := at[~(is_inside & (abs(np.log(tail / mass)) < 1e-5))]).size:
            break
    return np.asarray(unit * np.sinh(y))


def _directly(tail: float, df: Array, r: Array) -> Array:
    blocks = (slice(first, first + BLOCK) for first in range(0, len(r), BLOCK))
    return np.concatenate([_solved(tail, df[block], r[block]) for block in blocks])


def _interpolated(tail: float, df: Array, r: Array) -> Array | None:
    """By a polynomial in asin r and log ν. None if that would save nothing, or miss a digit."""
    log_df = np.log(df)
    middle, half = (log_df.max() + log_df.min()) / 2, np.ptp(log_df) / 2
    angles, levels = chebyshev.chebpts1(DEGREES[0]), chebyshev.chebpts1(DEGREES[1] if half else 1)
    if len(r) < 2 * angles.size * levels.size:
        return None
    at_r, at_df = np.meshgrid(
        np.sin(np.pi / 2 * angles), np.exp(middle + half * levels), indexing="ij"
    )
    x = _directly(tail, at_df.ravel(), at_r.ravel()).reshape(at_r.shape)
    across = chebyshev.chebfit(angles, (x * at_df - at_r) * np.sqrt(at_df), angles.size - 1)
    series = chebyshev.chebfit(levels, across.T, levels.size - 1).T
    last = max(abs(series[-2:]).max(), abs(series[:, -1]).max() if half else 0)
    if not last < 1e-9 * abs(series[0, 0]):
        return None
    result = np.empty(len(r))
    for first in range(0, len(r), 16 * BLOCK):
        part = slice(first, first + 16 * BLOCK)
        terms = chebyshev.chebvander(np.arcsin(r[part]) * 2 / np.pi, angles.size - 1) @ series
        result[part] = chebyshev.chebval((log_df[part] - middle) / (half or 1), terms.T, False)
    return np.asarray((r + result / np.sqrt(df)) / df)


def off_diagonal_quantile(tail: float, df: Array, r: Array) -> Array:
    """The x that (r + s T)/G stays below with the probability `tail`, which is at most ½."""
    shape = np.broadcast_shapes(df.shape, r.shape)
    df, r = (np.broadcast_to(a, shape).ravel() for a in (df, np.clip(r, -1, 1)))
    result, bands = np.full(len(r), -np.inf), np.floor(np.log(df) / 2)
    with np.errstate(all="ignore"):
        for band in np.unique(bands) if tail > 0 else ():
            chosen = bands == band
            found = _interpolated(tail, df[chosen], r[chosen])
            result[chosen] = _directly(tail, df[chosen], r[chosen]) if found is None else found
    return result.reshape(shape)
