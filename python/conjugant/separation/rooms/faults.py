"""The ways in which a microphone fails. Each check takes standardised rows (n, channels)."""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array, Mask

GAP = 0.02  # seconds for which a working microphone is never constant while others hear something
MOST_GAPS = 0.02  # of the time
MOST_CLIPPED = 0.001  # of the samples
DEAD, DEAF = "is dead for part of the time", "shares no sound with the others"
CLIPPED = "is clipped, which distorts the sources"


def has_gaps(z: Array, rate: float) -> Mask:
    """For each channel, whether it is often constant while another is loud."""
    length = max(round(GAP * rate), 8)
    pieces = z.T[:, : len(z) // length * length].reshape(z.shape[1], -1, length)
    ranges = np.ptp(pieces, axis=2)
    gaps = (ranges == 0) & (ranges > 0.1).any(0)
    return np.asarray(gaps.sum(1) > MOST_GAPS * ranges.shape[1])


def is_clipped(z: Array) -> Mask:
    """For each channel, whether it often sits at the loud ends of its range."""
    high, low = z.max(0), z.min(0)
    extremes = (z == high).sum(0) + (z == low).sum(0) - 2
    return np.asarray((extremes > MOST_CLIPPED * len(z)) & (high > 0.5) & (low < -0.5))


def spared(is_faulty: Mask) -> Mask:
    """The channels to go on with: the sound ones, or all if that would leave fewer than two."""
    return ~is_faulty if (~is_faulty).sum() >= 2 else np.ones_like(is_faulty)
