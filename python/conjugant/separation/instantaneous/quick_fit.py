"""Fits without noise, and the error that each would leave (cpp/conjugant/separation/scores.hpp)."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._core import NoiseForm, NoiseFreeFit, SeparationStart
from conjugant._typing import Array
from conjugant.inference.schedule import Schedule
from conjugant.separation.instantaneous import beliefs, tiled
from conjugant.separation.instantaneous.factors import Factors
from conjugant.separation.instantaneous.noise import NoiseEvidence
from conjugant.separation.instantaneous.views import View, Views, excerpt_of
from conjugant.separation.sources import TiledSources

MOST_STEPS, TRIAL_SWEEPS = 60, 12
GUESS = 0.3  # the power of one source in the estimate of another, if they are mixed at random
CHANCE_PEAK = 8.0  # the prominence that a fit finds in sources which it cannot tell apart
SPECTRAL_CAUTION = 2.0  # such priors are the more easily misled, by leakage and by noise


class Candidate(NamedTuple):
    view: View
    sources: TiledSources


def _geometric_mean(powers: Array) -> float:
    """It ranks a fit that has failed last."""
    mean = math.exp(np.log(powers + 1e-30).sum() / len(powers))
    return math.inf if math.isnan(mean) else mean


class QuickFit:
    """The core's fit to so many rows of a view. Each `noise` holds the sensors' variances."""

    def __init__(
        self, candidate: Candidate, factors: Factors, rows: int, found: NoiseFreeFit
    ) -> None:
        self.candidate, self.factors, self.rows, self.found = candidate, factors, rows, found
        self.unmixing: Array = found.unmixing @ factors.filters
        self.gains = factors.on_sensors(self.unmixing)
        self.errors = found.errors
        self.trial: SeparationStart | None = None  # where a chain with noise ended, if one led here

    @cached_property
    def evidence(self) -> NoiseEvidence:
        return NoiseEvidence(self.unmixing, self.errors, self.factors, self.rows)

    @cached_property
    def depth(self) -> float:
        """How far below their mean squares it finds the sources' floors, as a mean logarithm."""
        return float(-np.log(self.errors.floors).mean())

    @cached_property
    def loadings(self) -> Array:
        """(μ, Λ), by the regression of the channels on the sources."""
        z = self.candidate.view.z
        pull = z.T @ (z @ self.unmixing.T)
        mixing = pull @ np.linalg.inv(self.unmixing @ pull)
        return np.column_stack([mixing @ self.found.centres, mixing])

    def correction(self, noise: Array) -> Array:
        """The factor on the right of Λ that undoes the noise's bias."""
        within = self.gains * noise @ self.gains.T
        turn = np.eye(len(within)) + np.clip(self.errors.drift * within, -GUESS, GUESS)
        return np.asarray(turn * np.sqrt(np.maximum(1 - within.diagonal(), 0.05)))

    def first_noise(self, noise: Array) -> Array:
        """For a chain to start from. A variance that starts near 0 would be slow to leave."""
        if len(self.factors.spare) > 1 or self.factors.routes is not None:
            return noise
        shares = self.evidence.shares(np.ones(len(noise)))
        return np.maximum(noise, min(0.2 * noise.max() + 0.2 / shares.max(), 0.1))

    def noise_left(self, noise: Array) -> tuple[Array, Array]:
        """In each source after the best denoiser; and the share that this takes out.

        By Stein's identity that share is N / floor.
        """
        own, view = self.gains**2 @ noise, self.candidate.view
        ratios = own / self.errors.floors
        # Noise well above the floor is not white, and the more so the less of it can be taken out.
        shares = np.minimum(ratios, 0.95) / np.maximum(ratios / 1.2, 1)
        if view.equaliser:  # it keeps the noise's variance, but not the sources'
            own = own / np.sum(self.unmixing @ view.covariance * self.unmixing, 1)
        return np.minimum(own, 1) * (1 - shares), shares

    def _others_left(self, share: float) -> Array:
        """The power of the other sources in each, given the noise's mean share of the floors."""
        is_spectral, errors = self.candidate.sources.is_spectral, self.errors
        # Unknown noise raises the error by robust / measured. That counts once without spare
        # sensors, and twice where noise fills the floors, since the fit ignores it.
        doubt = float(len(self.factors.spare) == 0)
        if is_spectral:  # noise misleads these only in a band where every source is quiet
            doubt *= max(1 - errors.floors.max(), 0)
        measured, power = errors.measured + 1e-300, doubt + (2 - doubt) * share
        each = np.maximum(measured, errors.expected) * (errors.robust / measured) ** power
        others: Array = np.minimum(each, GUESS).sum(1) * (SPECTRAL_CAUTION if is_spectral else 1)
        if self.trial is None:  # which is at no peak of this likelihood
            others += 2 * GUESS * np.exp(-np.maximum(self.found.prominences, 0) / CHANCE_PEAK)
        return others

    def error(self, noise: Array) -> float:
        """What is left in a source of the others and of the noise: a geometric mean power."""
        left, shares = self.noise_left(noise)
        return _geometric_mean(left + self._others_left(shares.mean()))

    def denoising_gain(self, noise: Array) -> float:
        """The share of the error that the best denoiser takes off that of a linear one."""
        own = np.minimum(self.gains**2 @ noise, 0.95)
        left, shares = self.noise_left(noise)
        linear = left / (1 - shares) * (1 - own) + self._others_left(shares.mean())
        return 1 - self.error(noise) / _geometric_mean(linear)

    def denoising_gain_over(self, other: QuickFit, noise: Array) -> float:
        """The share of the other's error that this one's lower floors would take off."""
        theirs, ours = (_geometric_mean(fit.noise_left(noise)[0]) for fit in (other, self))
        return (theirs - ours) / other.error(noise)


