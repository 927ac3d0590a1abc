"""The fitted room model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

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
    """The model, fitted to the audible rows of a stretch of a recording."""

    filter: Filter
    audible: Mask
    microphones: Positions  # that work here, among the sensors that were kept
    scale: Array  # of each of them

    def as_rows(self, signals: Array, microphone: int = 0) -> Array:
        """From (count, samples) at one of those microphones to rows in the user's units."""
        return with_silence(signals.T * self.scale[microphone], self.audible)


@dataclass(frozen=True, eq=False, repr=False)
class RoomSeparator(Separator):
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
        microphones = np.flatnonzero(without_gaps(gaps))
        fitted = filtering.apply(z.T[microphones], self.room.heard_by(microphones))
        return Block(fitted, audible, microphones, self.sensors.scale[kept[microphones]])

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
            samples, self.n_sources, lambda block: block.as_rows(block.filter.sources()), None
        )

    def sources_of(self, samples: Samples, reference: ArrayLike | None) -> Array:
        return gathered(self.stream(samples, self.room.rate), len(samples), self.n_sources)

    def without(self, samples: Samples, chosen: Positions, reference: ArrayLike | None) -> Array:
        def negative_images(block: Block) -> Array:
            microphones = range(len(block.microphones))
            images = np.array([block.filter.sources(i)[chosen].sum(0) for i in microphones])
            to_sensors = self.sensors.expansion[:, block.microphones].T * self.sensors.scale
            return with_silence(-images.T @ to_sensors, block.audible)

        blocks = self.over_blocks(samples, samples.width, negative_images, None)
        cleaned = gathered(blocks, len(samples), samples.width)
        cleaned += samples.table[:]
        return cleaned
