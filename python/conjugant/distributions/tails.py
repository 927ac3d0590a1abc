"""Tail probabilities and quantiles of the standard gamma, Beta and t distributions.

SciPy supplies the functions where they are accurate. Asymptotic forms take over for large
parameters and in far tails, and every quantile is checked against its own tail probability.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from conjugant import _core
from conjugant._typing import Array, ArrayLike

BLOCK = 8192


def special(name: str) -> Callable[..., Array]:
    """A function of `scipy.special`, which takes long to import. Ctrl-C is heard between blocks."""
    import scipy.special

    function = getattr(scipy.special, name)

    def in_blocks(*args: Any) -> Array:
        if np.broadcast(*args).size <= BLOCK:
            return np.asarray(function(*args))
        with np.nditer([*args, None], ["buffered", "external_loop"], buffersize=BLOCK) as blocks:
            for *block, out in blocks:
                function(*block, out=out)
            return blocks.operands[-1]

    return in_blocks


def either(
    mask: Any, if_set: Callable[..., Any], if_clear: Callable[..., Any], *args: Any
) -> Array:
    """`np.where` that calls each function only on its own entries.

    The result may not be expanded.
    """
    if (count := np.count_nonzero(mask)) in (0, np.size(mask)):
        return np.asarray((if_set if count else if_clear)(*args))
    mask, *arrays = np.broadcast_arrays(mask, *args)
    merged = np.empty(mask.shape)
    merged[mask] = if_set(*(array[mask] for array in arrays))
    merged[~mask] = if_clear(*(array[~mask] for array in arrays))
    return merged


def _normal_tail(z: Array, correction: Array, is_upper: Any) -> Array:
    """Φ(z) + φ(z) · correction, or its complement."""
    sign = np.where(is_upper, -1.0, 1.0)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.asarray(
        special("ndtr")(sign * z) + np.where(density > 0, sign * density * correction, 0)
    )


def _far_gamma_tail(x: Array, is_upper: Any, a: Array) -> Array:
    """Temme's uniform expansion (DLMF 8.12), for a large shape and x well below it."""
    d, z = (x - a) / a, -np.sqrt(-2 * _core.gamma_drop(a, x))
    eta = z / np.sqrt(a)
    first, second = 1 / d - 1 / eta, eta**-3 - d**-3 - d**-2 - 1 / (12 * d)
    return _normal_tail(z, -(first + (second + 25 / 6048 / a) / a) / np.sqrt(a), is_upper)


def gamma_tail(x: ArrayLike, is_upper: Any, a: Array) -> Array:
    """P(Y > x) or P(Y <= x) for Y ~ Gamma(a, 1) and x >= 0."""

    def borrowed(x: Array, is_upper: Any, a: Array) -> Array:
        return either(is_upper, special("gammaincc"), special("gammainc"), a, x)

    # There SciPy's series stops before it has converged.
    far = (a > 2e4) & (np.asarray(x) < a - 4 * np.sqrt(a))
    return either(far, _far_gamma_tail, borrowed, x, is_upper, a)


def _large_beta_tail(u: Array, is_upper: Any, a: Array, b: Array) -> Array:
    """Lugannani and Rice's saddlepoint formula; its error falls as min(a, b)^(-3/2)."""
    excess = b * u - a * (1 - u)
    drop = a * _core.log1pmx(excess / a) + b * _core.log1pmx(-excess / b)
    z, sd = np.sign(excess) * np.sqrt(-2 * drop), np.sqrt(a / (a + b) * b)
    correction = np.where(abs(z) < 0.01, (b - a) / (a + b) / (3 * sd), 1 / z - sd / excess)
    return _normal_tail(z, correction, is_upper)


def beta_tail(u: ArrayLike, is_upper: Any, a: ArrayLike, b: ArrayLike) -> Array:
    """P(U > u) or P(U <= u) for U ~ Beta(a, b) and u in [0, 1]."""

    def borrowed(u: Array, is_upper: Any, a: Array, b: Array) -> Array:
        # `betaincc` takes ten times as long, so it serves only where the rounding of 1 - u matters.
        mirror = is_upper & (u > 1e-3) & (a + b < 200)
        u, a, b = np.where(mirror, 1 - u, u), np.where(mirror, b, a), np.where(mirror, a, b)
        return either(is_upper & ~mirror, special("betaincc"), special("betainc"), a, b, u)

    return either(np.minimum(a, b) > 1e8, _large_beta_tail, borrowed, u, is_upper, a, b)