class Fitter:
    """Fits candidates to the m mixtures of the sources that factor analysis has found.

    It takes an excerpt of a long recording, unless it is asked for the `whole`.
    """

    def __init__(self, views: Views, factors: Factors) -> None:
        self.views, self.factors, self.m = views, factors, len(factors.filters)
        self._mixtures: dict[tuple[View, bool], Array] = {}

    def mixtures(self, view: View, whole: bool = False) -> Array:
        if (view, whole) not in self._mixtures:
            self._mixtures[view, whole] = (
                view.z @ self.factors.filters.T if whole else excerpt_of(self.mixtures(view, True))
            )
        return self._mixtures[view, whole]

    def _fit(
        self, candidates: list[Candidate], starts: list[NoiseFreeFit], steps: int, whole: bool
    ) -> list[QuickFit]:
        data = [self.mixtures(view, whole) for view, _ in candidates]
        models = [
            tiled.noise_free_model(len(x), sources, self.m)
            for x, (_, sources) in zip(data, candidates, strict=True)
        ]
        found = _core.fit_noise_free(data, models, starts, steps)
        return [
            QuickFit(candidate, self.factors, len(x), each)
            for candidate, x, each in zip(candidates, data, found, strict=True)
        ]

    def measure(
        self, candidates: list[Candidate], unmixing: Array, whole: bool = False
    ) -> list[QuickFit]:
        """Each at this matrix, which unmixes the mixtures."""
        return self._fit(candidates, [NoiseFreeFit(unmixing=unmixing)] * len(candidates), 0, whole)

    def measure_at(self, candidate: Candidate, mixing: Array, whole: bool = False) -> QuickFit:
        """With the sources of this Λ, in its order."""
        return self.measure([candidate], np.linalg.inv(self.factors.filters @ mixing), whole)[0]

    def climb(self, fits: list[QuickFit], whole: bool = False) -> list[QuickFit]:
        """Carries each on to its peak."""
        return self._fit([f.candidate for f in fits], [f.found for f in fits], MOST_STEPS, whole)

    def climb_from(self, candidate: Candidate, unmixings: list[Array]) -> list[QuickFit]:
        starts = [NoiseFreeFit(unmixing=each) for each in unmixings]
        return self._fit([candidate] * len(starts), starts, MOST_STEPS, False)

    def try_with_noise(self, fit: QuickFit, noise: Array) -> tuple[QuickFit, Array]:
        """Noise draws a climb to where it is uncorrelated. A short chain allows for it instead."""
        z, first = excerpt_of(fit.candidate.view.z), self.factors.noise_cov(fit.first_noise(noise))
        p, learns = len(first), self.factors.routes is None
        prior = beliefs.weak_noise(NoiseForm.diagonal, p) if learns else beliefs.known_noise(first)
        priors = beliefs.weak_loadings(p, self.m), prior
        model = tiled.model_of(len(z), fit.candidate.sources, *priors).replace(finds_spread=False)
        start = SeparationStart(loadings=fit.loadings, noise=first)
        [chain] = tiled.run(z, model, [start], Schedule(2, 1, TRIAL_SWEEPS - 2, 1, False, 0))
        loadings = chain.loadings.mean(0)
        tried = self.measure_at(fit.candidate, loadings[:, 1:])
        tried.trial = SeparationStart(loadings=loadings, noise=chain.noise[-1], hyper=chain.hyper)
        return tried, chain.noise[-1].diagonal() if learns else noise
