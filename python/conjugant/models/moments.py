"""The core's packed moments (cpp/conjugant/models/moments.hpp), as arrays of shape (..., m + 3, m).

They hold the factor L of the m = 1 + q + p variables [1, X - shift, Y - shift]. Here the columns of
L are called pseudo-rows: they have the same cross-products as the data's rows.
"""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._arguments import broadcast_batches, finite, require
from conjugant._typing import Array, ArrayLike
from conjugant.models.rows import Rows


def absorb(
    rows: Rows, earlier: Array | None = None, constant: float = 1.0, pairing: float = 0.0
) -> Array:
    """With a pairing of ±1, the rows are (the next ± this)/2."""
    moments = _core.absorb(earlier, rows, constant, pairing)
    if moments is None:
        raise rows.non_finite_error()
    return moments


def empty(width: int) -> Array:
    return np.zeros((width + 3, width))


def lower(moments: Array) -> Array:
    return moments[..., :-3, :].mT


def shift(moments: Array) -> Array:
    """(..., m), with 0 for the constant."""
    return moments[..., -3, :]


def count(moments: Array) -> Array:
    return moments[..., -1, 0]


def log_det(moments: Array) -> Array:
    """log|Φ| of the rows."""
    return moments[..., -1, 1]


def discounted(moments: Array, factor: ArrayLike) -> Array:
    return _core.merge(moments, factor, empty(moments.shape[-1]))


def with_counts(moments: Array, rows: ArrayLike, log_det_rows: ArrayLike) -> Array:
    result = np.empty(np.broadcast(count(moments), rows, log_det_rows).shape + moments.shape[-2:])
    result[...] = moments
    result[..., -1, 0], result[..., -1, 1] = rows, log_det_rows
    return result


def pseudo_rows(moments: Array, origin: ArrayLike = 0.0) -> Array:
    """(..., m, m): the factor of [1, X, Y] less `origin`, in place of the moments' own shift."""
    root = lower(moments)
    return np.asarray(root + (shift(moments) - origin)[..., None] * root[..., :1, :])


def from_pseudo_rows(
    z: Array, origin: ArrayLike, rows: ArrayLike, log_det_rows: ArrayLike
) -> Array:
    """The moments of the columns of z, (..., m, r), which are [1, X, Y] less `origin`."""
    width = z.shape[-2]
    moments = np.zeros(
        (*np.broadcast_shapes(z.shape[:-2], np.shape(origin)[:-1]), width + 3, width)
    )
    moments[..., :-3, :], moments[..., -3, :] = _core.lower_root(z).mT, origin
    return with_counts(moments, rows, log_det_rows)


def with_constant(z: Array, constant: ArrayLike) -> Array:
    """[constant, z] along the last axis."""
    shape = broadcast_batches(rows=z.shape[:-1], constant=np.shape(constant))
    result = np.empty((*shape, 1 + z.shape[-1]))
    result[..., 0], result[..., 1:] = constant, z
    return result


def from_summary(n: ArrayLike, mean: Array, scatter: Array) -> Array:
    """From the count, the mean and the positive-semidefinite Σ (z - mean)(z - mean)'."""
    n, size = finite(n, "n"), mean.shape[-1]
    require(n >= 0, "n", "at least 0", n)
    if scatter.shape[-2:] != (size, size):
        raise ValueError(f"scatter has shape {scatter.shape}, but mean has {size} entries")
    variances = np.diagonal(scatter, 0, -2, -1)
    require(variances.min(-1) >= 0, "the diagonal of scatter", "at least 0", variances.min(-1))
    require((n > 1) | (variances.max(-1) == 0), "n", "above 1 where there is scatter", n)
    spread = np.sqrt(variances)[..., None]
    unit = np.where(spread > 0, spread, 1)
    correlation = scatter / unit / unit.mT
    asymmetry = abs(correlation - correlation.mT).max((-2, -1))
    require(asymmetry <= 1e-5, "the relative asymmetry of scatter", "0", asymmetry)
    values, vectors = np.linalg.eigh(correlation)
    require(
        values[..., 0] > -1e-8, "the smallest eigenvalue of scatter", "at least 0", values[..., 0]
    )
    values = np.where(values > 8 * size * np.finfo(float).eps, values, 0)  # the rest is rounding
    z = np.zeros((*np.broadcast_shapes(n.shape, scatter.shape[:-2]), size + 1, size + 1))
    z[..., 0, 0], z[..., 1:, 1:] = np.sqrt(n), spread * vectors * np.sqrt(values)[..., None, :]
    return from_pseudo_rows(z, with_constant(mean, 0.0), n, 0.0)


def restricted(moments: Array, columns: Array) -> Array:
    """The moments of some variables, the constant first."""
    return from_pseudo_rows(
        lower(moments)[..., columns, :],
        shift(moments)[..., columns],
        count(moments),
        log_det(moments),
    )


def agree(first: Array, second: Array) -> bool:
    """Whether two moments are those of the same data, to the accuracy that `remove` keeps."""
    if np.array_equal(first, second):
        return True
    one, two = lower(first), pseudo_rows(second, shift(first))
    sizes = (abs(one).sum(-1) + 1e-7 * abs(shift(first)) * one[..., :1, 0] + 1e-300)[..., None]
    one, two = one / sizes, two / sizes
    close = abs(_core.expand_factor(one) - _core.expand_factor(two)) <= 1e-7
    return bool(close.all()) and bool(np.allclose(count(first), count(second)))
