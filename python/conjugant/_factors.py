"""Shapes and indices around the core's factors. A factor is the lower-triangular L of Σ = L L'.

Each operation keeps the diagonal and recurrence forms where it can, so that they cost O(n).
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from conjugant import _core
from conjugant._arguments import at_batch_index, broadcast_batches
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, BatchChange, BatchIndex, Mask, Positions, Shape

# The forms of cpp/conjugant/math/covariance.hpp, and the columns of recurrence.hpp.
CHOLESKY, WHITENER, DIAGONAL, RECURRENCE = range(4)
READ, NOISE, DECAY, GAIN = range(4)

# Multiply-adds in one call of NumPy, which does not look for Ctrl-C: about 0.1 s of one core.
BLOCK_OPERATIONS = 2**31


def _stored_diagonal(form: int, values: Array) -> Array:
    if form == DIAGONAL:
        return values
    return values[..., NOISE] if form == RECURRENCE else values.diagonal(0, -2, -1)


def make(form: int, values: Array) -> Factor:
    """The factor with these values, which it takes over."""
    log_det = (-2 if form == WHITENER else 2) * np.add.reduce(
        np.log(_stored_diagonal(form, values)), -1
    )
    return Factor(form, np.ascontiguousarray(values), np.asarray(log_det))


def one_by_one(variance: ArrayLike) -> Factor:
    """The factor of 1 × 1 matrices."""
    return make(CHOLESKY, np.sqrt(variance)[..., None, None])


def map_batch(factor: Factor, change: BatchChange) -> Factor:
    """The factor with its batch axes indexed, broadcast or added to."""
    values = change(factor.values, 1 if factor.form == DIAGONAL else 2)
    return Factor(factor.form, np.ascontiguousarray(values), np.asarray(change(factor.log_det, 0)))


def with_axis(array: Array, event_ndim: int) -> Array:
    """The `BatchChange` that adds a last batch axis."""
    return array[..., None, *[slice(None)] * event_ndim]


def selection(index: BatchIndex, batch: Shape, keeps_shared: bool = False) -> BatchChange:
    """The `BatchChange` that takes these items of a batch. What all share may stay as it is."""

    def select(array: Array, event_ndim: int) -> Array:
        if keeps_shared and array.ndim == event_ndim:
            return array
        event = array.shape[array.ndim - event_ndim :]
        return np.asarray(np.broadcast_to(array, batch + event)[index])

    return select


def size(factor: Factor) -> int:
    return int(factor.values.shape[-1 if factor.form == DIAGONAL else -2])


def is_dense(factor: Factor) -> bool:
    return factor.form in (CHOLESKY, WHITENER)


def pivots(factor: Factor) -> Array:
    """The diagonal of L."""
    diagonal = _stored_diagonal(factor.form, factor.values)
    return 1 / diagonal if factor.form == WHITENER else diagonal


def lower(factor: Factor) -> Array:
    """L, as a dense matrix that must not be changed."""
    if factor.form == CHOLESKY:
        return factor.values
    require_memory((2.0 + factor.log_det.size) * size(factor) ** 2)
    return factor.color(np.eye(size(factor)))


def whitener(factor: Factor) -> Array:
    """L⁻¹, as a dense matrix."""
    require_memory((2.0 + factor.log_det.size) * size(factor) ** 2)
    return factor.whiten(np.eye(size(factor)))


def precisions(factor: Factor) -> Array:
    """The diagonal of Σ⁻¹."""
    return factor.values**-2 if factor.form == DIAGONAL else squared_norm(whitener(factor).mT, 1)


def matrix(factor: Factor) -> Array:
    """Σ, as a dense matrix."""
    root = lower(factor)
    if is_dense(factor):
        return _core.expand_factor(root)
    product = factor.color(root.mT)  # in O(n²)
    return np.where(np.tri(size(factor), dtype=bool), product, product.mT)


def variances(factor: Factor) -> Array:
    """The diagonal of Σ."""
    if factor.form == RECURRENCE:
        return _core.recurrence_variances(factor.values)
    return np.square(factor.values) if factor.form == DIAGONAL else squared_norm(lower(factor), 1)


def deviations(factor: Factor) -> Array:
    """The square roots of the diagonal of Σ, which may itself lie beyond the range of float64."""
    if factor.form == RECURRENCE:
        unit = pivots(factor).max(-1, keepdims=True)
        steps = factor.values / np.where(np.arange(4) <= NOISE, unit, 1.0)[..., None, :]
        return np.asarray(unit * np.sqrt(_core.recurrence_variances(steps)))
    return factor.values if factor.form == DIAGONAL else norm(lower(factor))


def _are_sound(roots: Array) -> bool:
    """Whether these roots of sums of squares have lost nothing to overflow or underflow."""
    # For a few numbers, Python is quicker than NumPy's reductions.
    for root in roots.ravel().tolist() if roots.size < 50 else (roots.min(), roots.max()):
        if not 1e-145 < root < math.inf:
            return False
    return True


def _powers(x: Array) -> Positions:
    """The binary exponent of each row's largest entry. Scaling by a power of 2 is exact."""
    return np.asarray(np.frexp(abs(x).max(-1, initial=0))[1])


