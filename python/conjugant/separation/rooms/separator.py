"""The fitted room model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from conjugant import _core
from conjugant._typing import Array, ArrayLike, Mask, Positions
from conjugant.results.diagnostics import warn
from conjugant.results.summary import Axes
from conjugant.separation.blocks import gathered, in_blocks
from conjugant.separation.outcome import Separator
from conjugant.separation.recording import Samples, is_audible, with_silence
from conjugant.separation.rooms import filtering
from conjugant.separation.rooms.filtering import Filter, Room
from conjugant.separation.rooms.microphones import MOST_GAPS, gap_shares, without_gaps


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
    for place, microphone in enumerate(block.microphones):
        images[microphone] = fitted.sources(place)[chosen].sum(0)
    # Microphones that the filter has not heard get filters of their own, a few at a time.
    others = np.setdiff1d(np.arange(len(z)), block.microphones)
    for first in range(0, len(others), _core.most_microphones):
        group = others[first : first + _core.most_microphones]
        heard = np.r_[group, block.microphones][: _core.most_microphones]
        own = filtering.refine(z[heard], fitted.sources(), fitted.frames)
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

    def _block(self, x: Array, first_row: int) -> Block | None:
        """None if all is silent."""
        z, rate, kept = self.sensors.standardise(x), self.room.rate, self.sensors.kept
        if not (audible := is_audible(z)).any():
            return None
        z = z if audible.all() else z[audible]
        if (gaps := gap_shares(z, rate)).max() > MOST_GAPS:
            warn(
                f"Between {first_row / rate:.0f} and {(first_row + len(x)) / rate:.0f} s,"
                f" {self.sensors.label(kept[gaps.argmax()])} is dead for {gaps.max():.0%} of the"
                " time, so the sources are less clean there.",
                UserWarning,
            )
        working = np.flatnonzero(without_gaps(gaps[self.microphones]))
        microphones = self.microphones[working]
        fitted = filtering.apply(z.T[microphones], self.room.heard_by(working))
        return Block(z, audible, microphones, fitted)

    def as_rows(self, block: Block, signals: Array) -> Array:
        """From signals at the first microphone of a block's filter to rows in the user's units."""
        scale = self.sensors.scale[self.sensors.kept[block.microphones[0]]]
        return with_silence(signals.T * scale, block.audible)

    def over_blocks(
        self, samples: Samples, width: int, work: Callable[[Block], Array], progress: bool | None
    ) -> Iterator[Array]:
        """The rows, of this width, that `work` gives for each block. They are 0 in silence."""

        def of_rows(x: Array, first_row: int) -> Array:
            block = self._block(x, first_row)
            return work(block) if block else np.zeros((len(x), width))

        return in_blocks(samples, self.room.rate, of_rows, progress)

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

        blocks = self.over_blocks(samples, samples.width, negative_images, None)
        cleaned = gathered(blocks, len(samples), samples.width)
        cleaned += samples.table[:]
        return cleaned
