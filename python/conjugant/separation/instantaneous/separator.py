"""The fitted instantaneous model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conjugant import _factors
from conjugant._core import LoadingPrior, NoiseForm, NoisePrior, SeparationStart
from conjugant._typing import Array, ArrayLike, Positions
from conjugant.results.schedule import Schedule
from conjugant.results.summary import Axes
from conjugant.separation.instantaneous import tiled
from conjugant.separation.instantaneous.gaussian import reference_signals
from conjugant.separation.instantaneous.selection import tiled_model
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
    # source, and its conditional variance. For the others: their hyperparameters.
    details: tuple[Array, ...]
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
        """From z less μ to s."""
        mixing = self.loadings[:, 1:]
        if mixing.shape[0] < mixing.shape[1]:
            return np.asarray(np.linalg.solve(mixing @ mixing.T + self.noise, mixing).T)
        whitener = (
            np.linalg.inv(np.linalg.cholesky(self.noise))
            if self.noise.any()
            else np.eye(len(mixing))
        )
        return np.asarray(np.linalg.pinv(whitener @ mixing) @ whitener)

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

    def _tiled_sources(self, z: Array, prior: TiledSources) -> Array:
        if not self.noise.any() or len(z) == 0:
            return np.asarray((z - self.loadings[:, 0]) @ self._linear_filter().T)
        # A short chain over the sources alone, with a fixed seed.
        loadings = LoadingPrior(
            mean=self.loadings,
            columns=np.eye(len(self.units) + 1),
            mean_is_known=True,
            mixing_is_known=True,
        )
        noise = NoisePrior(form=NoiseForm.known, df=np.zeros(z.shape[1]), scale=self.noise)
        model = tiled_model(len(z), prior, loadings, noise).replace(
            learns_sources=False, finds_spread=False, aligns=False
        )
        start = SeparationStart(loadings=self.loadings, noise=self.noise, hyper=self.details[0])
        return tiled.run(z, model, [start], Schedule(100, 1, 30, 1, None, 0))[0].sources

    def sources_of(self, samples: Samples, reference: ArrayLike | None) -> Array:
        z = self.sensors.standardise(samples.read())
        if isinstance(self.prior, GaussianSources):
            prior = self.prior if reference is None else GaussianSources(reference)
            return self.gaussian_sources(z, reference_signals(prior, len(z), len(self.units)))[0]
        audible = is_audible(z)
        return with_silence(self._tiled_sources(z[audible], self.prior) * self.units, audible)

    def without(self, samples: Samples, chosen: Positions, reference: ArrayLike | None) -> Array:
        mixing = self.in_users_units(self.loadings, self.noise)["mixing"]
        sources = self.sources_of(samples, reference)
        return np.asarray(samples.read() - sources[:, chosen] @ mixing[:, chosen].T)