def norm(x: Array) -> Array:
    """The length along the last axis, also where the squares overflow or underflow."""
    if _are_sound(lengths := np.sqrt(squared_norm(x, 1))):
        return lengths
    power = _powers(x)
    return np.asarray(np.ldexp(np.sqrt(squared_norm(np.ldexp(x, -power[..., None]), 1)), power))


def squared_norm(x: Array, event_ndim: int) -> Array:
    axes = "ij"[:event_ndim]
    return np.asarray(np.einsum(f"...{axes},...{axes}->...", x, x))


def scaled(factor: Factor, multiplier: ArrayLike) -> Factor:
    """The factor of multiplier · Σ."""
    root = np.sqrt(multiplier)[..., None]
    if factor.form == DIAGONAL:
        return make(DIAGONAL, factor.values * root)
    if factor.form == RECURRENCE:
        root = np.where(np.arange(4) <= NOISE, root, 1.0)
    root = root[..., None, :]
    return make(
        factor.form, factor.values / root if factor.form == WHITENER else factor.values * root
    )


def _recurrence(factor: Factor) -> Array:
    """The steps of a diagonal or a recurrence."""
    if factor.form == RECURRENCE:
        return factor.values
    return np.asarray(factor.values[..., None] * (np.arange(4) == NOISE))


def _reversed_transpose(factor: Factor) -> Factor:
    """L' with its rows and columns in reverse order, which is lower triangular again."""
    if is_dense(factor):
        return make(factor.form, factor.values.mT[..., ::-1, ::-1])
    return make(RECURRENCE, _recurrence(factor)[..., ::-1, [GAIN, NOISE, DECAY, READ]])


def color_transposed(factor: Factor, x: Array) -> Array:
    """L' x."""
    return _reversed_transpose(factor).color(x[..., ::-1, :])[..., ::-1, :]


def solve(factor: Factor, x: Array) -> Array:
    """Σ⁻¹ x."""
    return _reversed_transpose(factor).whiten(factor.whiten(x)[..., ::-1, :])[..., ::-1, :]


def _lower_root(z: Array) -> Array:
    """The core's, which squares the entries. Rows too large or too small for that are rescaled."""
    root = _core.lower_root(z)
    if _are_sound(root.diagonal(0, -2, -1)):
        return root
    powers = _powers(z)[..., None]
    return np.asarray(np.ldexp(_core.lower_root(np.ldexp(z, -powers)), powers))


def from_root(z: Array) -> Factor:
    """The factor of Z Z', found without forming that product."""
    return make(CHOLESKY, _lower_root(z))


def side_by_side(*blocks: Array) -> Array:
    """[A B ...], for matrices whose batches broadcast."""
    if len(batches := {block.shape[:-2] for block in blocks}) > 1:
        batch = np.broadcast_shapes(*batches)
        blocks = tuple(np.broadcast_to(block, batch + block.shape[-2:]) for block in blocks)
    return np.concatenate(blocks, axis=-1)


