"""Settles the source prior and the part of the noise, and runs the chains accordingly.

Where the user has said something of the parameters, or sensors are too few, the chains learn all.
Otherwise they hold the noise and the hyperparameters at an estimate, since those would creep, and
widening.py allows for that. If the noise is not worth taking out, they leave it out altogether.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from conjugant._core import NoiseForm, NoisePrior, SeparationStart, TiledModel
from conjugant._typing import Array
from conjugant.inference.schedule import Schedule
from conjugant.separation.instantaneous import beliefs, starts, tiled
from conjugant.separation.instantaneous.choice import Setting
from conjugant.separation.instantaneous.quick_fit import Fitter, QuickFit
from conjugant.separation.instantaneous.selection import choose, is_worth_the_noise
from conjugant.separation.instantaneous.spec import Spec
from conjugant.separation.instantaneous.tiled import Chain
from conjugant.separation.instantaneous.views import View, excerpt_of
from conjugant.separation.sources import GaussianSources, SparseSources, TiledSources


@dataclass(frozen=True)
class Plan:
    """How a recording is to be separated, in standardised units."""

    spec: Spec
    setting: Setting
    fitter: Fitter
    view: View
    sources: TiledSources
    peaks: list[QuickFit]  # one for each chain, highest first
    noise: Array  # each sensor's variance, at first sight
    shows_noise: bool  # whether the data tell that from none
    holds_nuisances: bool
    is_faint: bool  # whether the chains leave the noise out

    @classmethod
    def of(cls, spec: Spec, setting: Setting, schedule: Schedule) -> Plan:
        fitter, given = setting.fitter, spec.sources
        assert fitter is not None
        assert not isinstance(given, GaussianSources)
        tiled.require_room(setting.recording.z, len(setting.units), schedule)
        first, has_few_sensors = choose(fitter, given), fitter.m < len(setting.units)
        view, sources = first.candidate
        if has_few_sensors and given is None and getattr(sources, "basis", None) != "time":
            sources = SparseSources()  # only sparse tiles tell apart more sources than sensors
        peaks = [first] * schedule.chains
        if not (has_few_sensors or first.trial):
            peaks = starts.tied_peaks(fitter, first, schedule.chains, schedule.rng)
            if first.rows < len(view.z):
                peaks[:1] = fitter.climb(peaks[:1], whole=True)

        if first.trial and fitter.factors.routes is None:
            noise, shows = first.trial.noise.diagonal(), True
        else:  # for a spectral prior, the choice has already asked whether its floors are noise
            was_asked = given is None and sources.is_spectral and not has_few_sensors
            noise, shows = peaks[0].evidence.estimate(sources.sees_floor and not was_asked)
        # A prior in time takes the sources for white, which an equaliser makes only of the noise.
        may_denoise = shows and (sources.is_spectral or view.equaliser is None)
        is_worth_it = may_denoise and is_worth_the_noise(peaks[0].denoising_gain(noise), fitter.m)
        holds, is_denied = spec.is_open and not has_few_sensors, spec.noise == "none"
        is_faint = holds and (is_denied or not (spec.noise or first.trial or is_worth_it))
        shows = shows and not is_denied
        return cls(spec, setting, fitter, view, sources, peaks, noise, shows, holds, is_faint)

    @property
    def averages_noise(self) -> bool:
        """Whether its draws come from the evidence, and not from the chains."""
        return self.holds_nuisances and self.spec.noise != "none"

    @property
    def notes(self) -> list[str]:
        notes = [] if self.spec.sources else [f"Chose the prior {self.sources!r}."]
        if self.is_faint and self.averages_noise and not self.shows_noise:
            notes.append(
                "The data show no sensor noise, so the sources are found as if there were none."
                " Draws of the parameters allow for as much as the data cannot rule out."
            )
        if self.view.equaliser:
            notes.append("The recording looks filtered, so the prior sees it through an equaliser.")
        return notes

    def _model(self, noise: NoisePrior) -> TiledModel:
        prior = self.setting.loadings
        model = tiled.model_of(len(self.view.z), self.sources, prior, noise)
        return model.replace(aligns=not beliefs.labels_sources(prior))

    def _free_starts(self, count: int, rng: np.random.Generator) -> list[SeparationStart]:
        """For chains that learn everything. Each has its own level of noise."""
        fit, prior, (p, m) = (
            self.peaks[0],
            self.setting.noise,
            self.setting.loadings.mean[:, 1:].shape,
        )
        if p < m:
            lines = starts.clustered_directions(
                excerpt_of(self.view.z), self.sources, m, count, rng
            )
            found = [np.c_[np.zeros(p), mixing] for mixing in lines]
        else:
            loadings = fit.trial.loadings if fit.trial else fit.loadings
            found = starts.spread_about(loadings, self.peaks, rng) if count > 1 else [loadings]
        noises = [np.eye(p)] * count
        if prior.form != NoiseForm.none:
            levels = rng.lognormal(0, 0.3 * (count > 1), count)
            variances = fit.factors.noise_cov(fit.first_noise(self.noise)).diagonal()
            noises = [beliefs.typical(prior, variances * each) for each in levels]
        return [
            SeparationStart(
                loadings=starts.towards_prior(loadings, self.setting.loadings), noise=noise
            )
            for loadings, noise in zip(found, noises, strict=True)
        ]

    def _lifted(self, chain: Chain) -> Chain:
        """From the quick fit's sources to the channels, less the bias that the noise has given."""
        fit, noise = self.peaks[0], self.noise * self.shows_noise
        loadings = fit.loadings[:, 1:] @ chain.loadings
        loadings[..., 1:] = loadings[..., 1:] @ fit.correction(noise)
        return chain._replace(
            loadings=loadings, noise=fit.factors.noise_cov(noise)[None].repeat(len(loadings), 0)
        )

    def estimate(self, schedule: Schedule) -> Chain:
        """The quick fit if the noise is faint, and otherwise one chain from it that learns all."""
        fit = self.peaks[0]
        if self.is_faint:  # its sources are a linear matter, for which no chain is needed
            loadings, no = np.c_[fit.found.centres, np.eye(self.fitter.m)], np.empty(0)
            return self._lifted(Chain(loadings[None], no, 0.0, no, no, fit.found.hyper, no))
        model = self._model(self.setting.noise).replace(finds_spread=False)
        start = (self.holds_nuisances and fit.trial) or self._free_starts(1, schedule.rng)[0]
        return tiled.run(self.view.z, model, [start], schedule)[0]

    def runner(self, schedule: Schedule) -> Callable[[Schedule], list[Chain]]:
        """What runs the chains from their starts, which are those for this schedule."""
        if not self.holds_nuisances:
            free = self._free_starts(schedule.chains, schedule.rng)
            return partial(tiled.run, self.view.z, self._model(self.setting.noise), free)
        fit, z, m = self.peaks[0], self.view.z, self.fitter.m
        if self.is_faint:  # the chains see the quick fit's sources, as a square mixture
            z, noise, hyper = z @ fit.unmixing.T, np.eye(m), fit.found.hyper
            loadings = np.c_[fit.found.centres, np.eye(m)]
            model = tiled.noise_free_model(len(z), self.sources, m).replace(finds_spread=False)
        else:
            half = max(schedule.warmup // 2, 10)
            pilot = self.estimate(Schedule(half, 1, half, 1, False, schedule.rng))
            loadings, noise, hyper = pilot.loadings.mean(0), pilot.noise.mean(0), pilot.hyper
            model = self._model(beliefs.known_noise(noise))
        held = [
            SeparationStart(loadings=each, noise=noise, hyper=hyper)
            for each in starts.spread_about(loadings, self.peaks, schedule.rng)
        ]
        run = partial(tiled.run, z, model.replace(learns_sources=False), held)
        return (lambda schedule: list(map(self._lifted, run(schedule)))) if self.is_faint else run
