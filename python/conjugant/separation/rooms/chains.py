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
from conjugant.inference.schedule import Schedule
from conjugant.separation.rooms.filtering import Filter
from conjugant.separation.rooms.talkers import MOST_TALKERS

PRIOR = RoomPrior(shape=5.0, frames=8.0)
FLAW_BY_OVERLAP, FLAW_BY_DISTANCE = 1.25, 0.25  # fitted to the coverage in many rooms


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


def _smoothed(values: Array, length: int) -> Array:
    from scipy.ndimage import uniform_filter1d

    return np.maximum(uniform_filter1d(values, length), 0)


def _variance(of_frames: Array, mean: Array, fitted: Filter) -> Array:
    """Of the sources' errors, (sources, n), from the posterior variances summed over the bins."""
    frames, short = fitted.frames, fitted.short_frames
    posterior = frames.spread_over_time(frames.mean_square(of_frames), fitted.n)
    # Within a long frame, errors lie where the sources overlap.
    overlap = short.spread_over_time(
        short.mean_square(_core.overlaps(short.analyse(mean))), fitted.n
    )
    shape = overlap + 0.01 * posterior + 1e-150
    posterior *= shape / (_smoothed(shape, frames.length) + 1e-150)
    # The model cannot see its own flaws. They grow with the overlap, and with the distance from the
    # rough sources, which rest on other assumptions.
    distance = _smoothed(np.square(mean - fitted.rough), 2 * short.hop)
    return np.asarray(posterior + FLAW_BY_OVERLAP * overlap + FLAW_BY_DISTANCE * distance)


def run(fitted: Filter, schedule: Schedule) -> Posterior:
    state, x = fitted.state, fitted.sound.x
    with schedule:
        found = _core.sample_room(x, state, state, PRIOR, schedule)
    mean, variances = fitted.signals_of(found.means), found.variances
    within = variances.sum(0) - found.between_chains
    between = found.between_chains * schedule.chains / max(schedule.chains - 1, 1)
    return Posterior(
        mean,
        np.sqrt(_variance(variances, mean, fitted)),
        fitted.sums_of_squares(
            found.energies.T.reshape(schedule.chains, schedule.draws, x.width // 2, -1)
        ),
        np.sqrt(1 + between / (within + 1e-300)),
    )
