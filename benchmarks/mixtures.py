"""Simulated mixtures, the ICA peers, and the scores by which a separation is judged."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import signal, stats
from scipy.io import wavfile
from scipy.optimize import linear_sum_assignment

Array = npt.NDArray[Any]
Generator = np.random.Generator
EEG = Path(os.environ.get("CONJUGANT_DATA", ""), "eeglab_eeg_30s.csv")


@cache
def voices(rate: int) -> list[Array]:
    """The single voices in $CONJUGANT_DATA/speech, or else the three that ship with the example."""
    data = os.environ.get("CONJUGANT_DATA")
    folder = Path(data, "speech") if data else Path(__file__).parents[1] / "examples" / "voices"
    recordings = [wavfile.read(path) for path in sorted(folder.glob("*.wav"))]
    return [signal.resample_poly(x.astype(float), rate, own_rate) for own_rate, x in recordings]


def speech(rng: Generator, m: int, n: int = 8000, rate: int = 8000) -> Array:
    """Random stretches of m different voices. A stretch that is mostly a pause is drawn again."""
    columns = []
    for index in rng.choice(len(voices(rate)), m, replace=False):
        voice = voices(rate)[index]
        voice = np.tile(voice, -(-2 * n // len(voice)))
        while (stretch := voice[rng.integers(len(voice) - n) :][:n]).std() < 0.5 * voice.std():
            pass
        columns.append(stretch)
    return np.column_stack(columns)


def autoregressive(rng: Generator, m: int, n: int) -> Array:
    return np.column_stack(
        [signal.lfilter([1], [1, -rho], rng.normal(size=n)) for rho in np.linspace(-0.7, 0.9, m)]
    )


def waveforms(rng: Generator, m: int, n: int) -> Array:
    """scikit-learn's ICA example: a sine, a square wave and a sawtooth, each roughened."""
    t = np.linspace(0, 8, n)
    return np.asarray(
        np.c_[np.sin(2 * t), np.sign(np.sin(3 * t)), signal.sawtooth(2 * np.pi * t)]
        + 0.2 * rng.normal(size=(n, 3))
    )


