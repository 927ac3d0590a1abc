"""Settles what the user left open: the number of sources, their prior and the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant._core import LoadingPrior, NoiseForm, NoisePrior
from conjugant._typing import Array
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.separation.instantaneous import beliefs
from conjugant.separation.instantaneous.selection import QuickFit, Whitened, count_sources
from conjugant.separation.instantaneous.spec import MOST_SOURCES, Spec
from conjugant.separation.outcome import count_note
from conjugant.separation.recording import Recording, Samples
from conjugant.separation.sources import GaussianSources, SparseSources, TiledSources


@dataclass(frozen=True)
class Setting:
    """The recording and the priors that every kind of source needs, in standardised units."""

    recording: Recording
    loadings: LoadingPrior
    noise: NoisePrior
    units: Array  # of the sources
    scores: dict[int, float] | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TiledChoice:
    sources: TiledSources
    noise: NoisePrior
    whitened: Whitened
    first: QuickFit | None  # the fit that the choice took, if it can start a chain
    notes: tuple[str, ...]


def _stated_count(spec: Spec, p: int) -> int | None:
    if spec.n_sources is not None:
        return spec.n_sources
    if spec.prior is not None:
        return int(spec.prior._loc.shape[-2] - 1)
    if isinstance(spec.mixing, MultivariateNormal):
        return max(spec.mixing.event_shape[0] // p, 1)
    if isinstance(spec.mixing, MatrixNormal):
        return spec.mixing.event_shape[-1]
    return None if spec.mixing is None else int(spec.mixing.shape[-1])


def _count_scores(spec: Spec, z: Array) -> dict[int, float]:
    if spec.is_gaussian:
        raise ValueError(
            "give n_sources: Gaussian sources cannot be told from noise by their shape"
        )
    if z.shape[1] > MOST_SOURCES:
        raise ValueError(f"give n_sources: it can be chosen for at most {MOST_SOURCES} sensors")
    return count_sources(z)


def _rank_notes(spec: Spec, recording: Recording, m: int) -> list[str]:
    """Channels that repeat others are set aside, unless the model needs them."""
    if not (deficiency := recording.sensors.deficiency):
        return []
    if m > recording.z.shape[1]:
        raise ValueError(f"{deficiency}. It cannot give {m} sources")
    if {"mixing", "mean"} & set(spec.given) or spec.noise not in (None, "diagonal", "full", "none"):
        raise ValueError(f"{deficiency}. Drop that channel")
    return [f"{deficiency}, so the fit uses channels {recording.sensors.kept.tolist()}."]


def settle(spec: Spec, samples: Samples) -> Setting:
    recording = Recording.of(samples, skips_silence=not spec.is_gaussian)
    if (constant := recording.sensors.unexplained).size:
        raise ValueError(f"channel {constant[0]} of X is constant, so it records nothing; drop it")
    if spec.noise == "isotropic" and not recording.sensors.deficiency:
        recording = recording.on_one_scale()  # equal noise in the user's units needs that
    sensors, p = recording.sensors, recording.z.shape[1]
    scores, notes = None, []
    if (m := _stated_count(spec, len(sensors.scale))) is None:
        scores = _count_scores(spec, recording.z)
        m = max(scores, key=scores.__getitem__)
        notes.append(count_note(scores, 0))
    notes += _rank_notes(spec, recording, m) + recording.silence_notes()
    if spec.noise == "none" and (p != m or spec.is_gaussian):
        raise ValueError(
            f'noise="none" needs sparse or mixture sources, as many as the {p} independent channels'
        )
    centre, scale = sensors.centre[sensors.kept], sensors.scale[sensors.kept]
    sources = spec.sources
    stated = beliefs.source_units(sources, m) if isinstance(sources, GaussianSources) else None
    loadings, units = beliefs.loading_prior(spec, centre, scale, m, stated)
    noise = beliefs.noise_prior(spec.noise or "diagonal", scale, "noise")
    return Setting(recording, loadings, noise, units, scores, tuple(notes))


def choose_tiled(
    setting: Setting, sources: TiledSources | None, noise_is_open: bool
) -> TiledChoice:
    p, m = setting.recording.z.shape[1], len(setting.units)
    whitened = Whitened(setting.recording.z, min(m, p))
    first, noise, notes = None, setting.noise, []
    tests_noise = noise_is_open and p == m
    if sources is None:
        first = whitened.choose()
        sources = first.sources
        if p < m:  # only sparse tiles can tell more sources apart than there are sensors
            is_apt = isinstance(sources, SparseSources) and sources.basis == "time"
            first, sources = None, sources if is_apt else SparseSources()
        notes.append(f"Chose the prior {sources!r}.")
    elif tests_noise:
        first = whitened.fit([sources], [np.eye(m)])[0]
    if tests_noise and first is not None and not whitened.shows_noise(first):
        noise = beliefs.weak_noise(NoiseForm.none, p)
        notes.append(
            "The data show no sensor noise, so the model has none, and its intervals assume that."
            ' If there is some, give noise="diagonal".'
        )
    return TiledChoice(sources, noise, whitened, first, tuple(notes))
