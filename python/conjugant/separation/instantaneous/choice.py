"""Checks the recording against the arguments, and settles the number of sources."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conjugant._core import LoadingPrior, NoisePrior
from conjugant._typing import Array, Mask, Names
from conjugant._warnings import warn
from conjugant.separation.instantaneous import beliefs, reference
from conjugant.separation.instantaneous.censoring import unclipped
from conjugant.separation.instantaneous.equaliser import find_equalisers
from conjugant.separation.instantaneous.factors import FactorAnalysis, Factors, freedom
from conjugant.separation.instantaneous.glitches import (
    clipped_sides,
    find_glitches,
    is_clipped,
    unexplained,
)
from conjugant.separation.instantaneous.quick_fit import Fitter
from conjugant.separation.instantaneous.selection import choose
from conjugant.separation.instantaneous.spec import MOST_SOURCES, Spec
from conjugant.separation.instantaneous.views import Views
from conjugant.separation.outcome import count_note
from conjugant.separation.recording import Recording, Samples, Sensors
from conjugant.separation.sources import GaussianSources

OPEN_COUNT = (
    "With so few sensors, a further source that looks normal cannot be told from noise. If you know"
    " of one, give n_sources."
)
TOO_CLIPPED = (
    "X is clipped in too many rows to leave them out, which distorts the sources and their number."
)


@dataclass(frozen=True)
class Setting:
    """The recording and the priors that every kind of source needs, in standardised units."""

    recording: Recording  # of the rows that are `fitted`
    glitches: Mask | None
    loadings: LoadingPrior
    noise: NoisePrior
    units: Array  # of the sources
    fitter: Fitter | None  # None for Gaussian sources
    scores: dict[int, float] | None
    notes: tuple[str, ...]
    fitted: Mask  # the rows without a glitch, and those whose clipped values were filled in

    def noise_name(self, spec: Spec) -> str:
        """Its form, for the user."""
        is_referenced = spec.is_open and reference.NOTE in self.notes
        return "referenced" if is_referenced else self.noise.form.name


def _rank_notes(spec: Spec, recording: Recording, m: int) -> list[str]:
    """Channels that repeat others are set aside, unless the model needs them."""
    if not (deficiency := recording.sensors.deficiency):
        return []
    if m > recording.z.shape[1]:
        raise ValueError(f"{deficiency}. It cannot give {m} sources")
    if {"mixing", "mean"} & set(spec.given) or spec.noise not in (None, "diagonal", "full", "none"):
        raise ValueError(f"{deficiency}. Drop that channel")
    return [f"{deficiency}, so the fit uses channels {recording.sensors.kept.tolist()}."]


def _glitch_notes(glitches: Mask | None, sensors: Sensors) -> list[str]:
    if glitches is None:
        return []
    counts = glitches.sum(0)
    listed = ", ".join(f"{counts[i]} of {sensors.label(int(i))}" for i in np.flatnonzero(counts))
    return [
        f"Some values are dropouts, lone spikes or clipped: {listed}. They were left out of the"
        " fit, and the sources there are from the other channels."
    ]


def _recording(spec: Spec, whole: Samples) -> Recording:
    recording = Recording.of(whole, skips_silence=not spec.is_gaussian)
    if (constant := recording.sensors.unexplained).size:
        raise ValueError(f"channel {constant[0]} of X is constant, so it records nothing; drop it")
    if spec.noise == "isotropic" and not recording.sensors.deficiency:
        recording = recording.on_one_scale()  # equal noise in the user's units needs that
    return recording


def _count(recording: Recording, analysis: FactorAnalysis) -> tuple[Factors, dict[int, float]]:
    """By the analysis, unless z as it is has fewer sources, and channels enough to be sure.

    An equaliser shows sources that a filter has made look normal, but it also raises clicks and the
    images of resampling.
    """
    z, sensors = recording.z, recording.sensors
    factors, scores = reference.count(analysis, sensors)
    if analysis.is_filtered:
        plain, its_scores = reference.count(FactorAnalysis(z, is_filtered=True), sensors)
        if len(plain.spare) > max(len(factors.spare), 2):
            return reference.fit(analysis, sensors, len(plain.filters)), its_scores
    return factors, scores


def _fitter(
    spec: Spec, recording: Recording, m: int | None
) -> tuple[Fitter, dict[int, float] | None]:
    """For m sources, or for the likeliest number, with the score of each."""
    z, p = recording.z, recording.z.shape[1]
    if m is None and p > MOST_SOURCES:
        raise ValueError(f"give n_sources: it can be chosen for at most {MOST_SOURCES} sensors")
    equalisers = find_equalisers(z)
    views = Views.of(z, equalisers)
    analysis = FactorAnalysis(views.in_time[0].z, is_filtered=equalisers is not None)
    factors, scores = (
        (reference.fit(analysis, recording.sensors, min(m, p)), None)
        if m
        else _count(recording, analysis)
    )
    if spec.sources is not None or not spec.is_open or (m or 0) > p:
        views = Views.of(z, None)  # what the user has said is about the recording as it is
    return Fitter(views, factors), scores


def settle(spec: Spec, samples: Samples) -> Setting:
    m = spec.stated_count(samples.width)
    if m is None and spec.is_gaussian:
        raise ValueError(
            "give n_sources: Gaussian sources cannot be told from noise by their shape"
        )
    x = samples.read()
    suspects = None if spec.is_gaussian else find_glitches(x)
    setting = _setting(spec, m, x, samples.names, suspects)
    if setting.fitter is None:
        return setting
    ignored = is_clipped(x) if suspects is None else is_clipped(x) & ~suspects
    if ignored.any() and _confirmed(ignored, x, setting) is not None:
        warn(TOO_CLIPPED, UserWarning)
        return replace(setting, notes=(*setting.notes, TOO_CLIPPED))
    if suspects is None:
        return setting
    glitches = _confirmed(suspects, x, setting)
    if glitches is None or not np.array_equal(glitches, suspects):
        setting = _setting(spec, m, x, samples.names, glitches)
    return _with_clipped_rows(spec, x, setting)


def _with_clipped_rows(spec: Spec, x: Array, whole: Setting) -> Setting:
    """Filled in. They would mislead the count, but as the loudest they tell sources apart best."""
    if whole.glitches is None or whole.fitter is None:
        return whole
    sides, sensors = clipped_sides(x) * whole.glitches, whole.recording.sensors
    others = whole.glitches & (sides == 0)
    sides[others.any(1)] = 0
    if not sides.any():
        return whole
    filled = unclipped(x, sides, whole.recording, whole.fitter.factors.filters)
    m, scores = len(whole.units), whole.scores
    # Where any covariance fits, the count rests on the shapes, which the loud rows show.
    recounts = scores is not None and freedom(len(sensors.kept), m) <= 0
    setting = _setting(spec, None if recounts else m, filled, sensors.names, others)
    if len(setting.units) < m:  # filling in can hide a source that the whole rows showed
        setting = _setting(spec, m, filled, sensors.names, others)
    if not np.array_equal(setting.recording.sensors.kept, sensors.kept):
        return whole  # rounding in the filled values has hidden a dependent channel
    counted = [count_note(scores, 0)] if scores and not setting.scores else []
    notes = [note for note in setting.notes if note not in _glitch_notes(others, sensors)]
    notes = counted + notes + _glitch_notes(whole.glitches, sensors)
    return replace(
        setting, glitches=whole.glitches, scores=setting.scores or scores, notes=tuple(notes)
    )


def _confirmed(suspects: Mask, x: Array, setting: Setting) -> Mask | None:
    """Those that the sources of a first fit do not explain."""
    if setting.fitter is None or setting.fitter.m < len(setting.units):
        return suspects
    return unexplained(
        suspects, x, setting.recording.sensors, choose(setting.fitter, None).loadings
    )


def _setting(spec: Spec, m: int | None, x: Array, names: Names, glitches: Mask | None) -> Setting:
    fitted = np.ones(len(x), dtype=bool) if glitches is None else np.asarray(~glitches.any(1))
    recording = _recording(spec, Samples(x if glitches is None else x[fitted], names))
    fitter, scores = None, None
    sensors, p = recording.sensors, recording.z.shape[1]
    notes = _rank_notes(spec, recording, m or 1) + recording.silence_notes()
    notes += _glitch_notes(glitches, sensors)
    if m is None or not spec.is_gaussian:
        fitter, scores = _fitter(spec, recording, m)
        m = m or fitter.m
    if scores:
        notes.insert(0, count_note(scores, 0))
        notes += [OPEN_COUNT] if m < p and freedom(p, m) <= 0 else []
    if spec.noise == "none" and (p != m or spec.is_gaussian):
        raise ValueError(
            f'noise="none" needs sparse or mixture sources, as many as the {p} independent channels'
        )
    centre, scale = sensors.centre[sensors.kept], sensors.scale[sensors.kept]
    sources = spec.sources
    stated = beliefs.source_units(sources, m) if isinstance(sources, GaussianSources) else None
    loadings, units = beliefs.loading_prior(spec, centre, scale, m, stated)
    noise = beliefs.noise_prior(spec.noise or "diagonal", scale, "noise")
    if fitter and fitter.factors.routes is not None:
        notes.append(reference.NOTE)
        if spec.is_open:  # the core cannot learn noise of this form
            noise = beliefs.known_noise(fitter.factors.noise_cov(fitter.factors.noise))
    return Setting(
        recording, glitches, loadings, noise, units, fitter, scores, tuple(notes), fitted
    )
