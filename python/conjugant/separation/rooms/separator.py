"""The fitted room model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from conjugant import _core
from conjugant._typing import Array, ArrayLike, Mask, Positions
from conjugant._warnings import warn
from conjugant.results.summary import Axes
from conjugant.separation.blocks import gathered, in_blocks
from conjugant.separation.outcome import Separator
from conjugant.separation.recording import Samples, is_audible, with_silence
from conjugant.separation.rooms import filtering
from conjugant.separation.rooms.echoes import SHORTEST, glimpse, has_kin
from conjugant.separation.rooms.faults import CLIPPED, DEAD, DEAF, has_gaps, is_clipped, spared
from conjugant.separation.rooms.filtering import Filter, Room


@dataclass(frozen=True)
class Block:
    """A stretch of a recording, with the model fitted to it."""

    z: Array  # its audible rows, from all the sensors that were kept
    audible: Mask
    microphones: Positions  # the columns of z that the filter uses
    filter: Filter


def _images(block: Block, chosen: Positions) -> Array:
    """What these sources add to each column of z: (columns, samples)."""
    z, fitted = block.z.T, block.filter
    images = np.empty_like(z)
    sources = fitted.sources()
    for place, microphone in enumerate(block.microphones):
        images[microphone] = (fitted.sources(place) if place else sources)[chosen].sum(0)
    # Microphones that the filter has not heard get filters of their own, a few at a time.
    others = np.setdiff1d(np.arange(len(z)), block.microphones)
    for first in range(0, len(others), _core.most_microphones):
        group = others[first : first + _core.most_microphones]
        heard = np.r_[group, block.microphones][: _core.most_microphones]
        own = filtering.refine(z[heard], sources, fitted.frames)
        for place, microphone in enumerate(group):
            images[microphone] = own.sources(place)[chosen].sum(0)
    return images


@dataclass(frozen=True, eq=False, repr=False)
class RoomSeparator(Separator):
    microphones: Positions  # those that the room was learnt from, among the sensors that were kept
    room: Room
    echoes = True

    @property
    def n_sources(self) -> int:
        return len(self.room.delays)

    def axes(self) -> Axes:
        sensor, source = ("sensor", self.sensors.names), ("source", None)
        return {"level": (sensor, source), "noise_level": (sensor,), "delay": (sensor, source)}

    def source_prior(self) -> None:
        return None

    def unmixing(self) -> Array:
        raise AttributeError(
            "the room model has no unmixing matrix, since its filter changes with frequency and"
            " time; use transform, or fit with echoes=False"
        )

    def _faults(self, z: Array) -> dict[str, Mask]:
        """Which of the room's microphones have each fault in these rows."""
        z, rate = z[:, self.microphones], self.room.rate
        is_deaf = np.zeros(z.shape[1], dtype=bool)
        # In a pause no microphone shares anything, and that is no fault.
        if len(z) >= SHORTEST * rate and (kin := has_kin(glimpse(z, rate))).any():
            is_deaf = ~kin
        is_dead = has_gaps(z, rate)
        return {DEAD: is_dead, DEAF: is_deaf & ~is_dead, CLIPPED: is_clipped(z)}

    def _block(self, x: Array) -> tuple[Block | None, list[str]]:
        """The block, or None if all is silent; and what is wrong with it."""
        z, channels = self.sensors.standardise(x), self.sensors.kept[self.microphones]
        if not (audible := is_audible(z)).any():
            return None, []
        z = z if audible.all() else z[audible]
        faults = self._faults(z)
        words = [
            f"{self.sensors.label(i)} {fault}" for fault in faults for i in channels[faults[fault]]
        ]
        working = np.flatnonzero(spared(faults[DEAD] | faults[DEAF]))
        if working[0] > 0:
            words.append(f"{self.sensors.label(channels[working[0]])} stands in for the first")
        fitted = filtering.apply(z.T[self.microphones[working]], self.room.heard_by(working))
        return Block(z, audible, self.microphones[working], fitted), words

    def as_rows(self, block: Block, signals: Array) -> Array:
        """From signals at the first microphone of a block's filter to rows in the user's units.

        One that stands in for the room's first takes its gain and polarity.
        """
        sign = self.room.signs[self.microphones == block.microphones[0]][0]
        scale = self.sensors.scale[self.sensors.kept[self.microphones[0]]]
        return with_silence(signals.T * (sign * scale), block.audible)

    def over_blocks(
        self, samples: Samples, width: int, work: Callable[[Block], Array], progress: bool | None
    ) -> Iterator[Array]:
        """The rows, of this width, that `work` gives for each block. They are 0 in silence."""
        rate = self.room.rate
        spans: dict[str, list[float]] = {}  # of each fault, in seconds

        def of_rows(x: Array, first_row: int) -> Array:
            block, faults = self._block(x)
            for fault in faults:
                spans.setdefault(fault, [first_row / rate, 0])[1] = (first_row + len(x)) / rate
            return work(block) if block else np.zeros((len(x), width))

        yield from in_blocks(samples, rate, of_rows, progress)
        if spans:
            said = (f"between {a:.0f} and {b:.0f} s, {fault}" for fault, (a, b) in spans.items())
            warn(f"The sources are less clean in places: {'; '.join(said)}.", UserWarning)

    def stream(self, samples: Samples, rate: float) -> Iterator[Array]:
        return self.over_blocks(
            samples, self.n_sources, lambda block: self.as_rows(block, block.filter.sources()), None
        )

    def sources_of(self, samples: Samples, reference: ArrayLike | None) -> Array:
        return gathered(self.stream(samples, self.room.rate), len(samples), self.n_sources)

    def without(self, samples: Samples, chosen: Positions, reference: ArrayLike | None) -> Array:
        def negative_images(block: Block) -> Array:
            to_sensors = self.sensors.expansion.T * self.sensors.scale
            return with_silence(-_images(block, chosen).T @ to_sensors, block.audible)

        for channel in self.sensors.unexplained:
            warn(
                f"The fit set {self.sensors.label(channel)} aside, so it is left as it is.",
                UserWarning,
            )
        blocks = self.over_blocks(samples, samples.width, negative_images, None)
        cleaned = gathered(blocks, len(samples), samples.width)
        cleaned += samples.table[:]
        return cleaned
