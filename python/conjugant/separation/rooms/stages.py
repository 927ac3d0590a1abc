"""The room model from end to end. A long recording is learnt from an excerpt."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from conjugant import _core
from conjugant._typing import Array, Seed
from conjugant.inference.schedule import Schedule
from conjugant.results.diagnostics import LARGEST_RHAT
from conjugant.separation.blocks import gathered
from conjugant.separation.outcome import Outcome, count_note
from conjugant.separation.rooms import chains, filtering
from conjugant.separation.rooms.excerpt import spread_evenly
from conjugant.separation.rooms.filtering import Filter
from conjugant.separation.rooms.microphones import Heard
from conjugant.separation.rooms.separator import Block, RoomSeparator
from conjugant.separation.rooms.talkers import find_talkers

DRAWS, CHAINS, WARMUP = 40, 2, 10

# From a block's filter to signals (count, n) at its microphone 0, and to each class's sum of
# squares (..., microphones, classes).
Inference = Callable[[Filter], tuple[Array, Array]]


@dataclass(frozen=True)
class _Learnt:
    heard: Heard
    separator: RoomSeparator
    excerpt: Block
    scores: dict[int, float] | None


def _learn(heard: Heard, n_sources: int | None, rng: np.random.Generator) -> _Learnt:
    recording = heard.recording
    # More microphones bring more covariances to learn than they are worth.
    microphones = spread_evenly(recording.z.shape[1], _core.most_microphones)
    signals = recording.z.T[microphones]
    talkers = find_talkers(signals, heard.rate, n_sources, rng)
    room, fitted = filtering.learn(signals, heard.rate, talkers)
    separator = RoomSeparator(recording.sensors, microphones, room)
    excerpt = Block(recording.z, recording.audible, microphones, fitted)
    return _Learnt(heard, separator, excerpt, talkers.scores)


def _infer(learnt: _Learnt, inference: Inference, width: int, progress: bool | None) -> Outcome:
    """Over the whole recording. Its `sources` are all the `width` signals of the inference."""
    heard, separator = learnt.heard, learnt.separator
    sensors, parts = separator.sensors, []

    def work(block: Block) -> Array:
        signals, squares = inference(block.filter)
        parts.append((sensors.kept[block.microphones], squares, block.filter.n))
        return separator.as_rows(block, signals)

    notes = [count_note(learnt.scores, 2)] if learnt.scores else []
    if len(used := sensors.kept[separator.microphones]) < len(sensors.kept):
        notes.append(f"The filter listens to channels {used.tolist()}.")
    if heard.is_whole:
        rows = work(learnt.excerpt)
        notes += heard.recording.silence_notes()
    else:
        blocks = separator.over_blocks(heard.samples, width, work, progress)
        rows = gathered(blocks, len(heard.samples), width)
        notes.append(f"The room was learnt from {len(learnt.excerpt.z) / heard.rate:.0f} s of X.")

    totals = np.zeros((*parts[0][1].shape[:-2], len(sensors.scale), separator.n_sources + 1))
    counts = np.zeros((len(sensors.scale), 1))
    for channels, squares, n in parts:
        totals[..., channels, :] += squares
        counts[channels] += n
    levels = np.sqrt(totals / np.maximum(counts, 1)) * sensors.scale[:, None]
    values = {"level": levels[..., :-1], "noise_level": levels[..., -1]}
    return Outcome(separator, values, rows, "full", notes, learnt.scores)


def find_map(heard: Heard, n_sources: int | None, progress: bool | None, rng: Seed) -> Outcome:
    def inference(fitted: Filter) -> tuple[Array, Array]:
        energies = _core.room_energies(fitted.state, fitted.sound.x.width // 2)
        return fitted.sources(), fitted.sums_of_squares(energies)

    learnt = _learn(heard, n_sources, np.random.default_rng(rng))
    separator = learnt.separator
    outcome = _infer(learnt, inference, separator.n_sources, progress)
    delays = np.full(outcome.values["level"].shape, np.nan)
    delays[separator.sensors.kept[separator.microphones]] = separator.room.delays.T
    method = f"approached by {filtering.CLIMB_PASSES} steps of the room model"
    return replace(outcome, values=outcome.values | {"delay": delays}, method=method)


def sample(heard: Heard, n_sources: int | None, schedule: Schedule) -> Outcome:
    chains.require_room(schedule)
    r_hats = []

    def inference(fitted: Filter) -> tuple[Array, Array]:
        posterior = chains.run(fitted, schedule if heard.is_whole else schedule.quiet_repeat())
        r_hats.append(posterior.r_hat)
        return np.r_[posterior.mean, posterior.sd], posterior.squares

    learnt = _learn(heard, n_sources, schedule.rng)
    outcome = _infer(learnt, inference, 2 * learnt.separator.n_sources, schedule.wanted)
    mean, sd = np.hsplit(outcome.sources, 2)
    r_hat = np.mean(r_hats, axis=0)
    problems = [
        f"source {k}: R-hat is {r_hat[k]:.3f}, above {LARGEST_RHAT}"
        for k in np.flatnonzero(r_hat > LARGEST_RHAT)
    ]
    note = (
        "Convergence is judged on the sources. The levels need longer chains for their intervals."
    )
    if schedule.chains == 1:
        note = "Convergence was not checked: that takes two chains."
    return replace(
        outcome,
        sources=mean,
        sources_sd=np.abs(sd, out=sd),  # a block at an inverted microphone has changed its sign
        notes=[*outcome.notes, note],
        modes=[list(range(schedule.chains))],
        problems=problems,
    )
