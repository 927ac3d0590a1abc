"""A first hearing of a recording: which microphones work, and whether they hear echoes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant._typing import Mask
from conjugant._warnings import warn
from conjugant.separation.recording import Recording, Samples
from conjugant.separation.rooms import echoes
from conjugant.separation.rooms.excerpt import excerpt_of
from conjugant.separation.rooms.faults import CLIPPED, DEAD, DEAF, has_gaps, is_clipped, spared
from conjugant.separation.rooms.frames import USUAL_RATE

MOST_MICROPHONES = 16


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
    for fault, has_it in [(DEAD, has_gaps(z, heard.rate)), (CLIPPED, is_clipped(z))]:
        faults += [f"{sensors.label(channel)} {fault}" for channel in sensors.kept[has_it]]
    notes = [f"In this recording, {'; '.join(faults)}."] if faults else []
    for note in notes:
        warn(note, UserWarning)
    return notes


def listen(samples: Samples, stated_rate: float | None, progress: bool | None) -> Heard:
    rate = stated_rate or USUAL_RATE
    recording = Recording.of(excerpt_of(samples, rate, progress))
    faults = {int(channel): "is constant" for channel in recording.sensors.unexplained}

    def keeping(works: Mask, fault: str) -> Recording:
        faults.update(dict.fromkeys(recording.sensors.kept[~works].tolist(), fault))
        return recording.keeping(works)

    recording = keeping(spared(has_gaps(recording.z, rate)), DEAD)
    has_echoes, (n, p) = False, recording.z.shape
    if n >= echoes.SHORTEST * rate and p > 1:
        spectra = echoes.glimpse(recording.z, rate)
        related = echoes.has_kin(spectra)
        recording = keeping(related, DEAF)
        if related.any():
            spectra = spectra if related.all() else np.ascontiguousarray(spectra[..., related])
            has_echoes = echoes.shows_echoes(spectra, n / rate, is_sound=stated_rate is not None)
    notes = tuple(f"{recording.sensors.label(i)} {faults[i]}" for i in sorted(faults))
    return Heard(samples, recording, rate, has_echoes, notes)