def product(a: Array, b: Array) -> Array:
    """a @ b for matrices, in blocks between which Ctrl-C is heard."""
    if max(a.size * b.shape[-1], b.size * a.shape[-2]) <= BLOCK_OPERATIONS:
        return a @ b
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    lengths = (*batch, a.shape[-2], b.shape[-1], a.shape[-1])  # the last is summed over
    require_memory(math.prod(lengths[:-1]))
    a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    # Batch axes are halved first, and then the longest side, since BLAS is fastest on cubes.
    steps = list(lengths)
    while math.prod(steps) > BLOCK_OPERATIONS:
        axis = next((i for i in range(len(batch)) if steps[i] > 1), steps.index(max(steps)))
        steps[axis] = (steps[axis] + 1) // 2
    cuts = (
        [slice(start, start + step) for start in range(0, length, max(step, 1))]
        for length, step in zip(lengths, steps, strict=True)
    )
    result = np.zeros(lengths[:-1])
    for *items, rows, cols, inner in itertools.product(*cuts):
        result[*items, rows, cols] += a[*items, rows, inner] @ b[*items, inner, cols]
    return result


def kronecker(a: Array, b: Array) -> Array:
    """A ⊗ B, for matrices whose batches broadcast."""
    batch = broadcast_batches(left=a.shape[:-2], right=b.shape[:-2])
    shape = (*batch, a.shape[-2] * b.shape[-2], a.shape[-1] * b.shape[-1])
    require_memory(math.prod(shape))
    return np.reshape(a[..., :, None, :, None] * b[..., None, :, None, :], shape)


def transformed(factor: Factor, a: Array, name: str) -> Factor:
    """The factor of A Σ A', which must be positive definite."""
    z = color_transposed(factor, a.mT).mT
    root = _lower_root(z)
    dependent = np.diagonal(root, 0, -2, -1) <= 1e-14 * norm(root)
    if dependent.any():
        *item, position = np.argwhere(dependent)[0]
        raise ValueError(
            f"{name}{at_batch_index(item)} must have full rank, but output {position} is a linear"
            " combination of the earlier ones, so the result would have no density"
        )
    return make(CHOLESKY, root)


def mask_of(positions: Positions, length: int) -> Mask:
    mask = np.zeros(length, dtype=bool)
    mask[positions] = True
    return mask


def marginal(factor: Factor, keep: Positions) -> Factor:
    """The factor of Σ[keep, keep]."""
    if factor.form == DIAGONAL:
        return make(DIAGONAL, factor.values[..., keep])
    if is_dense(factor):
        return from_root(lower(factor)[..., keep, :])
    ordered = np.sort(keep)
    kept = make(RECURRENCE, _core.recurrence_marginal(factor.values, mask_of(keep, size(factor))))
    if np.array_equal(keep, ordered):
        return kept
    return from_root(lower(kept)[..., np.searchsorted(ordered, keep), :])


def conditional(factor: Factor, given: Positions, residual: Array) -> tuple[Factor, Array, Array]:
    """Conditions the other variables on the given ones, whose deviations are `residual`'s rows.

    Returns the factor of the others, the shift of their mean, and the whitened residual.
    """
    free = ~mask_of(given, size(factor))
    if is_dense(factor):
        count = len(given)
        root = _lower_root(lower(factor)[..., np.r_[given, np.flatnonzero(free)], :])
        white = make(CHOLESKY, root[..., :count, :count]).whiten(residual)
        return make(CHOLESKY, root[..., count:, count:]), root[..., count:, :count] @ white, white
    residual = residual[..., np.argsort(given), :]
    known = marginal(factor, np.sort(given))
    weights = solve(known, residual)
    spread = np.zeros((*weights.shape[:-2], len(free), weights.shape[-1]))
    spread[..., ~free, :] = weights
    shift = factor.color(color_transposed(factor, spread))[..., free, :]
    if factor.form == DIAGONAL:
        rest = marginal(factor, np.flatnonzero(free))
    else:
        rest = make(RECURRENCE, _core.recurrence_conditional(factor.values, free))
    return rest, shift, known.whiten(residual)


def mismatch(truth: Factor, model: Factor) -> tuple[Array, Array]:
    """For M = L_model⁻¹ L_truth: the squares of its diagonal, and the sum of its other squares."""
    if is_dense(truth) or is_dense(model):
        below = squared_norm(np.tril(model.whiten(lower(truth)), -1), 2)
    else:
        below = _core.recurrence_mismatch(_recurrence(truth), _recurrence(model))
    return np.square(pivots(truth) / pivots(model)), below
