"""The short-time Fourier transform, between signals and the core's fields."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conjugant._core import Field, Sound
from conjugant._typing import Array

USUAL_RATE, HIGHEST_RATE = 16_000.0, 10**7
OVERLAP = 3  # frames over each sample
CHUNK = 2**17  # numbers that are transformed at once, and stay in the cache
DIFFUSE_REACH = 60  # Hz on each side, over which the diffuse field is averaged


@dataclass(frozen=True)
class Frames:
    """Frames under a sin² window. Signals are (channels, n), and frame t ends at (t + 1) · hop.

    White noise of variance 1 has power 1 in each bin.
    """

    hop: int
    rate: float

    @classmethod
    def lasting(cls, seconds: float, rate: float) -> Frames:
        """Of about this length, and quick to transform."""
        wanted = max(seconds * rate / OVERLAP, 8)
        hops = [odd << round(math.log2(wanted / odd)) for odd in (1, 3, 5) if odd < wanted]
        return cls(min(hops, key=lambda hop: abs(hop - wanted)), rate)

    @property
    def length(self) -> int:
        return OVERLAP * self.hop

    @property
    def bins(self) -> int:
        return self.length // 2 + 1

    def bins_in(self, hertz: float) -> int:
        return round(hertz * self.length / self.rate)

    def hops_in(self, seconds: float) -> int:
        return max(round(seconds * self.rate / self.hop), 1)

    def times(self, count: int) -> Array:
        """The samples at the middle of the first frames."""
        return (np.arange(count) + 1 - OVERLAP / 2) * self.hop

    @cached_property
    def window(self) -> Array:
        window = np.sin(np.pi * (np.arange(self.length) + 0.5) / self.length) ** 2
        return np.asarray(window / np.linalg.norm(window))

    def _chunks(self, channels: int, count: int) -> list[tuple[int, int]]:
        """The first frame and the number of frames of each."""
        step = 2 * max(CHUNK // (2 * channels * self.length), 1)
        return [(first, min(step, count - first)) for first in range(0, count, step)]

    def analyse(self, signals: Array, highest: float = math.inf) -> Field:
        """The spectra, up to this frequency."""
        from scipy.fft import rfft

        (channels, n), lead = signals.shape, self.length - self.hop
        count = -(-n // self.hop) + OVERLAP - 1
        field = Field(
            min(self.bins, self.bins_in(min(highest, self.rate)) + 1), count, 2 * channels
        )
        for first, size in self._chunks(channels, count):
            start, stop = first * self.hop - lead, (first + size) * self.hop
            part = signals[:, max(start, 0) : stop]
            if start < 0 or stop > n:
                part = np.pad(part, [(0, 0), (max(-start, 0), max(stop - n, 0))])
            frames = sliding_window_view(part, self.length, 1)[:, :: self.hop]
            field.write_spectra(first, rfft(frames * self.window))
        return field

    def sound(self, signals: Array, highest: float = math.inf) -> Sound:
        return Sound(self.analyse(signals, highest), self.bins_in(DIFFUSE_REACH))

    def synthesise(self, spectra: Field, n: int) -> Array:
        """The signals whose spectra are closest to these."""
        from scipy.fft import irfft

        channels, window = spectra.width // 2, self.window * self.hop
        hops = np.zeros((channels, spectra.rows + OVERLAP - 1, self.hop))
        for first, size in self._chunks(channels, spectra.rows):
            frames = irfft(spectra.read_spectra(first, size), self.length)
            frames *= window
            for k, part in enumerate(np.split(frames, OVERLAP, axis=2)):
                hops[:, first + k : first + k + size] += part
        return hops[:, OVERLAP - 1 :].reshape(channels, -1)[:, :n]

    def mean_square(self, power: Array) -> Array:
        """Of a signal's frames, from their power summed over the bins."""
        return power * (2 / self.length)

    def spread_over_time(self, values: Array, n: int) -> Array:
        """From values (frames, channels) to (channels, n), with the weights of the synthesis."""
        weights = (self.hop * self.window**2).reshape(OVERLAP, self.hop)[::-1]
        spread = sliding_window_view(values.T, OVERLAP, 1) @ weights
        return np.asarray(spread.reshape(len(spread), -1)[:, :n])
