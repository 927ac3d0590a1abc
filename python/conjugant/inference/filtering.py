"""The moments after every row of a series, and each row's density given those before it."""

from __future__ import annotations

import math

import numpy as np

from conjugant._typing import Array
from conjugant.data.rows import Rows
from conjugant.dependence.base import Steps
from conjugant.engine.beliefs import VAGUE
from conjugant.engine.moments import Moments
from conjugant.engine.prior import Prior
from conjugant.engine.shrinkage import Shrinkage, is_wide
from conjugant.inference.plan import Problem

MOST_VALUES_AT_ONCE = 2**19
SEGMENTS = 64  # into which a long series is cut, to fill the lanes and the threads


def own_copy(rows: Rows) -> Rows:
    """A finite copy, in which a row that misses all its responses has the count 0."""
    try:
        return rows.copied()
    except ValueError:
        if not (is_missing := np.asarray(np.isnan(rows.y).all(-1, keepdims=True))).any():
            raise
    x, y = (np.where(is_missing, 0.0, a) for a in (rows.x, rows.y))
    return rows._replace(x=x, y=y, counts=1.0 - is_missing[..., 0]).copied()


def _in_blocks(rows: Rows, length: int) -> Rows:
    """A batch of consecutive blocks. The last is filled up with copies of the last row."""
    padding = -rows.length % length

    def cut(a: Array) -> Array:
        if padding:
            a = np.concatenate([a, np.repeat(a[..., -1:, :], padding, axis=-2)], axis=-2)
        return a.reshape(*a.shape[:-2], a.shape[-2] // length, length, a.shape[-1])

    return rows.each(cut)


def _delayed(moments: Moments, axis: int = -1) -> Moments:
    """Moved one place along a batch axis, with empty moments in the first."""
    packed = np.roll(moments.packed, 1, axis - 2)
    np.moveaxis(packed, axis - 2, 0)[:1] = 0
    return Moments(packed)


def _in_windows(rows: Rows, window: int | None, forget: float, constant: float) -> Moments:
    """Each window is the end of one block and the start of the next, so nothing is ever removed."""
    if window is None or window >= rows.length:
        return Moments.after_each(rows, forget, constant)
    blocks, age = _in_blocks(rows, window), np.arange(window, dtype=float)
    backward = blocks.taken(slice(None, None, -1)).counted(forget**age)
    ends = Moments(_delayed(Moments.after_each(backward, 1.0, constant)).packed[..., ::-1, :, :])
    starts = Moments.after_each(blocks, forget, constant)
    packed = _delayed(ends, -2).followed_by(starts, forget ** (age + 1)).packed
    joined = packed.reshape(*packed.shape[:-4], packed.shape[-4] * window, *packed.shape[-2:])
    return Moments(joined[..., : rows.length, :, :])


def _alone(rows: Rows) -> Rows:
    """A batch with one row in each item."""
    return rows.each(lambda a: a[..., None, :])


def _of_lines(moments: Moments, steps: Steps) -> Moments:
    return (
        moments if steps.origin is None else moments.of_first_variable(steps.origin[..., None, :])
    )


def moments_after(steps: Steps, window: int | None, forget: float) -> Moments:
    """A batch whose last axis is the row."""
    rows, n = steps.rows, steps.rows.length
    if steps.origin is None:
        return _in_windows(rows, window, forget, 1.0)
    if window is None or window >= n:
        return _of_lines(_in_windows(rows, None, 1.0, 0.0), steps)
    # A window's first row has none before it, so it counts as it is.
    assert steps.starts is not None
    first = np.maximum(np.arange(n) - (window - 1), 0)
    moments = Moments.of(_alone(steps.starts.taken(first)), 0.0)
    if window > 1:
        moments += _in_windows(rows.counted(1.0 * (np.arange(n) > 0)), window - 1, 1.0, 0.0)
    return _of_lines(moments, steps)


def _running_densities(prior: Prior, rows: Rows) -> Array:
    """Where nothing is forgotten: each segment starts from those before it, and takes its rows in
    turn. The prior's last batch axis, if it has any, is 1.
    """
    n = rows.length
    length = max(n // SEGMENTS, min(n, 256))
    whole = n - n % length
    blocks = _in_blocks(rows.taken(slice(whole)), length)
    totals = Moments.of(blocks).packed
    for i in range(1, totals.shape[-3]):
        totals[..., i, :, :] = (
            Moments(totals[..., i - 1, :, :]) + Moments(totals[..., i, :, :])
        ).packed
    densities = prior.core.one_step(_delayed(Moments(totals)).packed, blocks)
    last = prior.core.one_step(totals[..., -1:, :, :], rows.each(lambda a: a[..., None, whole:, :]))
    return np.concatenate([densities.reshape(*densities.shape[:-2], whole), last[..., 0, :]], -1)


def _densities(problem: Problem, steps: Steps, before: Moments) -> Array:
    """Of each row under the moments before it. A missing row has the density 1."""
    single = _alone(steps.rows)

    def under(fixed: Problem) -> Array:
        if fixed.prior.is_direct and steps.origin is None:
            return fixed.prior.core.one_step(before.packed, single)[..., 0]
        later = (
            before.with_rows(single)
            if steps.origin is None
            else before + _of_lines(Moments.of(single, 0.0), steps)
        )
        return fixed.posterior(later).log_evidence() - fixed.posterior(before).log_evidence()

    fixed = problem.with_cov(VAGUE) if problem.may_shrink else problem
    result, prior = under(fixed), problem.prior
    if problem.may_shrink and is_wide(prior.p, before.count - prior.flat_rows).any():
        shrinkage = Shrinkage.of(fixed.posterior(before))
        result = np.where(shrinkage.applies, under(problem.with_cov(shrinkage.belief())), result)
    return result if steps.rows.counts is None else np.where(steps.rows.counts > 0, result, 0.0)


def _taken(steps: Steps, rows: slice) -> Steps:
    return Steps(steps.rows.taken(rows), steps.origin, steps.starts and steps.starts.taken(rows))


def _in_stretches(problem: Problem, steps: Steps, window: int | None, forget: float) -> Array:
    """The moments of one stretch of rows at a time, so that memory does not grow with them."""
    rows, width = steps.rows, 1 + problem.prior.q + problem.prior.p
    window = None if window is None or window >= rows.length else window
    items = math.prod(np.broadcast_shapes((*rows.batch_shape, 1), problem.prior.batch_shape))
    length = max(MOST_VALUES_AT_ONCE // max(items * width**2, 1), 8, window or 0)
    parts, last = [], None
    for first in range(0, max(rows.length, 1), length):
        own = _taken(steps, slice(first, first + length))
        if window is None:
            after = Moments.after_each(own.rows, forget, float(steps.origin is None), last)
            before = _delayed(after)
            if last is not None:
                before.packed[..., 0, :, :] = last.packed
            last = Moments(after.packed[..., -1, :, :].copy()) if own.rows.length else None
            before = _of_lines(before, steps)
        else:
            lead = min(first, window)
            after = moments_after(
                _taken(steps, slice(first - lead, first + length)), window, forget
            )
            before = Moments(_delayed(after).packed[..., lead:, :, :])
        parts.append(_densities(problem, own, before if forget == 1 else before.discounted(forget)))
    return np.concatenate(parts, -1)


def densities(problem: Problem, steps: Steps, window: int | None, forget: float) -> Array:
    """Of each row given those before it. The prior's last batch axis, if it has any, is 1."""
    prior, rows = problem.prior, steps.rows
    keeps_all = window is None and forget == 1 and rows.counts is None
    if not (keeps_all and steps.origin is None and prior.is_direct and rows.y.size):
        return _in_stretches(problem, steps, window, forget)
    result = _running_densities(prior, rows)
    if problem.may_shrink:
        first = slice(int(is_wide(prior.p, np.arange(rows.length) - prior.flat_rows).sum()))
        result[..., first] = _in_stretches(problem, _taken(steps, first), None, 1.0)
    return result
