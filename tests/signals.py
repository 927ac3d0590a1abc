"""Simulated recordings, and scores of their separation."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import resample_poly

MIXING = np.array(
    [[1, 0.6, 0.3], [0.4, 1, -0.5], [-0.3, 0.5, 1], [0.8, -0.7, 0.4], [0.2, 0.3, -0.9], [1, 1, 1]]
)


@cache
def voices(n=8000):
    """The three voices of the example at 8 kHz, standardised."""
    paths = sorted(Path(__file__).parents[1].glob("examples/voices/*.wav"))
    s = np.column_stack([resample_poly(wavfile.read(path)[1] / 1.0, 1, 2) for path in paths])
    s = s[4000 : 4000 + n]
    return (s - s.mean(0)) / s.std(0)


def bursts(rng, n, m):
    """Sources whose size changes every 50 rows."""
    return rng.laplace(size=(n, m)) * rng.lognormal(0, 0.7, (n // 50, m)).repeat(50, 0)


def record(sources, sensors, snr, seed=0):
    clean = sources @ MIXING[:sensors, : sources.shape[1]].T
    noise = np.random.default_rng(seed).normal(size=clean.shape)
    return clean + clean.std(0) * 10 ** (-snr / 20) * noise


def matches(truth, estimate):
    """For each true source, the column that is most like it, and their correlation."""
    correlations = np.corrcoef(truth.T, estimate.T)[: truth.shape[1], truth.shape[1] :]
    order = abs(correlations).argmax(1)
    return order, correlations[np.arange(len(order)), order]


def si_sdr(truth, estimate):
    shares = matches(truth, estimate)[1] ** 2
    return np.mean(10 * np.log10(shares / (1 - shares)))


def best_linear(truth, x):
    """The SI-SDR of the linear filter that knows the sources, which bounds that of every ICA."""
    x = x - x.mean(0)
    return si_sdr(truth, x @ np.linalg.lstsq(x, truth)[0])
