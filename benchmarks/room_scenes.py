"""Voices in simulated rooms, in a measured office and recorded live, and the score of a separation.

The voices, the office and the live recording come from the folder $CONJUGANT_DATA.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyroomacoustics
import soundfile
from scipy import signal
from scipy.optimize import linear_sum_assignment

from mixtures import Array, Generator, voices

OFFICE_POSITIONS = (2, 4, 5, 6, 7, 8, 9)


class Scene(NamedTuple):
    x: Array  # (n, microphones)
    images: Array  # (n, sources): each as microphone 0 hears it
    rate: int


def gain(scene: Scene, estimates: Array) -> float:
    """How far the SI-SDR is above that of microphone 0, in dB, for the best matching."""

    def si_sdr(signals: Array) -> Array:
        sizes = np.outer(np.square(scene.images).sum(0), np.square(signals).sum(0))
        shares = np.square(scene.images.T @ signals) / (sizes + 1e-300)
        return np.asarray(10 * np.log10((shares + 1e-12) / (1 - shares)))

    after = si_sdr(estimates)
    return float(after[linear_sum_assignment(-after)].mean() - si_sdr(scene.x[:, :1]).mean())


def circle(p: int, radius: float = 0.05) -> Array:
    angles = 2 * np.pi * np.arange(p) / p
    return np.asarray(radius * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(p)]))


def line(p: int, spacing: float) -> Array:
    return np.outer(np.arange(p) - (p - 1) / 2, [spacing, 0, 0])


def scattered(p: int, reach: float) -> Array:
    """At fixed random places, up to so far from the centre along each level axis."""
    return np.asarray(np.random.default_rng(p).uniform(-reach, reach, (p, 3)) * [1, 1, 0.2])


def talkers(rng: Generator, m: int, seconds: float, rate: int) -> list[Array]:
    """Different voices, which all talk throughout. Each starts at a random place, and repeats."""
    chosen = [voices(rate)[k] for k in rng.choice(len(voices(rate)), m, replace=False)]
    return [np.resize(np.roll(v, rng.integers(len(v))), int(seconds * rate)) for v in chosen]


def drums_and_piano(rng: Generator, seconds: float, rate: int) -> list[Array]:
    """Both are synthesised: decaying partials for the notes, and a sweep and noise for the hits."""
    t = np.arange(rate) / rate
    drums, piano = np.zeros((2, int(seconds * rate) + rate))
    kick = np.sin(2 * np.pi * (55 * t + 3 * (1 - np.exp(-30 * t)))) * np.exp(-18 * t)
    for beat, start in enumerate(range(0, len(drums) - rate, rate // 4)):
        hat = 0.15 * np.diff(rng.normal(size=rate + 1)) * np.exp(-60 * t)
        snare = (0.5 * rng.normal(size=rate) + np.sin(2 * np.pi * 190 * t)) * np.exp(-22 * t)
        drums[start : start + rate] += hat + [kick, 0, snare, 0][beat % 4]
    for start in range(0, len(piano) - rate, int(0.31 * rate)):
        for pitch in 131 * 2 ** (rng.integers(30, size=2) / 12):
            for k in range(1, 10):
                partial = np.sin(2 * np.pi * k * pitch * np.sqrt(1 + 4e-4 * k * k) * t)
                piano[start : start + rate] += partial * np.exp(-(4 + k) * t) / k**1.2
    return [drums[:-rate], piano[:-rate]]


def heard(
    rng: Generator, sounds: list[Array], responses: list[Array], rate: int, snr: float
) -> Scene:
    """Each sound through its (taps, microphones) response, equally loud at microphone 0."""
    images = [
        signal.fftconvolve(sound[:, None], response, axes=0)[: len(sound)]
        for sound, response in zip(sounds, responses, strict=True)
    ]
    images = [image / image[:, 0].std() for image in images]
    x = np.sum(images, axis=0)
    x += x.std() * 10 ** (-snr / 20) * rng.normal(size=x.shape)
    return Scene(x, np.column_stack([image[:, 0] for image in images]), rate)


@dataclass(frozen=True)
class Simulated:
    """Shoebox rooms by the image method. Lengths are in metres, and pairs are ranges."""

    sources: int
    array: Array  # (microphones, 3), about its centre
    reverberation: float  # seconds to fall by 60 dB
    rate: int = 16_000
    seconds: tuple[float, float] = (7, 10)
    length: tuple[float, float] = (5, 8)
    distance: tuple[float, float] = (1, 1.5)
    snr: float = 30
    is_music: bool = False

    def _bearings(self, rng: Generator) -> Array:
        """At least 35° apart. A line cannot tell front from back, so it has all in front."""
        span = 360 if np.linalg.matrix_rank(self.array, 1e-6) > 1 else 180
        slack = np.sort(rng.uniform(0, span - 35 * self.sources, self.sources))
        return np.radians(17.5 + slack + 35 * np.arange(self.sources))

    def responses(self, rng: Generator) -> list[Array]:
        """Of a new room: (taps, microphones) for each source."""
        size = rng.uniform(*self.length) * np.array([1, rng.uniform(0.75, 0.9), 0])
        size[2] = rng.uniform(2.6, 3.2)
        absorption, order = pyroomacoustics.inverse_sabine(self.reverberation, size)
        room = pyroomacoustics.ShoeBox(
            size, self.rate, materials=pyroomacoustics.Material(absorption), max_order=order
        )
        centre = np.r_[size[:2] / 2 + rng.uniform(-0.25, 0.25, 2), 1.2]
        room.add_microphone_array((centre + self.array).T)
        for bearing in self._bearings(rng):
            step = rng.uniform(*self.distance) * np.r_[np.cos(bearing), np.sin(bearing)]
            room.add_source(centre + np.r_[step, rng.uniform(0, 0.4)])
        room.compute_rir()
        taps = min(len(response) for microphone in room.rir for response in microphone)
        responses = np.array([[response[:taps] for response in each] for each in room.rir])
        return list(responses.transpose(1, 2, 0))

    def __call__(self, rng: Generator) -> Scene:
        responses, seconds = self.responses(rng), rng.uniform(*self.seconds)
        sounds = (
            drums_and_piano(rng, seconds, self.rate)
            if self.is_music
            else talkers(rng, self.sources, seconds, self.rate)
        )
        return heard(rng, sounds, responses, self.rate, self.snr)


def _read(name: str) -> Array:
    return np.asarray(soundfile.read(Path(os.environ["CONJUGANT_DATA"], "rooms", name))[0])


@dataclass(frozen=True)
class Office:
    """Responses measured by M. Pezzoli, Politecnico di Milano: four microphones, 6 cm apart."""

    sources: int
    microphones: tuple[int, ...]

    def __call__(self, rng: Generator) -> Scene:
        positions = rng.choice(OFFICE_POSITIONS, self.sources, replace=False)
        responses = [_read(f"office_position_{k}.wav")[:, self.microphones] for k in positions]
        sounds = talkers(rng, self.sources, rng.uniform(7, 10), 16_000)
        return heard(rng, sounds, responses, 16_000, 30)


def live(rng: Generator) -> Scene:
    """SiSEC's dev1 (H. Sawada, S. Araki and E. Vincent): two voices, each recorded live."""
    images = [_read(f"sisec_live_voice_{k}.wav") for k in (1, 4)]
    return Scene(images[0] + images[1], np.column_stack([each[:, 0] for each in images]), 16_000)
