"""Finds the talkers from short frames: how many there are, and the delays with which they arrive.

It starts with twice as many classes, and merges the two most alike, one pair at a time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._core import Directions, Field, MixturePass, MixturePlan, Sound
from conjugant._typing import Array
from conjugant.separation.rooms.frames import OVERLAP, Frames

MOST_TALKERS = 8
CROWD = 5  # so many talkers are seldom heard alone, and need the largest start
FRAME, HIGHEST = 0.12, 8000  # seconds and Hz
BAND = 125, 4000  # Hz, in which signatures are compared
MOST_FRAMES, FRAMES_A_SECOND = 384, 16  # that are clustered
STARTS, STEPS = 20, 10  # of the k-means
PASSES, REACH, PRIOR_FRAMES = 5, 1000, 1.0  # of each mixture; the reach is in Hz
LEAST_ACTIVITY = 0.15  # added to each class's share of a frame, to make its first weight
CONTRAST = 0.4  # as in the core's `cross_phases`
OVERSAMPLING = 8  # of the delays, at a rate of 2 · HIGHEST
RUN = 0.4  # seconds; alternate runs give two estimates of each signature
LEAST_DISTINCT = 0.29  # for that many talkers


@dataclass(frozen=True)
class Talkers:
    delays: Array  # (talkers, microphones), in samples behind microphone 0
    signs: Array  # (microphones,): -1 for one that is wired the other way round
    activity: Array  # (times, talkers): how much is heard of each
    times: Array  # in samples
    reverberation: float  # seconds for the echoes to fall by 60 dB
    scores: dict[int, float] | None  # of each number of talkers, if that was left open

    def activity_around(self, times: Array, reach: int) -> Array:
        """The activity within so many samples of other times."""
        totals = np.cumsum(self.activity, 0).T
        ends = [np.interp([times - reach, times + reach], self.times, total) for total in totals]
        return np.diff(ends, axis=1)[:, 0].T


class _Classes(NamedTuple):
    delays: Array
    signs: Array
    activity: Array
    distinctness: float


def annealing(
    frames: Frames, microphones: int, reaches: list[float], onset_passes: int
) -> list[MixturePass]:
    """Passes that pool the weights over so many Hz, while the densities grow sharper."""
    powers = np.linspace(1.2, 2, len(reaches)) * np.sqrt(microphones / 2)
    return [
        MixturePass(
            half_powers=round(2 * power), reach=frames.bins_in(reach), on_onsets=i < onset_passes
        )
        for i, (power, reach) in enumerate(zip(powers.tolist(), reaches, strict=True))
    ]


def _reverberation(sound: Sound, frames: Frames) -> float:
    """Sound cannot die away faster than the room lets it, so the steepest falls show the time."""
    first, end = (frames.bins_in(hertz) // _core.cell_bins for hertz in BAND)
    energies, lag = sound.cell_energies(), 2
    energies = energies[: 1 - OVERLAP, min(first, energies.shape[1] - 1) : max(end, first + 1)]
    before, after = energies[:-lag], energies[lag:]
    is_loud = before > 0.03 * energies.mean(0) + 3 * np.quantile(energies, 0.1, axis=0)
    fall = np.quantile(np.log(np.r_[before[is_loud] / after[is_loud], 1.0]), 0.98)
    return float(math.log(1e6) * lag * frames.hop / frames.rate / max(fall, 1.0))


def _spherical_means(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Each point's projection on its cluster's centre, and 0 on the others: (points, count)."""
    sizes = np.square(points).sum(1) + 1e-300
    keys = np.log(sizes) + rng.gumbel(size=(STARTS, len(points)))  # draws in proportion to size
    centres = points[np.argsort(-keys)[:, np.arange(count) % len(points)]]
    for _ in range(STEPS):
        centres /= np.linalg.norm(centres, axis=2, keepdims=True) + 1e-150
        projections = centres @ points.T
        is_member = projections == projections.max(1, keepdims=True)
        centres = is_member @ points
    projections *= is_member
    return np.asarray(np.maximum(projections[projections.sum((1, 2)).argmax()], 0).T)


