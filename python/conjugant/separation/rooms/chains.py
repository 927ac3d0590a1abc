"""The Gibbs sampler of the room model (cpp/conjugant/rooms/gibbs.hpp).

Its priors are centred on the estimate, and say how far the truth may lie from it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant import _core
from conjugant._core import RoomPrior
from conjugant._memory import require_memory
from conjugant._typing import Array
from conjugant.results.schedule import Schedule
from conjugant.separation.rooms.filtering import Filter
from conjugant.separation.rooms.talkers import MOST_TALKERS

PRIOR = RoomPrior(shape=3.0, frames=8.0)


@dataclass(frozen=True)
class Posterior:
    """In standardised units. The sources are at microphone 0."""

    mean: Array  # (sources, n)
    sd: Array
    squares: Array  # (chain, draw, microphones, classes): sums over the samples
    r_hat: Array  # of each source, with its variances summed over all points


def require_room(schedule: Schedule) -> None:
    draws = float(schedule.chains) * schedule.draws
    require_memory(40 * draws * _core.most_microphones * (MOST_TALKERS + 1))


def _with_misfit(variance: Array, mean: Array, fitted: Filter) -> Array:
    """The posterior variance (sources, n), with that of the errors that the model cannot see.

    The rough sources rest on other assumptions, so their squared distance from the mean measures
    those. It also shows at which moments of a long frame the errors lie.
    """
    from scipy.ndimage import uniform_filter1d

    def smoothed(values: Array, length: int) -> Array:
        return np.maximum(uniform_filter1d(values, length), 0)

    misfit = smoothed(np.square(mean - fitted.rough), 2 * fitted.short_frames.hop) + 1e-3 * variance
    return np.asarray(
        misfit + variance * misfit / (smoothed(misfit, fitted.frames.length) + 1e-150)
    )


def run(fitted: Filter, schedule: Schedule) -> Posterior:
    frames, state, x = fitted.frames, fitted.state, fitted.sound.x
    with schedule:
        found = _core.sample_room(x, state, state, PRIOR, schedule)
    mean, variances = fitted.signals_of(found.means), found.variances
    variance = frames.spread_over_time(frames.mean_square(variances), fitted.n).T
    within = variances.sum(0) - found.between_chains
    between = found.between_chains * schedule.chains / max(schedule.chains - 1, 1)
    return Posterior(
        mean,
        np.sqrt(_with_misfit(variance, mean, fitted)),
        fitted.sums_of_squares(
            found.energies.T.reshape(schedule.chains, schedule.draws, x.width // 2, -1)
        ),
        np.sqrt(1 + between / (within + 1e-300)),
    )
