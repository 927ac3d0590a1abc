"""From the talkers' delays to a Wiener filter, in two steps with ever longer frames.

A mixture of directions first shares each point of the spectra out among the talkers. Those rough
sources start the climb to the mode of the room model.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conjugant import _core
from conjugant._core import ClimbPlan, Field, MixturePass, MixturePlan, RoomState, Sound
from conjugant._storage import StoredRecord
from conjugant._typing import Array, Positions
from conjugant.separation.blocks import BLOCK
from conjugant.separation.rooms.frames import Frames
from conjugant.separation.rooms.talkers import Talkers, annealing, first_weights

MIXTURE_PASSES, ONSET_PASSES = 12, 7  # the first of them weigh onsets, which have the fewest echoes
FIXED_PASSES = 5  # of the mixture, once its covariances are known
WIDEST, NARROWEST = 2000, 150  # Hz on each side that share the mixture's weights, first and last
CLIMB_PASSES = 6  # more would fit the model's flaws
MIXTURE_PRIOR, CLIMB_PRIOR = 1.0, 0.5  # the weight of each covariance's prior, in frames
POWER_SHAPE, POWER_REACH = 1.0, 8  # of the powers' prior; and the Hz on each side that it pools
SHORT_FRAME = 0.06  # seconds, in which the sources are sharpened


@dataclass(frozen=True, eq=False, repr=False)
class Room(StoredRecord):
    """What has been learnt of a room. Each matrix is p² reals, as the core packs them."""

    rate: float
    delays: Array  # (sources, p), in samples
    signs: Array  # (p,): -1 for a microphone that is inverted
    mixture_hop: int
    directions: Array  # (bins, sources, p, p): the mixture's covariances
    filter_hop: int
    covariances: Array  # (bins, sources + 1, p, p): the model's, with the noise last

    @property
    def frames(self) -> Frames:
        """Of the model."""
        return Frames(self.filter_hop, self.rate)

    def heard_by(self, microphones: Positions) -> Room:
        if len(microphones) == self.directions.shape[-1]:
            return self
        part = (..., microphones[:, None], microphones)
        return replace(
            self,
            delays=self.delays[:, microphones],
            signs=self.signs[microphones],
            directions=self.directions[part],
            covariances=self.covariances[part],
        )


@dataclass(frozen=True)
class Filter:
    """The model, fitted to some signals."""

    frames: Frames
    sound: Sound
    state: RoomState
    rough: Array  # (sources, n): what the climb started from

    @property
    def n(self) -> int:
        return len(self.rough.T)

    @property
    def short_frames(self) -> Frames:
        return Frames.lasting(SHORT_FRAME, self.frames.rate)

    @cached_property
    def _weighted(self) -> Field:
        return _core.precision_weighted(self.sound, self.state)

    def sources(self, microphone: int = 0) -> Array:
        """(sources, n), as this microphone hears them."""
        return self.signals_of(_core.images(self.state, self._weighted, microphone))

    def signals_of(self, spectra: Field) -> Array:
        """From the sources' spectra, with the errors in their pauses taken out."""
        short = self.short_frames
        spectra = short.analyse(self.frames.synthesise(spectra, self.n))
        _core.sharpen(spectra, self.frames.length // (2 * short.hop))
        return short.synthesise(spectra, self.n)

    def sums_of_squares(self, energies: Array) -> Array:
        """Over the samples, from energies that are summed over the bins and frames."""
        return self.frames.mean_square(energies) * self.frames.hop


def _as_field(matrices: Array) -> Field:
    return Field.of(matrices.reshape(*matrices.shape[:2], -1))


def _as_matrices(field: Field, p: int) -> Array:
    return field.values().reshape(field.bins, field.rows, p, p)


def _frames_for(talkers: Talkers, seconds: float, rate: float) -> tuple[Frames, Frames]:
    """For the mixture and the model. A frame should hold the echoes, but there must be enough.

    These powers were fitted on simulated rooms, about a reverberation time of 0.35 s and 8 s of
    speech.
    """
    echoes = float(np.clip(talkers.reverberation, 0.1, 0.8)) / 0.35
    plenty = (min(seconds, BLOCK) / 8) ** 0.35
    return (
        Frames.lasting(0.22 * echoes**0.9 * plenty, rate),
        Frames.lasting(0.68 * echoes**0.7 * plenty, rate),
    )


def _mixture_passes(frames: Frames, p: int, count: int, on_onsets: int) -> list[MixturePass]:
    return annealing(frames, p, np.geomspace(WIDEST, NARROWEST, count).tolist(), on_onsets)


def refine(
    signals: Array, rough: Array, frames: Frames, covariances: Field | None = None
) -> Filter:
    """The climb from rough sources. Covariances that are not given are learnt."""
    plan = ClimbPlan(
        passes=CLIMB_PASSES,
        shape=POWER_SHAPE,
        reach=max(frames.bins_in(POWER_REACH), 1),
        prior_frames=CLIMB_PRIOR if covariances is None else None,
    )
    sound = frames.sound(signals)
    state = _core.fit_room(sound, frames.analyse(rough), covariances, plan)
    return Filter(frames, sound, state, rough)


def learn(signals: Array, rate: float, talkers: Talkers) -> tuple[Room, Filter]:
    p, n = signals.shape
    frames, long_frames = _frames_for(talkers, n / rate, rate)
    sound = frames.sound(signals)
    passes = _mixture_passes(frames, p, MIXTURE_PASSES, ONSET_PASSES)
    plan = MixturePlan(passes=passes, prior_frames=MIXTURE_PRIOR)
    scales = _core.direct_paths(sound, talkers.delays / frames.length, talkers.signs)
    activity = talkers.activity_around(frames.times(sound.x.rows), frames.hop)
    mixture = _core.fit_mixture(sound, scales, first_weights(activity), plan)
    rough = frames.synthesise(_core.shared_out(sound, mixture.shares), n)
    order = np.argsort(-np.einsum("kn,kn->k", rough, rough), kind="stable")
    fitted = refine(signals, rough[order], long_frames)
    directions = _as_matrices(mixture.covariances, p)[:, order]
    covariances = _as_matrices(fitted.state.covariances, p)
    paths = talkers.delays[order], talkers.signs
    return Room(rate, *paths, frames.hop, directions, long_frames.hop, covariances), fitted


def apply(signals: Array, room: Room) -> Filter:
    """The filter for other signals from the same room. Only the powers are fitted."""
    frames = Frames(room.mixture_hop, room.rate)
    sound = frames.sound(signals)
    passes = _mixture_passes(frames, len(signals), FIXED_PASSES, 0)
    plan = MixturePlan(passes=passes, prior_frames=None)
    mixture = _core.fit_mixture(sound, _as_field(room.directions), np.empty((0, 0)), plan)
    rough = frames.synthesise(_core.shared_out(sound, mixture.shares), signals.shape[1])
    return refine(signals, rough, room.frames, _as_field(room.covariances))
