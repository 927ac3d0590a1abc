"""The echoes of a rectangular room, by Allen and Berkley's method of images."""

from itertools import product
from typing import Any

import numpy as np
import numpy.typing as npt
from scipy import signal

Array = npt.NDArray[Any]

SIZE = np.array([6.0, 5.0, 2.8])  # metres
CENTRE = np.array([2.9, 2.4, 1.2])  # of the microphones
SPEED_OF_SOUND = 343.0
OVERSAMPLING = 16  # lets an echo arrive between two samples


def around_centre(degrees: npt.ArrayLike, radius: float) -> Array:
    """Places (count, 3) on a level circle."""
    angles = np.radians(degrees)
    return np.asarray(CENTRE + radius * np.c_[np.cos(angles), np.sin(angles), 0 * angles])


def response(source: Array, microphones: Array, reverberation: float, rate: int) -> Array:
    """What each microphone hears of a click, (taps, microphones), until it has fallen by 60 dB."""
    area = 2 * SIZE @ np.roll(SIZE, 1)
    reflection = np.sqrt(1 - 0.161 * SIZE.prod() / (area * reverberation))  # Sabine's formula
    reach = (SPEED_OF_SOUND * reverberation // SIZE).astype(int) + 1
    # Each mirrored room is so many walls away along each axis, and holds an image of the source.
    walls = np.array(list(product(*(range(-count, count + 1) for count in reach))))
    images = walls * SIZE + np.where(walls % 2, SIZE - source, source)
    length, clicks = int(OVERSAMPLING * rate * reverberation), []
    for distances in np.linalg.norm(images - microphones[:, None], axis=2):
        arrivals = np.round(distances / SPEED_OF_SOUND * OVERSAMPLING * rate).astype(int)
        sizes = reflection ** abs(walls).sum(1) / distances
        clicks.append(np.bincount(arrivals, sizes, length)[:length])
    taps = OVERSAMPLING * signal.resample_poly(np.transpose(clicks), 1, OVERSAMPLING)
    # All images have one sign, which piles up far below the range of hearing.
    return signal.sosfilt(signal.butter(2, 60, "high", fs=rate, output="sos"), taps, axis=0)


def images(
    voices: Array, talkers: Array, microphones: Array, reverberation: float, rate: int
) -> Array:
    """Each of the voices (n, talkers) as each microphone hears it: (n, microphones, talkers)."""
    heard = [
        signal.fftconvolve(
            voice[:, None], response(place, microphones, reverberation, rate), axes=0
        )
        for voice, place in zip(voices.T, talkers, strict=True)
    ]
    return np.stack(heard, axis=2)[: len(voices)]