def student_tail(t: ArrayLike, df: Array) -> Array:
    """P(T > t) for t >= 0."""

    def nearly_normal(t: Array, df: Array) -> Any:
        squared = np.where(df < 1e30, (df - 0.5) * np.log1p(t * t / df), t * t)
        return special("ndtr")(-np.sqrt(squared))

    def power_law(t: Array, df: Array) -> Any:
        log_at_one = _core.log_gamma_ratio(df / 2, 0.5) - np.log(2 * np.pi * df) / 2
        return np.exp(log_at_one) * (np.sqrt(df) ** df * t**-df)

    def by_beta(t: Array, df: Array) -> Any:
        inner = t * t < df
        u = np.where(inner, t * t, df) / (t * t + df)
        return beta_tail(u, inner, np.where(inner, 0.5, df / 2), np.where(inner, df / 2, 0.5)) / 2

    def moderate(t: Array, df: Array) -> Any:
        return either((t > 1e100) & (df < 4), power_law, by_beta, t, df)

    return either(df > 1e11, nearly_normal, moderate, t, df)


def _checked(
    guess: ArrayLike,
    end: float,
    tail: Callable[..., Array],
    prob: Array,
    is_upper: Any,
    *parameters: Any,
) -> Array:
    """The x in [0, end] with tail(x, is_upper, *parameters) = prob.

    The guess stands where it gives or brackets prob. The others are found by bisecting the bits of
    x.
    """

    def beyond(x: Array, prob: Array, is_upper: Any, *parameters: Any) -> Array:
        return np.asarray(np.where(is_upper, -1, 1) * (tail(x, is_upper, *parameters) - prob))

    def bisect(guess: Array, *args: Any) -> Array:
        shape = np.broadcast(guess, *args).shape
        low, high = np.zeros(shape, np.int64), np.full(shape, end).view(np.int64)
        for _ in range(63):
            middle = np.asarray(low + (high - low) // 2)
            past = beyond(middle.view(np.float64), *args) >= 0
            low, high = np.where(past, low, middle), np.where(past, middle, high)
        return np.where(low == 0, 0.0, high.view(np.float64))

    def bracket(x: Array, *args: Any) -> Array:
        step, slack = 4e-15 * x, 2e-14 * args[0]
        sound = (beyond(x - step, *args) <= slack) & (
            beyond(np.minimum(x + step, end), *args) >= -slack
        )
        return either(sound | ~(args[0] > 0), lambda x, *_: x, bisect, x, *args)

    args, x = (prob, is_upper, *parameters), np.asarray(guess)
    x = either(abs(beyond(x, *args)) <= 2e-14 * prob, lambda x, *_: x, bracket, x, *args)
    return np.where(prob == 0, np.where(is_upper, end, 0.0), x)


def gamma_quantile(lower: Array, upper: Array, a: Array) -> Array:
    prob, is_upper = np.minimum(lower, upper), upper < lower
    guess = either(is_upper, special("gammainccinv"), special("gammaincinv"), a, prob)
    return _checked(guess, np.inf, gamma_tail, prob, is_upper, a)


def beta_quantile(lower: Array, upper: Array, a: Array, b: Array) -> Array:
    prob, is_upper = np.minimum(lower, upper), upper < lower
    guess = either(is_upper, special("betainccinv"), special("betaincinv"), a, b, prob)
    return _checked(guess, 1.0, beta_tail, prob, is_upper, a, b)


def _student_distance(prob: Array, df: Array) -> Array:
    guess = abs(special("stdtrit")(np.minimum(df, 1e30), prob))
    return _checked(guess, np.inf, lambda t, _, df: student_tail(t, df), prob, True, df)


@lru_cache(maxsize=256)
def _one_student_distance(prob: float, df: float) -> float:
    """Both ends of an interval need the same one, as do all the fits of a simulation."""
    return float(_student_distance(np.asarray(prob), np.asarray(df)))


def student_quantile(lower: Array, upper: Array, df: Array) -> Array:
    prob = np.minimum(lower, upper)
    is_one = prob.size == df.size == 1
    distance = (
        _one_student_distance(prob.item(), df.item()) if is_one else _student_distance(prob, df)
    )
    return np.where(lower == upper, 0.0, np.copysign(distance, lower - upper))