def _cluster_frames(
    directions: Directions, frames: Frames, count: int, rng: np.random.Generator
) -> Array:
    """How strongly each frame belongs to each class. Only the strongest onsets take part."""
    onsets = directions.onsets()
    step = max(frames.hops_in(1 / FRAMES_A_SECOND), -(-len(onsets) // MOST_FRAMES))
    runs = np.pad(onsets, (0, -len(onsets) % step)).reshape(-1, step)
    chosen = runs.argmax(1) + step * np.arange(len(runs))
    likeness = directions.likeness(chosen.tolist())
    sizes = np.sqrt(likeness.diagonal() + 0.3 * likeness.diagonal().mean() + 1e-300)
    likeness /= sizes * sizes[:, None]
    likeness[abs(chosen - chosen[:, None]) < 2 * OVERLAP] = 0  # neighbours are alike in any case
    values, vectors = np.linalg.eigh(likeness)
    activity = np.zeros((len(onsets), count))
    points = vectors[:, -count:] * np.sqrt(abs(values[-count:]))
    activity[chosen] = _spherical_means(points, count, rng)
    return activity


def _correlations(sound: Sound, shares: Field) -> Array:
    """Of each class between each microphone and microphone 0: (classes, microphones, lags)."""
    from scipy.fft import irfft, next_fast_len

    phases = _core.cross_phases(sound, shares, CONTRAST)
    spectra = phases.read_spectra(0, phases.rows)[1:].swapaxes(0, 1).astype(np.complex64)
    return np.asarray(irfft(spectra, next_fast_len(2 * OVERSAMPLING * (phases.bins - 1), True)))


def _peaks(correlations: Array, signs: Array) -> tuple[Array, Array]:
    """Their lags (classes, microphones) in frame lengths, and each class's mean height."""
    upright = correlations * signs[1:, None].astype(correlations.dtype)
    lags = (upright.argmax(2) / upright.shape[2] + 0.5) % 1 - 0.5
    return np.c_[np.zeros(len(lags)), lags], upright.max(2).mean(1)


def _merged(values: Array, distances: Array) -> Array:
    """The values (classes, ...), with the sum of the two closest classes in place of both."""
    one, other = divmod((distances + np.diag([np.inf] * len(values))).argmin(), len(values))
    values = values.copy()
    values[one] += values[other]
    return np.delete(values, other, 0)


def _distinctness(distances: Array, peaks: Array) -> float:
    """Near 0 unless every class is a talker, with a signature and a direct path of its own.

    The signatures of k talkers span k - 1 dimensions, of which classical scaling gives the
    variances. This is the geometric mean of the least of them and of the weakest path's strength.
    """
    contrasts = np.linalg.qr(np.diff(np.eye(len(distances))))[0]
    variance = np.linalg.eigvalsh(contrasts.T @ distances @ contrasts / -2)[0]
    return float(np.sqrt(max(variance, 0) * max(peaks.min(), 0) / (peaks.mean() + 1e-300)))


def first_weights(activity: Array) -> Array:
    """For a mixture, from how much is heard of each class in each frame."""
    return np.asarray(activity / (activity.sum(1, keepdims=True) + 1e-9) + LEAST_ACTIVITY)


def _shrinking_mixtures(
    sound: Sound, frames: Frames, most: int, fewest: int, rng: np.random.Generator
) -> dict[int, _Classes]:
    """A fit for each number of classes, each from the one before."""
    directions = Directions(sound, *map(frames.bins_in, BAND))
    passes = annealing(frames, sound.x.width // 2, [REACH] * PASSES, PASSES)
    plan = MixturePlan(passes=passes, prior_frames=PRIOR_FRAMES)
    activity = _cluster_frames(directions, frames, most, rng)
    correlations = _correlations(sound, Field.repeating(sound.x.bins, activity))
    is_upright = correlations.max(2).sum(0) >= -correlations.min(2).sum(0)
    signs, fits = np.r_[1, np.where(is_upright, 1.0, -1.0)], {}
    for count in range(most, fewest - 1, -1):
        scales = _core.direct_paths(sound, _peaks(correlations, signs)[0], signs)
        mixture = _core.fit_mixture(sound, scales, first_weights(activity), plan)
        correlations, distinctness = _correlations(sound, mixture.shares), 0.0
        delays, heights = _peaks(correlations, signs)
        if count > fewest:
            distances = directions.distances(mixture.shares, frames.hops_in(RUN))
            distinctness = _distinctness(distances, heights)
            correlations = _merged(correlations, distances)
            activity = _merged(mixture.activity.T, distances).T
        fits[count] = _Classes(delays * frames.length, signs, mixture.activity, distinctness)
    return fits


def _count_scores(fits: dict[int, _Classes]) -> dict[int, float]:
    margins = [fits[k].distinctness - LEAST_DISTINCT for k in range(2, MOST_TALKERS + 1)]
    return dict(enumerate(np.cumsum([0, *margins]).tolist(), 1))


def find_talkers(
    signals: Array, rate: float, count: int | None, rng: np.random.Generator
) -> Talkers:
    """Of signals (microphones, n). Without a count, it scores each one and takes the best."""
    frames, scores = Frames.lasting(FRAME, rate), None
    sound = frames.sound(signals, HIGHEST)
    if count is not None:
        most = 2 * (count if count < CROWD else MOST_TALKERS)
        found = _shrinking_mixtures(sound, frames, most, count, rng)[count]
    else:
        for most in (2 * CROWD, 2 * MOST_TALKERS):
            fits = _shrinking_mixtures(sound, frames, most, 1, rng)
            scores = _count_scores(fits)
            found = fits[max(scores, key=scores.__getitem__)]
            if len(found.delays) < CROWD:
                break
    delays, signs, activity, _ = found
    times = frames.times(len(activity))
    return Talkers(delays, signs, activity, times, _reverberation(sound, frames), scores)
