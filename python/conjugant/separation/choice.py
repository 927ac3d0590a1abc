"""Which model a recording needs."""

from __future__ import annotations

from conjugant._warnings import warn
from conjugant.separation.instantaneous.spec import Spec
from conjugant.separation.recording import Samples
from conjugant.separation.rooms.echoes import SHORTEST
from conjugant.separation.rooms.frames import USUAL_RATE
from conjugant.separation.rooms.microphones import MOST_MICROPHONES, Heard, listen, require_usable
from conjugant.separation.rooms.talkers import MOST_TALKERS

LOWEST_AUDIO_RATE = 6000  # below it, a recording is not of sound
MOST_JUDGED = 32  # sensors; more are taken for electrodes


def obstacle(spec: Spec, sensors: int = 2) -> str | None:
    """What keeps the room model from these arguments, if anything."""
    if spec.given:
        return f"it takes no {spec.given[0]}="
    if (spec.n_sources or 0) > MOST_TALKERS:
        return f"it finds at most {MOST_TALKERS} sources, and n_sources is {spec.n_sources}"
    if not 2 <= sensors <= MOST_MICROPHONES:
        return f"it takes 2 to {MOST_MICROPHONES} microphones, and X has {sensors}"
    return None


def _may_be_sound(samples: Samples, rate: float) -> bool:
    is_array = 2 <= samples.width <= MOST_JUDGED
    return is_array and rate >= LOWEST_AUDIO_RATE and len(samples) >= SHORTEST * rate


def choose_model(
    spec: Spec, echoes: bool | None, rate: float | None, samples: Samples, progress: bool | None
) -> tuple[Heard | None, list[str]]:
    """What the room model starts from, or None for the instantaneous model; and the notes."""
    reason = obstacle(spec, samples.width)
    if echoes and reason:
        raise ValueError(f"echoes=True asks for the room model, but {reason}")
    if echoes:
        heard = listen(samples, rate, progress)
        return heard, require_usable(heard)
    if echoes is False or spec.is_gaussian or not _may_be_sound(samples, rate or USUAL_RATE):
        return None, []
    heard = listen(samples, rate, progress)
    if not heard.has_echoes:
        notes = ["The data show no echoes, so this is the instantaneous model."]
        if heard.faults and heard.recording.z.shape[1] < 2:
            notes.append(f"If these are microphones, they are faulty: {'; '.join(heard.faults)}.")
        if rate and heard.recording.z.shape[1] < 2 and not reason:
            require_usable(heard)  # it is sound, and its faults leave nothing to separate
        return None, notes
    if reason and rate and not spec.given:
        raise ValueError(f"the data show echoes, which need the room model, but {reason}")
    if reason:
        note = (
            "The data show echoes or delays between the sensors, which this model cannot undo. The"
            f" room model can, but {reason}. If this is meant, give echoes=False."
        )
        warn(note, UserWarning)
        return None, [note]
    return heard, ["The data show echoes, so this is the room model.", *require_usable(heard)]