def bursts(rng: Generator, m: int, n: int) -> Array:
    """Laplace samples whose size changes every 50 rows."""
    return rng.laplace(size=(n, m)) * rng.lognormal(0, 0.7, (-(-n // 50), m)).repeat(50, 0)[:n]


@cache
def eeg() -> Array:
    """30 s of 32 channels at 128 Hz."""
    return np.loadtxt(EEG, delimiter=",", skiprows=1)


@cache
def _eeg_components() -> Array:
    from picard import picard

    found = picard(eeg().T, ortho=False, extended=True, random_state=0)[2].T
    return np.asarray(found[:, np.argsort(-stats.kurtosis(found))[:12]])


def eeg_components(rng: Generator, m: int) -> Array:
    """Some of the 12 most kurtotic that Picard finds, each shifted in time to be independent."""
    chosen = rng.permutation(_eeg_components().T)[:m]
    return np.column_stack([np.roll(each, rng.integers(len(each))) for each in chosen])


KINDS: dict[str, Callable[[Generator, int, int], Array]] = {
    "uniform": lambda rng, m, n: rng.uniform(size=(n, m)),
    "Laplace": lambda rng, m, n: rng.laplace(size=(n, m)),
    "skewed": lambda rng, m, n: rng.gamma(2, size=(n, m)),
    "bimodal": lambda rng, m, n: rng.choice([-1, 1], (n, m)) + 0.4 * rng.normal(size=(n, m)),
    "autoregressive": autoregressive,
    "assorted": lambda rng, m, n: np.column_stack(
        [KINDS[kind](rng, 1, n) for kind in ("uniform", "Laplace", "skewed", "bimodal")[:m]]
    ),
    "waveforms": waveforms,
}


def _doubled(x: Array) -> Array:
    """With a row of zeros after each row."""
    return np.stack([x, np.zeros_like(x)], 1).reshape(-1, x.shape[1])


# Frequencies are in Hz at a rate of 250. The low-passes and the IIR upsampling are causal.
FILTERS: dict[str, Callable[[Array], Array]] = {
    "IIR band-pass": lambda x: signal.sosfiltfilt(
        signal.butter(4, [1, 40], "band", fs=250, output="sos"), x, axis=0
    ),
    "FIR band-pass": lambda x: signal.oaconvolve(
        x, signal.firwin(251, [2, 45], pass_zero=False, fs=250)[:, None], "same", axes=0
    ),
    "IIR low-pass": lambda x: signal.sosfilt(signal.butter(6, 30, fs=250, output="sos"), x, axis=0),
    "FIR low-pass": lambda x: signal.lfilter(signal.firwin(41, 50, fs=250), [1], x, axis=0),
    "IIR upsampling": lambda x: signal.sosfilt(
        signal.cheby1(8, 0.05, 0.45, output="sos"), _doubled(x), axis=0
    ),
    "FIR upsampling": lambda x: signal.resample_poly(x, 3, 1, axis=0),
}


def mix(rng: Generator, sources: Array, p: int, snr: float) -> tuple[Array, Array, Array]:
    """The recording, the standardised sources and the mixing matrix.

    Each sensor has this SNR in dB.
    """
    sources = (sources - sources.mean(0)) / sources.std(0)
    m = sources.shape[1]
    while True:  # a matrix that neither is nearly singular nor has two nearly parallel columns
        mixing = rng.normal(size=(p, m))
        directions = mixing / np.linalg.norm(mixing, axis=0)
        if np.linalg.cond(mixing) < 10 and abs(np.tril(directions.T @ directions, -1)).max() < 0.95:
            break
    clean = sources @ mixing.T
    return clean + clean.std(0) * 10 ** (-snr / 20) * rng.normal(size=clean.shape), sources, mixing


def match(truth: Array, estimate: Array) -> tuple[Array, Array]:
    """Which estimate belongs to each true source, and their correlations."""
    correlations = np.corrcoef(truth.T, estimate.T)[: truth.shape[1], truth.shape[1] :]
    rows, order = linear_sum_assignment(-abs(correlations))
    return order, correlations[rows, order]


def si_sdr(truth: Array, estimate: Array) -> float:
    """The mean scale-invariant signal-to-distortion ratio, in dB."""
    shares = match(truth, estimate)[1] ** 2
    return float(np.mean(10 * np.log10(shares / (1 - shares))))


def amari(unmixing: Array, mixing: Array) -> float:
    """0 when unmixing @ mixing is a scaled permutation, and at most 1."""
    product, m = abs(unmixing @ mixing), mixing.shape[1]
    product /= np.linalg.norm(product, axis=1, keepdims=True)
    return float(
        sum((product.sum(axis) / product.max(axis) - 1).sum() for axis in (0, 1))
        / (2 * m * (m - 1))
    )


def sobi(x: Array, m: int, lags: int = 20) -> Array:
    """Belouchrani and others (1997): jointly diagonalises lagged covariances."""
    variances, axes = np.linalg.eigh(np.cov(x.T))
    unmixing = (axes[:, -m:] / np.sqrt(variances[-m:])).T
    z = (x - x.mean(0)) @ unmixing.T
    covs = np.stack([z[lag:].T @ z[:-lag] for lag in range(1, lags + 1)])
    covs += covs.mT.copy()
    for _ in range(30):
        for i, j in zip(*np.triu_indices(m, 1), strict=True):
            gap, cross = covs[:, i, i] - covs[:, j, j], 2 * covs[:, i, j]
            angle = np.arctan2(2 * gap @ cross, gap @ gap - cross @ cross) / 4
            rotation = np.eye(m)
            rotation[np.ix_([i, j], [i, j])] = [
                [np.cos(angle), np.sin(angle)],
                [-np.sin(angle), np.cos(angle)],
            ]
            covs, unmixing = rotation @ covs @ rotation.T, rotation @ unmixing
    return np.asarray(unmixing)


def peers(x: Array, m: int, seed: int) -> dict[str, Array]:
    """Each peer's unmixing matrix. Picard runs with and without its orthogonality constraint."""
    from picard import picard
    from sklearn.decomposition import FastICA

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = {
            "FastICA": FastICA(m, random_state=seed, max_iter=1000).fit(x).components_,
            "SOBI": sobi(x, m),
        }
        for ortho in (True, False):
            whitener, unmixing, _ = picard(
                x.T, n_components=m, ortho=ortho, extended=True, random_state=seed
            )
            found[f"Picard: {ortho}"] = unmixing @ whitener
    return found


def denoised(sources: Array) -> Array:
    """Wiener shrinkage of each short-time spectrum, with the noise level from its quietest part."""
    transform = signal.ShortTimeFFT(signal.windows.hann(256, sym=False), hop=64, fs=1)
    spectra = transform.stft(sources.T)
    power = signal.convolve(abs(spectra) ** 2, np.full((1, 3, 5), 1 / 15), "same")
    floor = 1.5 * np.quantile(power, 0.2, axis=(1, 2), keepdims=True)
    return np.asarray(
        transform.istft(spectra * np.maximum(1 - floor / power, 0), k1=len(sources)).T
    )
