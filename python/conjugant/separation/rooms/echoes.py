"""Whether sensors hear with delays or echoes, and whether they hear the same thing at all."""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._typing import Array, Mask
from conjugant.separation.rooms.frames import Frames

SHORTEST = 0.25  # seconds of sound that can be judged, or separated
FEWEST_FRAMES, FRAME_RANGE = 80, (0.016, 0.064)  # frames are as long as leaves so many; seconds
HIGHEST = 8000  # Hz
LEVEL, LEAST_LAGGING = 0.01, 0.1  # the level of each bin's test, and the share that must fail it
DISTANT = 7  # frames, after which echoes have faded
SYLLABLE, LEAST_SWING = 0.25, 2.75  # seconds, and dB from one such stretch to the next
LEAST_KINSHIP = 1.4  # standard errors; unrelated channels give 0.84 ± 0.12


def glimpse(z: Array, rate: float) -> Array:
    """The spectra (bins, frames, channels) of a recording (n, channels), without overlap."""
    from scipy.fft import rfft

    frames = Frames.lasting(float(np.clip(len(z) / rate / FEWEST_FRAMES, *FRAME_RANGE)), rate)
    count = len(z) // frames.length
    pieces = z.T[:, : count * frames.length].reshape(z.shape[1], count, frames.length)
    spectra = rfft(pieces * frames.window)[..., 1 : min(frames.bins_in(HIGHEST), frames.bins - 1)]
    return np.ascontiguousarray(spectra.T)


def has_kin(spectra: Array) -> Mask:
    """For each channel, whether it swells and fades with some other, in a fifth of the bins."""
    count, p = spectra.shape[1:]
    if count < FEWEST_FRAMES / 2:
        return np.ones(p, dtype=bool)
    sizes = np.sqrt(abs(spectra))
    sizes -= sizes.mean(1, keepdims=True)
    products = sizes.mT @ sizes
    scales = np.sqrt(products.diagonal(0, 1, 2)) + 1e-150
    correlations = products / scales[:, None] / scales[..., None] - np.eye(p)
    return np.asarray(np.quantile(correlations, 0.8, axis=0).max(1) * count**0.5 > LEAST_KINSHIP)


def _power(spectra: Array) -> Array:
    """|x|² in each bin and frame."""
    parts = spectra.view(float)
    return np.asarray(np.einsum("fti,fti->ft", parts, parts))


def lagging_bins(spectra: Array) -> Mask:
    """Those in which some sensors are out of phase, which no real mixing matrix can explain.

    After whitening by a real matrix, rₜ = Im(xᵢ x̄ⱼ) has mean 0 in an instantaneous mixture. So the
    sum over the pairs of (Σ rₜ)², over that of Σ rₜ², is about χ² over its degrees of freedom.
    """
    p = spectra.shape[2]
    cov = (spectra.mT @ spectra.conj()).real
    cov += (1e-6 * np.trace(cov, 0, 1, 2) + 1e-300)[:, None, None] * np.eye(p)
    x = spectra @ np.linalg.inv(np.linalg.cholesky(cov)).mT
    energy = _power(x)
    weights = 1 / (energy + energy.mean(1, keepdims=True) + 1e-150)
    x *= np.sqrt(weights)[..., None]
    energy *= weights
    conjugate = x.conj()
    squared_sums = np.square((x.mT @ conjugate).imag).sum((1, 2)) / 2
    sums_of_squares = (energy**2 - np.square(abs(np.einsum("fti,fti->ft", x, x)))).sum(1) / 4
    # Repeats in a signal make that ratio larger, as they do its like between distant frames.
    distant = np.square(abs(x.mT @ np.roll(conjugate, DISTANT, axis=1))).sum((1, 2))
    by_chance = distant / ((energy * np.roll(energy, DISTANT, axis=1)).sum(1) + 1e-12)
    df = p - 1  # the fewest there can be: one loud source, with each other direction
    statistic = (
        df * squared_sums / np.maximum(sums_of_squares, 1e-12) / max(np.median(by_chance), 1)
    )
    return np.asarray(_core.gamma_survival(statistic / 2, df / 2) < LEVEL)


def swing(power: Array, seconds: float) -> float:
    """How far the loudness of these bins typically moves from one syllable to the next, in dB."""
    run = max(round(SYLLABLE * power.shape[1] / seconds), 1)
    power = power[:, : power.shape[1] // run * run]
    bands = np.add.reduceat(power, np.arange(0, max(len(power) - 7, 1), 8))
    levels = 10 * np.log10(bands.reshape(len(bands), -1, run).sum(2) + 1e-300)
    return float(np.median(abs(np.diff(levels)))) if levels.shape[1] > 3 else 0.0


def shows_echoes(spectra: Array, seconds: float, is_sound: bool) -> bool:
    """An ECG's leads are out of phase too. But over thousands of rows its loudness is steady."""
    lags = lagging_bins(spectra)
    # Many bins hold nothing but steady noise. Low ones count for more, as in the ear, and so do
    # those whose power varies more than that of noise.
    power = _power(spectra)
    excess = np.clip(power.var(1) / (power.mean(1) ** 2 + 1e-300) - 1, 0, 1)
    share = np.average(lags, weights=(excess + 0.1) / np.linspace(1, 10, len(lags)))
    return bool(share > LEAST_LAGGING and (is_sound or swing(power[lags], seconds) > LEAST_SWING))
