"""Rows in which some channels are clipped, and so give only a bound."""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array, Mask
from conjugant.separation.instantaneous.glitches import by_pattern
from conjugant.separation.recording import Recording

JITTER = 1e-10  # a variance that keeps channels without noise from being known exactly
ROUNDS = 4


def given_bounds(
    mixing: Array, noise: Array, is_lost: Mask, z: Array, sides: Array
) -> tuple[Array, Array]:
    """The means and sds of the sources and then the lost channels, given centred rows z.

    A lost channel lies above its value where `sides` is 1, below it where -1, and anywhere where 0.
    Such rows are louder than the rest, so a few rounds of EM find the sources' sizes in them.
    """
    m = mixing.shape[1]
    sizes = np.ones(m + is_lost.sum())
    for _ in range(ROUNDS):
        mean, sd = (sizes * each for each in _moments(mixing * sizes[:m], noise, is_lost, z, sides))
        sizes[:m] = np.sqrt(np.maximum(np.mean(mean**2 + sd**2, 0)[:m], 1))
    return mean, sd


def unclipped(x: Array, sides: Array, whole: Recording, filters: Array) -> Array:
    """With the clipped values at their means, given the whole rows and the sources' filters."""
    sensors, covariance = whole.sensors, whole.z.T @ whole.z / len(whole.z)
    mixing = sensors.expansion @ covariance @ filters.T
    noise = sensors.expansion @ covariance @ sensors.expansion.T - mixing @ mixing.T
    result = x.copy()
    for is_lost, rows in by_pattern(sides != 0):
        z = (x[rows] - sensors.centre) / sensors.scale
        z[:, is_lost] = given_bounds(mixing, noise, is_lost, z, sides[rows])[0][:, len(filters) :]
        result[np.ix_(rows, is_lost)] = (sensors.centre + z * sensors.scale)[:, is_lost]
    return result


def _moments(
    mixing: Array, noise: Array, is_lost: Mask, z: Array, sides: Array
) -> tuple[Array, Array]:
    """For standard normal sources. Each bound in turn gives the moments of a truncated normal."""
    from scipy.special import erfcx

    m, works = mixing.shape[1], ~is_lost
    joint = np.block([[np.eye(m), mixing.T], [mixing, mixing @ mixing.T + noise]])
    hidden, seen = np.r_[np.ones(m, dtype=bool), is_lost], np.r_[np.zeros(m, dtype=bool), works]
    cross = joint[np.ix_(seen, hidden)]
    gain = np.linalg.lstsq(joint[np.ix_(seen, seen)], cross, 1e-14)[0]
    mean = z[:, works] @ gain
    cov = np.tile(joint[np.ix_(hidden, hidden)] - cross.T @ gain, (len(z), 1, 1))
    for i, channel in enumerate(np.flatnonzero(is_lost), m):
        rows = np.flatnonzero(sides[:, channel])
        side, sd = sides[rows, channel], np.sqrt(np.maximum(cov[rows, i, i], 0) + JITTER)
        bound = side * (z[rows, channel] - mean[rows, i]) / sd
        shift = np.sqrt(2 / np.pi) / erfcx(bound / np.sqrt(2))  # E[t | t > bound]
        shrinkage = np.clip(shift * (shift - bound), 0, 1)  # 1 - Var[t | t > bound]
        pull = cov[rows, i] / sd[:, None]
        mean[rows] += (side * shift)[:, None] * pull
        cov[rows] -= shrinkage[:, None, None] * pull[:, :, None] * pull[:, None]
    return mean, np.sqrt(np.maximum(cov.diagonal(0, 1, 2), 0))
