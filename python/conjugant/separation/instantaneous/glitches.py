"""Finds the values that a channel did not record: dropouts, lone spikes and clipped values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from conjugant._typing import Array, Mask, Positions
from conjugant.separation.recording import SHORTEST_SILENCE, Sensors, in_long_runs

SPIKE = 6.0  # times the size that one value in 200 reaches
# For a source of sd 1: its sd while it stands still, and a size that it seldom passes.
STILL, ORDINARY = 0.1, 4.0
LEAKAGE = 0.07  # of one source's event into the others, through the error of the mixing matrix
# A rail holds over so many times as many values as any of so many levels next to it.
PILE, NEIGHBOURS = 3, 16


def _dropouts(x: Array) -> Mask:
    """Long runs of one value, in a channel that seldom repeats itself, while others go on."""
    found = np.zeros(x.shape, dtype=bool)
    stride = SHORTEST_SILENCE // 2  # so that every run holds two such rows
    for channel in np.flatnonzero((x[stride::stride] == x[:-stride:stride]).any(0)):
        repeats = np.flatnonzero(x[1:, channel] == x[:-1, channel])
        is_flat = in_long_runs(repeats, len(x))
        if np.count_nonzero(~is_flat[repeats]) < np.count_nonzero(~is_flat) / 2:
            found[:, channel] = is_flat
    if found.any():
        found[in_long_runs(np.flatnonzero((x[1:] == x[:-1]).all(1)), len(x))] = False
    return found


def _spikes(x: Array) -> Mask:
    """Values far beyond the rest of their channel, in rows where no other channel is unusual."""
    found, tail = np.zeros(x.shape, dtype=bool), max(len(x) // 200, 4)
    if len(x) < 10 * tail or x.shape[1] < 2:
        return found
    halves = np.asfortranarray(x) / 2  # so that no difference overflows
    sizes = abs(halves - np.median(halves[:: max(len(x) // 64, 1)], axis=0))
    usual = np.partition(sizes, -tail, axis=0)[-tail]
    if (is_huge := (sizes / SPIKE > usual) & (usual > 0)).any():
        found = is_huge & (np.count_nonzero(sizes / 1.5 > usual, 1) == 1)[:, None]
    return found


def _is_rail(values: Array) -> bool:
    """Whether they pile up at their highest level, which the others reach without a gap."""
    # Rounded, since the levels that a periodic signal repeats differ in their last digits.
    rounded = np.round(values / (abs(values).max() or 1), 10)
    levels, counts = np.unique(rounded, return_counts=True)
    if len(levels) < 2 * NEIGHBOURS:
        return False
    gap, span = levels[-1] - levels[-2], levels[-2] - levels[-2 - NEIGHBOURS]
    return bool(counts[-1] > PILE * counts[-1 - NEIGHBOURS : -1].max() and gap < span)


def _rails(x: Array) -> tuple[Mask, Mask]:
    """The values that are held at the top of their channel's range, and those at its bottom."""
    columns = np.asfortranarray(x)
    ends = np.stack([columns.max(0, initial=-np.inf), columns.min(0, initial=np.inf)])
    at_end = ends[..., None] == columns.T  # (2, channels, n)
    counts, is_rail = np.count_nonzero(at_end, axis=2), np.zeros(ends.shape, dtype=bool)
    for side, channel in np.argwhere(counts > PILE):
        is_rail[side, channel] = _is_rail(columns[:, channel] * (-1.0) ** side)
    # A channel that seldom reaches its rail shows no pile, but may share that rail with another.
    is_rail |= np.isin(abs(ends), abs(ends[is_rail]))
    top, bottom = at_end & is_rail[..., None]
    return top.T, bottom.T


def clipped_sides(x: Array) -> Array:
    """1 where the true value is above the recorded one, -1 where it is below, and otherwise 0.

    A long run or a lone spike may be a fault that has driven the channel there, and says nothing.
    """
    top, bottom = _rails(x)
    sides = top.astype(np.int8) - bottom
    return np.asarray(sides * ~(_spikes(x) | _dropouts(x)) if sides.any() else sides)


def is_clipped(x: Array) -> Mask:
    """Of x's shape."""
    return np.asarray(np.logical_or(*_rails(x)))


def by_pattern(glitches: Mask) -> Iterator[tuple[Mask, Positions]]:
    """Each set of channels that fail together, with the rows in which they do."""
    spoilt = np.flatnonzero(glitches.any(1))
    patterns, kinds = np.unique(glitches[spoilt], axis=0, return_inverse=True)
    return ((pattern, spoilt[kinds.ravel() == kind]) for kind, pattern in enumerate(patterns))


def unexplained(glitches: Mask, x: Array, sensors: Sensors, loadings: Array) -> Mask | None:
    """Those that are not the work of one source, given (μ, Λ) from the other rows.

    A channel is rightly flat while the only source that it hears stands still. And with no sensor
    to spare, a rare event of a source may reach just one.
    """
    (p, m), left = loadings[:, 1:].shape, glitches.copy()
    unmixing = np.linalg.pinv(loadings[:, 1:])

    def sources_in(rows: Positions) -> Array:
        return np.asarray((sensors.standardise(x[rows]) - loadings[:, 0]) @ unmixing.T)

    spoilt = np.flatnonzero(glitches.any(1))
    for rows in np.split(spoilt, np.flatnonzero(np.diff(spoilt) > 1) + 1) if p >= m else []:
        sources = sources_in(rows)
        if len(rows) >= SHORTEST_SILENCE:
            is_still = (sources.std(0) < STILL) & (abs(sources.mean(0)) < ORDINARY)
            left[rows] &= not is_still.any()
        elif p == m > 1:
            second, first = np.sort(abs(sources))[:, -2:].T
            left[rows[second < np.maximum(ORDINARY, LEAKAGE * first)]] = False
    for rail in _rails(x):
        for channel in np.flatnonzero((rail & glitches).any(0)):
            rows = np.flatnonzero(rail[:, channel] & glitches[:, channel])
            left[rows, channel] = p != m or sources_in(rows).std(0).min() > STILL
    return left if left.any() else None


def find_glitches(x: Array) -> Mask | None:
    """Of x's shape. There are none if they would leave too few whole rows to learn from."""
    faults = (spikes := _spikes(x)) | _dropouts(x)
    for found in (faults | is_clipped(x), faults, spikes):
        whole = len(x) - np.count_nonzero(found.any(1)) if found.any() else len(x)
        if max(len(x) / 10, 10 * x.shape[1]) <= whole < len(x):
            return found
    return None
