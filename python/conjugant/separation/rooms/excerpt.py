"""The part of a long recording on which the model is fitted."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from conjugant import _core
from conjugant._typing import Array, Positions
from conjugant.inference.progress import Progress
from conjugant.separation.recording import Samples
from conjugant.separation.rooms.faults import has_gaps
from conjugant.separation.rooms.frames import Frames

PIECE, PIECES = 3.0, 16  # seconds, and their number
FRAME, HIGHEST = 0.024, 4000  # seconds and Hz, of the pieces' signatures
MOST_CHANNELS = 4  # that enter a signature


def spread_evenly(count: int, most: int) -> Positions:
    """At most so many of the positions below `count`, with 0 among them."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def _levelled(x: Array) -> Array:
    """Each channel about 0, with a peak of at most 2, column-major."""
    z = np.array(x, order="F")
    z /= np.maximum(abs(z).max(0), 1e-300)
    z -= z.mean(0)
    return z


def _signature(z: Array, frames: Frames) -> Array:
    """The phases between the channels, summed over the onsets. A talker's place decides them."""
    signals = z.T[spread_evenly(z.shape[1], MOST_CHANNELS)]
    signals = signals[np.argsort(np.ptp(signals, axis=1) == 0, kind="stable")]  # the live first
    sound = frames.sound(signals, HIGHEST)
    everything = _core.Field.repeating(sound.x.bins, np.ones((sound.x.rows, 1)))
    return _core.cross_phases(sound, everything, 0.0).values().ravel().astype(np.float32)


def _most_varied(signatures: Array) -> list[int]:
    """Each next piece is a strong one that is unlike those so far, so talkers take turns."""
    strengths = np.linalg.norm(signatures, axis=1)
    directions = signatures / np.maximum(strengths, 1e-30)[:, None]
    covered = np.ones(len(signatures))
    chosen: list[int] = []
    for _ in range(PIECES):
        worth = strengths / covered**2
        worth[chosen] = -1
        chosen.append(int(worth.argmax()))
        covered += np.maximum(directions @ directions[chosen[-1]], 0) ** 4
    return sorted(chosen)


def excerpt_of(samples: Samples, rate: float, progress: bool | None) -> Samples:
    """The recording itself if it is short, or else pieces in which all its talkers are heard."""
    longest = int(PIECE * rate)
    if len(samples) <= PIECES * longest:
        return samples
    edges = np.linspace(0, len(samples), -(-len(samples) // longest) + 1).astype(int)
    pieces, frames = list(pairwise(edges.tolist())), Frames.lasting(FRAME, rate)
    signatures, dead = [], []
    with Progress(round(len(samples) / rate), "s", progress) as bar:
        for start, stop in pieces:
            z = _levelled(samples.read(start, stop))
            signatures.append(_signature(z, frames))
            dead.append(has_gaps(z, rate).sum())
            bar.report(round(stop / rate))
    # A piece in which a microphone drops out is unlike the others, but has nothing to teach.
    is_intact = np.array(dead) <= np.median(dead)
    chosen = _most_varied(np.array(signatures) * is_intact[:, None])
    rows = [samples.read(*pieces[number]) for number in chosen]
    return Samples(np.concatenate(rows), samples.names)
