"""Undoes a filter that all the channels have been through.

Such a filter keeps the mixing matrix. But it makes the samples depend on each other and look more
normal, and it colours the noise, which every prior takes to be white.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from conjugant._storage import StoredRecord
from conjugant._typing import Array, Mask

# The noise spectrum's lowest level may be rounding, or a later stage's noise. In units of it:
HEADROOM = 100.0  # what is weaker than this is not raised
STOP_BAND = 1000.0  # a peak above this shows a filter
EMPTY_BAND = 30_000.0  # a peak above this shows a band that is empty, and not just quiet
DEEPEST = 1e-10  # of the peak; a lower level is the window's leakage
SHORTEST_FRAME, LONGEST_FRAME, FEWEST_FRAMES = 32, 256, 12


@dataclass(frozen=True, eq=False, repr=False)
class Equaliser(StoredRecord):
    """A filter, after which it may cut out the bands that are empty, and so leave fewer rows."""

    taps: Array
    live: Mask  # for each of some equally wide bands
    dependence: float  # Σρ² over the noise's autocorrelations, before the filter

    def _live_bins(self, n: int) -> Mask:
        return self.live[np.arange(n) * len(self.live) // n]

    def apply(self, z: Array) -> Array:
        """The rows in which the filter lies wholly on z."""
        from scipy import fft

        size = fft.next_fast_len(len(z), real=True)
        spectra = fft.rfft(z.T, size) * fft.rfft(self.taps, size)
        even = fft.irfft(spectra, size)[:, len(self.taps) - 1 : len(z)]
        if not self.live.all():
            bins = self._live_bins(even.shape[1])
            even = fft.idct(fft.dct(even)[:, bins]) * bins.mean()
        return np.asarray(even.T)

    def sources_of(self, z: Array, unmixing: Array, even: Array, denoised: Array) -> Array:
        """Those of z, less the noise that was taken out of those of its filtered rows `even`."""
        return np.asarray(z @ unmixing.T - self._restore(even @ unmixing.T - denoised, len(z)))

    def at_nearest_rows(self, values: Array, n: int) -> Array:
        """From values for the filtered rows to values for the n rows of the recording."""
        places = (np.arange(n) - len(self.taps) / 2) * len(values) / (n - len(self.taps))
        return values.take(places.astype(int), 0, mode="clip")

    def _restore(self, even: Array, n: int) -> Array:
        """n rows that `apply` turns into these, with nothing in the bands that were cut out."""
        from scipy import fft

        rows, even = n + 1 - len(self.taps), even.T
        if not self.live.all():
            bins, cosines = self._live_bins(rows), np.zeros((len(even), rows))
            cosines[:, bins] = fft.dct(even) / bins.mean()
            even = fft.idct(cosines)
        size = fft.next_fast_len(n + 4 * len(self.taps), real=True)
        gain = fft.rfft(self.taps, size)
        spectra = fft.rfft(np.pad(even, [(0, 0), (n - rows, 0)]), size)
        least = 0.01 * np.quantile(abs(gain), 0.05) ** 2  # in case the gain passes through 0
        return np.asarray(fft.irfft(spectra * gain.conj() / (abs(gain) ** 2 + least), size).T[:n])


class Equalisers(NamedTuple):
    """A spectrum does not show a filter's phase, so there is one for each usual kind."""

    symmetric: Equaliser
    causal: Equaliser
    compact: Equaliser | None  # the first, without the empty bands, if there are any


@cache
def _window(frame: int) -> Array:
    return np.kaiser(frame, 13)


def _periodograms(series: Array, frame: int) -> Array:
    """A row for each frame of each column."""
    from scipy import fft

    frames = np.lib.stride_tricks.sliding_window_view(series.T, frame, 1)[:, :: frame // 3]
    spectra = fft.rfft(frames * _window(frame))
    return np.asarray((spectra.real**2 + spectra.imag**2).reshape(-1, spectra.shape[-1]))


def find_equalisers(z: Array) -> Equalisers | None:
    """Those that whiten z's weakest directions, where its noise shows, if it has a stop band."""
    n, p = z.shape
    frame = min(LONGEST_FRAME, 2 ** int(np.log2(max(n / FEWEST_FRAMES, 1))))
    if frame < SHORTEST_FRAME:
        return None
    power = _periodograms(z @ np.linalg.eigh(z.T @ z)[1][:, : min(max(p // 4, 1), 4)], frame)
    spectrum = np.exp(np.log(power + 1e-30).mean(0))  # in which loud moments count little
    spectrum[[0, -1]] *= 2  # these two are real, which halves their geometric mean
    spectrum /= spectrum.max()
    if spectrum.min() * STOP_BAND > 1:
        return None
    # Clicks, as where epochs were joined, fill the stop band briefly and must not be raised.
    mean = power.mean(0)
    lowest = np.clip(max(spectrum.min(), mean.min() / mean.max()), DEEPEST, 1 / STOP_BAND)
    dependence = float(np.mean(spectrum**2) / spectrum.mean() ** 2)

    # Each filter makes |gain|² · padded as flat as its few taps allow.
    padded, lags = spectrum + HEADROOM * lowest, np.arange(frame // 4 + 1)
    waves = np.cos(np.outer(np.linspace(0, np.pi, len(spectrum)), lags))
    half = np.linalg.lstsq(waves * np.sqrt(padded)[:, None], np.ones(len(padded)))[0]
    symmetric = np.r_[half[:0:-1] / 2, half[0], half[1:] / 2]
    lags = lags[: frame // 8 + 1]
    toeplitz = np.fft.irfft(padded)[np.abs(lags - lags[:, None]).astype(int)]
    causal = np.linalg.solve(toeplitz, lags == 0)

    def scaled(taps: Array, is_compact: bool = False) -> Equaliser:
        """To keep the noise's variance."""
        after = abs(np.fft.rfft(taps, frame)) ** 2 * spectrum
        live = after > is_compact * 0.3 * np.median(after[spectrum >= HEADROOM * lowest])
        return Equaliser(taps * np.sqrt(spectrum.sum() / after[live].sum()), live, dependence)

    compact = scaled(symmetric, is_compact=True) if spectrum.min() * EMPTY_BAND < 1 else None
    return Equalisers(scaled(symmetric), scaled(causal), compact)
