"""A first hearing of a recording: which microphones work, and whether they hear echoes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant._typing import Array, Mask
from conjugant.results.diagnostics import warn
from conjugant.separation.recording import Recording, Samples
from conjugant.separation.rooms import echoes
from conjugant.separation.rooms.excerpt import excerpt_of
from conjugant.separation.rooms.frames import USUAL_RATE

MOST_MICROPHONES = 16
GAP = 0.02  # seconds for which a working microphone is never constant while others hear something
MOST_GAPS = 0.02  # of the time; a microphone with more is set aside
MOST_CLIPPED = 0.001  # of a channel's samples, before that is worth a warning


@dataclass(frozen=True)
class Heard:
    samples: Samples  # all of them
    recording: Recording  # of the excerpt, with the microphones that work
    rate: float
    has_echoes: bool
    faults: tuple[str, ...]  # of the microphones that were set aside

    @property
    def is_whole(self) -> bool:
        """Whether the excerpt is the whole recording."""
        return len(self.recording.audible) == len(self.samples)


def require_usable(heard: Heard) -> list[str]:
    """Raises unless the room model can work. Warns of the microphones' faults, and returns that."""
    z, sensors, faults = heard.recording.z, heard.recording.sensors, list(heard.faults)
    if sensors.deficiency and not faults:
        faults.append(sensors.deficiency)
    if z.shape[1] < 2:
        raise ValueError(f"the room model needs two working microphones, but {'; '.join(faults)}")
    if len(z) < echoes.SHORTEST * heard.rate:
        raise ValueError(
            f"X has {len(z) / heard.rate:.3g} s of sound at {heard.rate:g} Hz, but the room model"
            f" needs {echoes.SHORTEST} s"
        )
    if faults:
        faults.append(
            f"so the fit uses channels {sensors.kept.tolist()}, and the sources are as"
            f" {sensors.label(sensors.kept[0])} hears them"
        )
    if (gaps := gap_shares(z, heard.rate)).max() > MOST_GAPS:
        faults.append(
            f"{sensors.label(sensors.kept[gaps.argmax()])} is dead for {gaps.max():.0%} of the"
            " time, and the sources cannot be told apart then"
        )
    extremes = (z == z.max(0)).sum(0) + (z == z.min(0)).sum(0) - 2
    if (clipped := extremes / len(z)).max() > MOST_CLIPPED:
        faults.append(
            f"{clipped.max():.1%} of the samples of {sensors.label(sensors.kept[clipped.argmax()])}"
            " are clipped, which distorts the sources"
        )
    notes = [f"In this recording, {'; '.join(faults)}."] if faults else []
    for note in notes:
        warn(note, UserWarning)
    return notes


def gap_shares(z: Array, rate: float) -> Array:
    """For each channel, the share of the time in which it is constant while another is loud."""
    length = max(round(GAP * rate), 8)
    pieces = z.T[:, : len(z) // length * length].reshape(z.shape[1], -1, length)
    ranges = np.ptp(pieces, axis=2)
    return np.asarray(((ranges == 0) & (ranges > 0.1).any(0)).sum(1) / max(ranges.shape[1], 1))


def without_gaps(gaps: Array) -> Mask:
    """The channels that are seldom dead, or all if that would leave fewer than two."""
    steady = gaps <= MOST_GAPS
    return steady if steady.sum() >= 2 else np.ones_like(steady)


def listen(samples: Samples, stated_rate: float | None, progress: bool | None) -> Heard:
    rate = stated_rate or USUAL_RATE
    recording = Recording.of(excerpt_of(samples, rate, progress))
    faults = {int(channel): "is constant" for channel in recording.sensors.constant}

    def keeping(works: Mask, fault: str) -> Recording:
        faults.update(dict.fromkeys(recording.sensors.kept[~works].tolist(), fault))
        return recording.keeping(works)

    recording = keeping(without_gaps(gap_shares(recording.z, rate)), "is dead for part of the time")
    has_echoes, (n, p) = False, recording.z.shape
    if n >= echoes.SHORTEST * rate and p > 1:
        spectra = echoes.glimpse(recording.z, rate)
        related = echoes.has_kin(spectra)
        recording = keeping(related, "shares no sound with the others")
        if related.any():
            spectra = spectra if related.all() else np.ascontiguousarray(spectra[..., related])
            has_echoes = echoes.shows_echoes(spectra, n / rate, is_sound=stated_rate is not None)
    notes = tuple(f"{recording.sensors.label(i)} {faults[i]}" for i in sorted(faults))
    return Heard(samples, recording, rate, has_echoes, notes)
