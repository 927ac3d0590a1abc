"""The fitted instantaneous model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant import _factors
from conjugant._core import LoadingPrior, SeparationStart
from conjugant._typing import Array, ArrayLike, Mask, Positions
from conjugant.inference.schedule import Schedule
from conjugant.results.summary import Axes
from conjugant.separation.instantaneous import beliefs, tiled
from conjugant.separation.instantaneous.censoring import given_bounds
from conjugant.separation.instantaneous.equaliser import Equaliser
from conjugant.separation.instantaneous.gaussian import reference_signals
from conjugant.separation.instantaneous.glitches import (
    by_pattern,
    clipped_sides,
    find_glitches,
    unexplained,
)
from conjugant.separation.outcome import Separator
from conjugant.separation.recording import Samples, is_audible, with_silence
from conjugant.separation.sources import GaussianSources, SourcePrior, TiledSources

BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class InstantaneousSeparator(Separator):
    """It works on the sensors' standardised z, and on s, where sources = s · units."""

    units: Array
    loadings: Array  # (μ, Λ)
    noise: Array  # zeros if there is none
    prior: SourcePrior
    # For Gaussian sources: the mean and a root of the covariance of the map from (1, s₀, z) to each
    # source, and its conditional variance. For the others, unless their filter is linear: their
    # hyperparameters and, with an equaliser, the μ of its rows.
    details: tuple[Array, ...]
    equaliser: Equaliser | None
    echoes = False

    def axes(self) -> Axes:
        sensor, source = ("sensor", self.sensors.names), ("source", None)
        square = sensor, ("other_sensor", self.sensors.names)
        return {
            "mixing": (sensor, source),
            "mean": (sensor,),
            "noise_cov": square,
            "total_cov": square,
            "source_cov": (source, ("other_source", None)),
        }

    def source_prior(self) -> SourcePrior:
        return self.prior

    def in_users_units(self, loadings: Array, noise: Array) -> dict[str, Array]:
        sensors = self.sensors
        if len(sensors.kept) < len(sensors.scale):
            expansion = sensors.expansion
            loadings, noise = expansion @ loadings, expansion @ noise @ expansion.T
        scale = sensors.scale[:, None]
        with np.errstate(over="ignore"):
            noise = noise * scale
            noise *= scale.T
            return {
                "mixing": loadings[..., 1:] * (scale / self.units),
                "mean": sensors.centre + loadings[..., 0] * sensors.scale,
                "noise_cov": noise,
            }

    def _linear_filter(self) -> Array:
        return tiled.linear_filter(self.loadings[:, 1:], self.noise)

    def unmixing(self) -> Array:
        matrix = np.zeros((len(self.units), len(self.sensors.scale)))
        matrix[:, self.sensors.kept] = self._linear_filter()
        return np.asarray(self.units[:, None] * matrix / self.sensors.scale)

    def gaussian_sources(self, z: Array, expected: Array) -> tuple[Array, Array]:
        """Their posterior means and standard deviations."""
        maps, roots, variances = self.details
        means, spreads = np.empty((2, len(z), len(self.units)))
        for first in range(0, len(z), BLOCK_ROWS):  # that stay in the cache
            rows = slice(first, first + BLOCK_ROWS)
            given = np.vstack([np.ones(len(z[rows])), (expected[rows] / self.units).T, z[rows].T])
            means[rows] = (maps @ given).T
            spreads[rows] = _factors.squared_norm((roots.mT @ given).mT, 1).T
        return means * self.units, np.sqrt(spreads + variances) * self.units

    def _denoised(self, z: Array, level: Array, prior: TiledSources) -> Array:
        """By a short chain over the sources alone, with a fixed seed."""
        known = np.c_[level, self.loadings[:, 1:]]
        loadings = LoadingPrior(
            mean=known, columns=np.eye(known.shape[1]), mean_is_known=True, mixing_is_known=True
        )
        noise = beliefs.known_noise(self.noise)
        model = tiled.model_of(len(z), prior, loadings, noise).replace(
            learns_sources=False, finds_spread=False, aligns=False
        )
        start = SeparationStart(loadings=known, noise=self.noise, hyper=self.details[0])
        return tiled.run(z, model, [start], Schedule(100, 1, 30, 1, None, 0))[0].sources

    def _tiled_sources(self, z: Array, prior: TiledSources) -> Array:
        equaliser, level = self.equaliser, self.loadings[:, 0]
        is_too_short = len(z) <= (2 * len(equaliser.taps) if equaliser else 0)
        if is_too_short or not (self.details and self.noise.any()):
            wiener = tiled.wiener_filter(self.loadings[:, 1:], self.noise)[0]
            return np.asarray((z - level) @ wiener.T)
        if equaliser is None:
            return self._denoised(z, level, prior)
        even, level = equaliser.apply(z), self.details[1]
        denoised = self._denoised(even, level, prior)
        return equaliser.sources_of(z, self._linear_filter(), even - level, denoised)

    def with_glitches(self, x: Array, glitches: Mask, *of_whole_rows: Array) -> list[Array]:
        """The sources, and if given their sds, with the rows that have a glitch filled in."""
        sensors, is_whole = self.sensors, np.asarray(~glitches.any(1))
        results = [with_silence(values, is_whole) for values in of_whole_rows]
        level, mixing = np.hsplit(sensors.expansion @ self.loadings, [1])
        noise = sensors.expansion @ self.noise @ sensors.expansion.T
        sides = clipped_sides(x) * glitches
        for is_lost, rows in by_pattern(glitches):
            values = np.where(is_lost & (sides[rows] == 0), sensors.centre, x[rows])
            z, works = (values - sensors.centre) / sensors.scale - level.T, ~is_lost
            if sides[rows].any():
                found = given_bounds(mixing, noise, is_lost, z, sides[rows])
            else:
                wiener, variances = tiled.wiener_filter(mixing[works], noise[np.ix_(works, works)])
                found = z[:, works] @ wiener.T, np.sqrt(variances)
            for result, values in zip(results, found, strict=False):
                result[rows] = values[..., : len(self.units)] * self.units
        return results

    def sources_of(self, samples: Samples, reference: ArrayLike | None) -> Array:
        x = samples.read()
        if isinstance(self.prior, GaussianSources):
            prior = self.prior if reference is None else GaussianSources(reference)
            expected = reference_signals(prior, len(x), len(self.units))
            return self.gaussian_sources(self.sensors.standardise(x), expected)[0]
        if (glitches := find_glitches(x)) is not None:
            glitches = unexplained(glitches, x, self.sensors, self.loadings)
        z = self.sensors.standardise(x if glitches is None else x[~glitches.any(1)])
        audible = is_audible(z)
        sources = with_silence(self._tiled_sources(z[audible], self.prior) * self.units, audible)
        return sources if glitches is None else self.with_glitches(x, glitches, sources)[0]

    def without(self, samples: Samples, chosen: Positions, reference: ArrayLike | None) -> Array:
        values, x = self.in_users_units(self.loadings, self.noise), samples.read()
        mixing, sources = values["mixing"], self.sources_of(samples, reference)
        if not isinstance(self.prior, GaussianSources) and (sides := clipped_sides(x)).any():
            x = np.where(sides, values["mean"] + sources @ mixing.T, x)  # which the rail has cut
        return np.asarray(x - sources[:, chosen] @ mixing[:, chosen].T)
