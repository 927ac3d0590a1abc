"""The part of a long recording on which the model is fitted."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from conjugant import _core
from conjugant._typing import Array, Positions
from conjugant.results.progress import Progress
from conjugant.separation.recording import Samples
from conjugant.separation.rooms.frames import Frames

PIECE, PIECES = 3.0, 16  # seconds, and their number
FRAME, HIGHEST = 0.024, 4000  # seconds and Hz, of the pieces' signatures
MOST_CHANNELS = 4  # that enter a signature


def spread_evenly(count: int, most: int) -> Positions:
    """At most so many of the positions below `count`, with 0 among them."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def _signature(x: Array, frames: Frames) -> Array:
    """The phases between the channels, summed over the onsets. A talker's place decides them."""
    signals = x.T[spread_evenly(x.shape[1], MOST_CHANNELS)]
    signals = signals[np.argsort(np.ptp(signals, axis=1) == 0, kind="stable")]  # the live first
    signals -= signals.mean(1, keepdims=True)
    signals /= np.maximum(abs(signals).max(1, keepdims=True), 1e-300)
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
    if len(samples) <= PIECES * PIECE * rate:
        return samples
    edges = np.linspace(0, len(samples), int(len(samples) / (PIECE * rate)) + 1).astype(int)
    pieces, frames = list(pairwise(edges.tolist())), Frames.lasting(FRAME, rate)
    signatures = []
    with Progress(round(len(samples) / rate), "s", progress) as bar:
        for start, stop in pieces:
            signatures.append(_signature(samples.read(start, stop), frames))
            bar.report(round(stop / rate))
    rows = [samples.read(*pieces[number]) for number in _most_varied(np.array(signatures))]
    return Samples(np.concatenate(rows), samples.names)
